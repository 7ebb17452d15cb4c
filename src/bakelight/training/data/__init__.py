"""The photos in memory, and the batches of rays that are drawn from them."""
