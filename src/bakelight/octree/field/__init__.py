"""NeRF-SH, the field that is trained before there is a tree."""
