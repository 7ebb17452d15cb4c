"""MERF, for places: planes and a sparse grid of bytes in contracted space, and a small MLP for each ray."""
