"""Bringing photos into a scene's frame."""
