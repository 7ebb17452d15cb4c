"""Compressed MERF scenes."""
