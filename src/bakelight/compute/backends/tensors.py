"""Devices whose arrays are PyTorch's, and that run a kernel with a thread for each item."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from bakelight.compute.arrays import mapped
from bakelight.compute.devices import Device
from bakelight.compute.lang.storage import BFLOAT16, FLOAT16, for_kernel
from bakelight.compute.launch import Kernel, kernel
from bakelight.errors import OutOfMemory, Unavailable

_PLAIN = ("bool", "uint8", "int8", "int16", "uint16", "int32", "int64", "float16", "float32", "float64")
_TORCH_TYPES = {np.dtype(name): getattr(torch, name) for name in _PLAIN} | {
    FLOAT16: torch.float16,
    BFLOAT16: torch.bfloat16,
}
KERNEL_TYPES = {theirs: ours for ours, theirs in _TORCH_TYPES.items()}
_MAX_CONSTANT_BYTES = 4096


def as_tensor(array: NDArray[Any]) -> torch.Tensor:
    """The same host memory."""
    plain = array.view(np.int16) if array.dtype.fields else array
    return torch.from_numpy(plain).view(_TORCH_TYPES[array.dtype])


def as_array(tensor: torch.Tensor) -> NDArray[Any]:
    """The same host memory."""
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy().view(BFLOAT16)
    return tensor.detach().numpy()


@kernel(share=1)
def _scale(item: int, values: Any, factor: float) -> None:
    values[item] *= factor


class TensorDevice(Device):
    bulk = 8
    owners = 1  # atomics take the place of ownership

    def __init__(self, place: torch.device) -> None:
        self.place = place
        self._constant = functools.lru_cache(256)(self._upload_constant)
        Device.opened[place.type] = self

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Any:
        return torch.empty(shape, dtype=_TORCH_TYPES[np.dtype(dtype)], device=self.place)

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Any:
        return torch.zeros(shape, dtype=_TORCH_TYPES[np.dtype(dtype)], device=self.place)

    def numbered(self, count: int) -> Any:
        return torch.arange(count, dtype=torch.int32, device=self.place)

    def put(self, array: NDArray[Any]) -> Any:
        # From pageable memory, the bytes have been taken by the time that the call returns.
        return as_tensor(np.require(array, requirements=["C", "W"])).to(self.place, non_blocking=True, copy=True)

    def get(self, tensor: torch.Tensor) -> NDArray[Any]:
        return as_array(tensor.to("cpu", copy=True))

    def launch(self, kernel: Kernel, count: int, groups: int, arguments: tuple[Any, ...]) -> None:
        """Host arrays among the arguments are sent along, and can only be read."""
        self._run(kernel, count, groups, mapped(self._argument, arguments))

    def try_out(self) -> None:
        values = self.put(np.arange(100, dtype=np.float32))
        self.launch(_scale, len(values) - 1, 1, (values, np.float32(2)))
        if self.get(values).tolist() != [*range(0, 198, 2), 99]:
            raise RuntimeError("a trial kernel gave a wrong result")

    def _run(self, kernel: Kernel, count: int, groups: int, arguments: tuple[Any, ...]) -> None:
        raise NotImplementedError

    def _argument(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            small = value.nbytes <= _MAX_CONSTANT_BYTES
            return self._constant(value.tobytes(), value.dtype, value.shape) if small else self.put(value)
        if isinstance(value, torch.Tensor) and not (value.is_contiguous() and value.device == self.place):
            raise Unavailable(
                f"kernels take contiguous arrays on {self.place}, and one is on {value.device}.",
                "A process uses one GPU: choose it with `torch.cuda.set_device` before anything else.",
            )
        return value

    def _upload_constant(self, content: bytes, dtype: Any, shape: tuple[int, ...]) -> Any:
        return self.put(np.frombuffer(content, dtype).reshape(shape))

    @contextmanager
    def advising_on_memory(self) -> Iterator[None]:
        try:
            yield
        except torch.cuda.OutOfMemoryError as error:
            raise OutOfMemory(
                "the GPU has run out of memory.",
                "Close what else uses it, raise --downscale, lower --resolution, --planes or --grid, "
                "or use --device cpu.",
            ) from error


class Emulator(TensorDevice):
    """A GPU's way of working, on one CPU thread: separate memory, one lane, and items in no helpful order."""

    name, spoken = "emulated", "an emulated GPU"

    def __init__(self) -> None:
        super().__init__(torch.device("cpu"))
        self.try_out()

    def _run(self, kernel: Kernel, count: int, groups: int, arguments: tuple[Any, ...]) -> None:
        def on_host(value: Any) -> Any:
            return for_kernel(as_array(value)) if isinstance(value, torch.Tensor) else value

        kernel.emulation(count, groups, mapped(on_host, arguments))
