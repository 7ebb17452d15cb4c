"""Finding the poses of photos, or of frames taken from a video."""
