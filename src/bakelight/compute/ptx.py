"""Compiling kernels for NVIDIA GPUs, which needs numba-cuda but no GPU."""

import hashlib
import importlib.metadata
import re
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numba
from cuda.bindings import nvjitlink
from numba import cuda
from numba.core.caching import FunctionCache

from bakelight.compute.compiling import compiling, digest
from bakelight.compute.launch import Kernel
from bakelight.files import atomic_write

Capability = tuple[int, int]


def entry_for(thread: Callable[..., None]) -> Callable[..., None]:
    """What a GPU runs, on the grid of `grid_for`."""

    def entry(count: int, arguments: tuple[Any, ...]) -> None:
        item = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
        if item < count:
            thread(item, cuda.blockIdx.y, arguments)

    return entry


def compile_to_ptx(kernel: Kernel, argument_types: Any, capability: Capability) -> str:
    # Nested functions ask the current device what to compile for.
    device = SimpleNamespace(compute_capability=capability)
    with mock.patch("numba.cuda.dispatcher.get_current_device", return_value=device):
        return str(cuda.compile_ptx(entry_for(kernel.thread), (numba.int64, argument_types), cc=capability)[0])


def assemble(ptx: str, capability: Capability) -> bytes:
    """A driver could do this too, but refuses the PTX of any compiler newer than itself."""
    linker = nvjitlink.create(1, ["-arch=sm_{}{}".format(*capability)])
    try:
        source = ptx.encode() + b"\0"
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, source, len(source), "kernel")
        nvjitlink.complete(linker)
        code = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, code)
    finally:
        nvjitlink.destroy(linker)
    return bytes(code)


def machine_code(kernel: Kernel, arguments: tuple[Any, ...], capability: Capability) -> tuple[str, bytes]:
    """The entry's name and its cubin, for arguments like these. They are kept beside the CPU's kernels."""
    types, tools = numba.typeof(arguments), map(importlib.metadata.version, ("numba", "numba-cuda", "cuda-bindings"))
    key = hashlib.sha256(repr((digest(kernel.body), _described(types), capability, *tools)).encode()).hexdigest()
    path = Path(FunctionCache(machine_code).cache_path, f"{kernel.body.__name__}-{key[:20]}.gpu")
    if not path.is_file():
        with compiling():
            ptx = compile_to_ptx(kernel, types, capability)
            code = re.findall(r"\.entry (\w+)", ptx)[0].encode() + b"\n" + assemble(ptx, capability)
        with atomic_write(path) as temporary:
            temporary.write_bytes(code)
    name, _, code = path.read_bytes().partition(b"\n")
    return name.decode(), code


def _described(of: Any) -> Any:
    """A type's name leaves out the names of a tuple's fields."""
    if isinstance(of, numba.types.BaseTuple):
        return getattr(of, "fields", ()), [_described(item) for item in of]
    return str(of)
