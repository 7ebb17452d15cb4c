"""Posed photos, and one reader for each layout that they come in."""
