"""Where work is done. Code allocates on the *current* device, and a kernel runs where its arrays are.

On the CPU, arrays are NumPy's. On a GPU they are PyTorch's, and code keeps to what the two have in common:
slicing, indexing, arithmetic, `reshape`, `sum` and `cumsum`. Annotations say `NDArray` for both.
"""

import functools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from bakelight.compute.backends.detection import Obstacle, gpu_is_present, gpu_obstacle
from bakelight.compute.host.resources import thread_count, usable_cores
from bakelight.compute.host.trial import trial_obstacle
from bakelight.compute.lang.storage import aligned_zeros
from bakelight.compute.process_group import SINGLE_PROCESS, ProcessGroup
from bakelight.errors import BakelightError, Unavailable, choose, warn
from bakelight.settings import DEVICES

Value = TypeVar("Value")


class Device:
    """The CPU, and what every other device overrides."""

    name = "cpu"
    bulk = 1  # how many times as much work a launch needs, to be worth its overhead
    opened: ClassVar[dict[str, Any]] = {}  # the other devices in use, by PyTorch's name for their memory

    @property
    def spoken(self) -> str:
        return "1 CPU thread" if thread_count() == 1 else f"{thread_count()} CPU threads"

    @property
    def speed(self) -> float:
        """Roughly how much a second of training achieves, against one on two cores."""
        return math.sqrt(usable_cores() / 2)

    @property
    def owners(self) -> int:
        """How many groups should share out memory that an `in_order` launch changes."""
        return thread_count()

    def empty(self, shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
        return np.empty(shape, dtype)

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
        return aligned_zeros(shape, dtype)

    def numbered(self, count: int) -> NDArray[np.int32]:
        return np.arange(count, dtype=np.int32)

    def put(self, array: NDArray[Any]) -> NDArray[Any]:
        return array

    @contextmanager
    def advising_on_memory(self) -> Iterator[None]:
        yield


CPU = Device()
_chosen: ContextVar[Device | None] = ContextVar("device", default=None)


def _trusted_gpu(retry: bool) -> Device | Obstacle:
    """It is tried first, so that whatever is wrong shows here and not in the middle of a job."""
    try:
        from bakelight.compute.backends import cuda as gpu

        index = gpu.chosen_index()
        return trial_obstacle("cuda", index, gpu.identity_of(index), retry) or gpu.opened()
    except BakelightError as error:
        return Obstacle(
            error.cause.removesuffix("."), error.remedy.removesuffix(".").removesuffix(", or use --device cpu")
        )
    except Exception as error:  # any of four libraries may object
        cause = f"it does not start ({error!r:.200})"
        return Obstacle(cause, "Check that `nvidia-smi` shows it free, and that numba-cuda is for its version of CUDA")


@functools.cache
def device_named(name: str) -> Device:
    choose("device", name, DEVICES)
    if name == "emulated":
        from bakelight.compute.backends.tensors import Emulator

        return Emulator()
    if name == "cpu" or (name == "auto" and not gpu_is_present()):
        return CPU
    if isinstance(found := gpu_obstacle() or _trusted_gpu(retry=name == "cuda"), Device):
        return found
    if name == "cuda":
        raise Unavailable(f"no GPU can be used: {found.cause}.", f"{found.remedy}, or use --device cpu.")
    warn(f"using the CPU and not the NVIDIA GPU, because {found.cause}. {found.remedy}, or give --device cpu")
    return CPU


def current_device() -> Device:
    return _chosen.get() or device_named("auto")


def is_emulating() -> bool:
    """Unlike `current_device`, this never opens a GPU."""
    return (_chosen.get() or CPU).name == "emulated"


@contextmanager
def on_device(name: str, group: ProcessGroup = SINGLE_PROCESS) -> Iterator[Device]:
    """Compute on "cpu" or "cuda" within this block. "auto" keeps an outer block's choice, or else prefers a GPU.

    If "auto" leaves one member of the `group` on its CPU, it leaves them all there.
    """
    device = current_device() if name == "auto" else device_named(name)
    if group.any(device is CPU) and device is not CPU and name == "auto":
        warn("using the CPU and not the NVIDIA GPU, because another process of the job has no GPU that it can use")
        device = CPU
    token = _chosen.set(device)
    try:
        with device.advising_on_memory():
            yield device
    finally:
        _chosen.reset(token)


class once_a_device(Generic[Value]):
    """Like `functools.cached_property`, with a value for each device that is current when it is read."""

    def __init__(self, make: Callable[[Any], Value]) -> None:
        self._make = make

    def __get__(self, owner: Any, _: Any = None) -> Value:
        key = f"{self._make.__name__} on {current_device().name}"
        if key not in owner.__dict__:
            owner.__dict__[key] = self._make(owner)
        value: Value = owner.__dict__[key]
        return value
