"""The language of kernels: vectors, their arithmetic, and loads and stores."""
