"""Structure from motion: finding the poses of a video or of photos."""
