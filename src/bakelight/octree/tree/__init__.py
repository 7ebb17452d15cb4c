"""The PlenOctree itself: its structure, and rendering and editing it."""
