"""Scenes as files for other programs and for the web."""
