"""Cutting one object out of posed photos."""
