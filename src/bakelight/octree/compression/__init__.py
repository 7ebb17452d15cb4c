"""Compressing a tree."""
