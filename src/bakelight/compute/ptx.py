"""Compiling kernels for NVIDIA GPUs, which needs numba-cuda but no GPU."""

from types import SimpleNamespace
from typing import Any
from unittest import mock

from numba import cuda, types

from bakelight.compute.launch import Kernel, Tile
from bakelight.compute.shuffles import counting

_HOPPER = (9, 0)


def compile_to_ptx(kernel: Kernel, argument_types: Any) -> str:
    """The kernel's PTX, with one item a thread."""
    body = kernel.body

    def item_entry(count: int, arguments: tuple[Any, ...]) -> None:
        item = cuda.grid(1)
        if item < count:
            body(item, *arguments)

    def tile_entry(count: int, arguments: tuple[Any, ...]) -> None:
        item, lane = cuda.grid(1), counting(1)
        if item < count:
            body(Tile(item, 1, lane, lane < 1, cuda.blockIdx.y), *arguments)

    # Nested functions ask the current device what to compile for.
    device = SimpleNamespace(compute_capability=_HOPPER)
    with mock.patch("numba.cuda.dispatcher.get_current_device", return_value=device):
        entry = tile_entry if kernel.tiled else item_entry
        return str(cuda.compile_ptx(entry, (types.int64, argument_types), cc=_HOPPER)[0])
