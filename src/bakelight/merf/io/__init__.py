"""MERF's reference format."""
