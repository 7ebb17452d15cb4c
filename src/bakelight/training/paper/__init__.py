"""What the two papers' presets share. Unlike the default ones, they run on PyTorch's autograd."""
