"""A procedural capture, for trying Bakelight with no photos at hand."""
