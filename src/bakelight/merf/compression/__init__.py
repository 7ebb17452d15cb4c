"""Compressing a MERF scene."""
