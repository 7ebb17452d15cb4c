"""PlenOctrees: the NeRF-SH field, the tree extracted from it, its tuning, renderer and files."""
