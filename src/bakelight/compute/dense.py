"""Matrices shared between kernels and PyTorch's dense layers. The only part of `compute` that imports PyTorch."""

import functools
from typing import Any, NamedTuple

import numpy as np
import torch
from llvmlite.binding import get_host_cpu_features
from numpy.typing import NDArray

from bakelight.compute.storage import BFLOAT16, aligned_zeros
from bakelight.compute.threads import thread_count

_ROW_STEP = 512


class Shared(NamedTuple):
    """The same memory, twice."""

    tensor: torch.Tensor
    array: NDArray[Any]


@functools.cache
def dense_dtype() -> torch.dtype:
    """bfloat16 where the processor multiplies it natively, which is then several times as fast as float32."""
    torch.set_num_threads(thread_count())
    return torch.bfloat16 if get_host_cpu_features().get("avx512bf16") else torch.float32


def shared_zeros(rows: int, columns: int) -> Shared:
    if dense_dtype() == torch.float32:
        array = aligned_zeros((rows, columns))
        return Shared(torch.from_numpy(array), array)
    array = aligned_zeros((rows, columns), np.int16)
    return Shared(torch.from_numpy(array).view(torch.bfloat16), array.view(BFLOAT16))


def padded_rows(rows: int) -> int:
    """Round a row count up to one of few values, since PyTorch generates code for each new shape of product."""
    step = max(_ROW_STEP, 1 << max(0, rows.bit_length() - 5))
    return -(-rows // step) * step
