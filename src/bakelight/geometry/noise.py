"""Stateless random numbers for kernels. Each is a hash of a key and a seed, so no result depends on the threads."""

from bakelight.compute import Floats, Ints, kernel_function


@kernel_function
def uniform(key: Ints, seed: int) -> Floats:
    """Hash each key to a uniform number in [0, 1)."""
    bits = (key + seed * 0x3C6EF372) * 0x2C1B3C6D
    bits = (bits ^ (bits >> 15 & 0x1FFFF)) * 0x297A2D39
    bits = (bits ^ (bits >> 13 & 0x7FFFF)) * 0x45D9F3B
    return (bits >> 8 & 0xFFFFFF) * (1.0 / 16777216.0)
