"""Tracing training rays, and training the planes and the grid."""
