"""Tuning a tree on photos: its leaves' values by gradient descent, and its shape by splitting and merging."""
