"""What the two published recipes share. Unlike the default ones, they run on PyTorch's autograd."""
