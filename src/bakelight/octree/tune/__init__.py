"""Tuning a tree's leaves on photos."""
