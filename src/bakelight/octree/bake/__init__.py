"""Extracting a tree from a field."""
