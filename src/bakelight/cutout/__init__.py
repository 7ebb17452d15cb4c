"""Cutting an object out of its photos, with masks that agree in 3D."""
