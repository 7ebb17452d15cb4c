"""The published recipe: NeRF-SH as two large MLPs, extraction from a dense grid, and tuning by plain SGD."""
