"""Cropping a scene, and changing its background."""
