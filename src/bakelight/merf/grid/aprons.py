"""The copies of a grid value: one on a block's face also lies in the blocks that share that face."""

from bakelight.compute import Buffer, allocator, iota, kernel_function, scratch_ints
from bakelight.merf.grid.triplane_grid import ABSENT, BLOCK, BLOCK_VALUES, CHANNELS, ROW, SLAB


@allocator
def new_copies() -> Buffer:
    return scratch_ints(8, iota(1))


@kernel_function
def _blocks_holding(index: int, blocks: int) -> range:
    return range(max(index - 1, 0) // BLOCK, min(index // BLOCK + 1, blocks))


@kernel_function
def find_copies(table: Buffer, x: int, y: int, z: int, copies: Buffer) -> int:
    """List the offsets of the value with this index in the whole grid, in the blocks' order, and count them."""
    count = 0
    for i in _blocks_holding(x, len(table)):
        for j in _blocks_holding(y, len(table)):
            for k in _blocks_holding(z, len(table)):
                if table[i, j, k] != ABSENT:
                    within = (x - BLOCK * i) * SLAB + (y - BLOCK * j) * ROW + (z - BLOCK * k) * CHANNELS
                    copies[count], count = table[i, j, k] * BLOCK_VALUES + within, count + 1
    return count
