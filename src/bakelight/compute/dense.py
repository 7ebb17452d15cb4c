"""Arrays as PyTorch's dense layers and autograd see them, without copying."""

import functools
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from numba.core.codegen import get_host_cpu_features
from numpy.typing import ArrayLike, NDArray

from bakelight.compute.arrays import device_zeros, to_device
from bakelight.compute.backends.tensors import as_array, as_tensor
from bakelight.compute.backends.threads import thread_count
from bakelight.compute.devices import CPU, current_device
from bakelight.compute.lang.storage import BFLOAT16

_ROW_STEP = 512


class Shared(NamedTuple):
    """The same memory, twice."""

    tensor: torch.Tensor
    array: NDArray[Any]


def tensor_of(array: Any) -> torch.Tensor:
    """An array of the current device, for PyTorch."""
    return array if isinstance(array, torch.Tensor) else as_tensor(array)


def array_of(tensor: torch.Tensor) -> NDArray[Any]:
    """A tensor of the current device, for kernels. It is copied only if it is not contiguous."""
    plain = tensor.detach().contiguous()
    return as_array(plain) if current_device() is CPU else cast(NDArray[Any], plain)


def new_tensor(values: ArrayLike, dtype: Any = np.float32) -> torch.Tensor:
    """A copy of host values on the current device."""
    use_our_threads()
    return tensor_of(to_device(np.array(values, dtype, order="C")))


@functools.cache
def use_our_threads() -> None:
    torch.set_num_threads(thread_count())


@functools.cache
def _multiplies_bfloat16(device: str) -> bool:
    use_our_threads()
    if device == "cuda":
        return torch.cuda.get_device_capability()[0] >= 8
    # Without oneDNN, or when it is held to AVX2, PyTorch multiplies bfloat16 in a plain loop.
    able = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return bool(able) and "+avx512bf16" in get_host_cpu_features().split(",")


def dense_dtype() -> torch.dtype:
    """bfloat16 where tensor cores or the processor multiply it, which is then several times as fast as float32."""
    return torch.bfloat16 if _multiplies_bfloat16(current_device().name) else torch.float32


def shared_zeros(rows: int, columns: int) -> Shared:
    array = device_zeros((rows, columns), np.float32 if dense_dtype() == torch.float32 else BFLOAT16)
    return Shared(tensor_of(array), array)


def padded_rows(rows: int) -> int:
    """Round a row count up to one of few values, since PyTorch generates code for each new shape of product."""
    step = max(_ROW_STEP, 1 << max(0, rows.bit_length() - 5))
    return -(-rows // step) * step
