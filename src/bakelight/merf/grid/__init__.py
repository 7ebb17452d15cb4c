"""The stored scene: three planes and a sparse grid, and rendering them."""
