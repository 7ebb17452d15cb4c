"""Devices whose arrays are PyTorch's, and that run a kernel with a thread for each item."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from bakelight.compute.backends.device import Device, tree_map
from bakelight.compute.lang.storage import BFLOAT16, FLOAT16, for_kernel
from bakelight.compute.launch import Kernel, kernel
from bakelight.errors import OutOfMemory, Unavailable

_PLAIN = ("bool", "uint8", "int8", "int16", "uint16", "int32", "int64", "float16", "float32", "float64")
_TORCH_TYPES = {np.dtype(name): getattr(torch, name) for name in _PLAIN} | {
    FLOAT16: torch.float16,
    BFLOAT16: torch.bfloat16,
}
KERNEL_TYPES = {torch_type: numpy_type for numpy_type, torch_type in _TORCH_TYPES.items()}
_MAX_CONSTANT_BYTES = 4096


def as_tensor(array: NDArray[Any]) -> torch.Tensor:
    """View a host array as a tensor."""
    plain = array.view(np.int16) if array.dtype.fields else array
    return torch.from_numpy(plain).view(_TORCH_TYPES[array.dtype])


def as_array(tensor: torch.Tensor) -> NDArray[Any]:
    """View a host tensor as an array."""
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy().view(BFLOAT16)
    return tensor.detach().numpy()


@kernel(grain=1)
def _scale(item: int, values: Any, factor: float) -> None:
    values[item] *= factor


class TensorDevice(Device):
    batch_scale = 8
    owners = 1  # atomics replace ownership

    def __init__(self, torch_device: torch.device) -> None:
        self.torch_device = torch_device
        self._constant = functools.lru_cache(256)(self._upload_constant)
        Device.registry[torch_device.type] = self

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Any:
        return torch.empty(shape, dtype=_TORCH_TYPES[np.dtype(dtype)], device=self.torch_device)

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Any:
        return torch.zeros(shape, dtype=_TORCH_TYPES[np.dtype(dtype)], device=self.torch_device)

    def arange(self, count: int) -> Any:
        return torch.arange(count, dtype=torch.int32, device=self.torch_device)

    def put(self, array: NDArray[Any]) -> Any:
        # From pageable memory, the bytes have been copied by the time that the call returns.
        return as_tensor(np.require(array, requirements=["C", "W"])).to(self.torch_device, non_blocking=True, copy=True)

    def get(self, tensor: torch.Tensor) -> NDArray[Any]:
        """Copy a tensor to the host, waiting for the device."""
        return as_array(tensor.to("cpu", copy=True))

    def launch(self, kernel: Kernel, count: int, groups: int, arguments: tuple[Any, ...]) -> None:
        """Run a kernel. Host arrays among the arguments are uploaded, so it can only read them."""
        self._run(kernel, count, groups, tree_map(self._argument, arguments))

    def self_test(self) -> None:
        """Launch one tiny kernel, and raise if its result is wrong."""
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
        if isinstance(value, torch.Tensor) and not (value.is_contiguous() and value.device == self.torch_device):
            raise Unavailable(
                f"kernels take contiguous arrays on {self.torch_device}, and one is on {value.device}.",
                "A process uses one GPU: choose it with `torch.cuda.set_device` before anything else.",
            )
        return value

    def _upload_constant(self, content: bytes, dtype: Any, shape: tuple[int, ...]) -> Any:
        return self.put(np.frombuffer(content, dtype).reshape(shape))

    @contextmanager
    def explaining_out_of_memory(self) -> Iterator[None]:
        try:
            yield
        except torch.cuda.OutOfMemoryError as error:
            raise OutOfMemory(
                "the GPU has run out of memory.",
                "Close what else uses it, raise --downscale, lower --resolution, --planes or --grid, "
                "or use --device cpu.",
            ) from error


class Emulator(TensorDevice):
    """A GPU emulated on one CPU thread: separate memory, one lane, and items in reverse order."""

    name, description = "emulated", "an emulated GPU"

    def __init__(self) -> None:
        super().__init__(torch.device("cpu"))
        self.self_test()

    def _run(self, kernel: Kernel, count: int, groups: int, arguments: tuple[Any, ...]) -> None:
        def on_host(value: Any) -> Any:
            return for_kernel(as_array(value)) if isinstance(value, torch.Tensor) else value

        kernel.emulation(count, groups, tree_map(on_host, arguments))
