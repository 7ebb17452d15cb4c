"""Cameras, rays, bases and compositing: the maths that every method shares."""
