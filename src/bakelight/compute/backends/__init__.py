"""What runs kernels: CPU threads, CUDA, and an emulator of a GPU."""
