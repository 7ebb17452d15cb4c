"""Arrays on the current device, and their way to and from the host."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from bakelight.compute.devices import Device, current_device

Value = TypeVar("Value")


def device_empty(shape: tuple[int, ...], dtype: Any = np.float32) -> NDArray[Any]:
    return current_device().empty(shape, dtype)


def device_zeros(shape: tuple[int, ...], dtype: Any = np.float32) -> NDArray[Any]:
    return current_device().zeros(shape, dtype)


def device_full(shape: tuple[int, ...], value: float, dtype: Any = np.float32) -> NDArray[Any]:
    array = device_empty(shape, dtype)
    array[...] = value
    return array


def device_range(count: int) -> NDArray[np.int32]:
    return current_device().numbered(count)


def holder_of(value: Any) -> Any:
    """The device that holds an array, or any array in a tuple. None for the host."""
    if isinstance(value, tuple):
        return next(filter(None, map(holder_of, value)), None)
    return Device.opened.get(value.device.type) if hasattr(value, "data_ptr") else None


def mapped(function: Callable[[Any], Any], value: Value) -> Value:
    """The same tuples and dataclasses, with `function` applied to everything else in them."""
    if isinstance(value, tuple):
        return cast(Value, getattr(value, "_make", tuple)(mapped(function, item) for item in value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: mapped(function, getattr(value, field.name)) for field in dataclasses.fields(value)}
        return cast(Value, type(value)(**fields))
    return cast(Value, function(value))


def to_device(value: Value) -> Value:
    """An array, or a structure of them, on the current device. Only on the CPU is it the same memory."""
    put = current_device().put
    return mapped(lambda item: put(item) if isinstance(item, np.ndarray) else item, value)


def to_host(value: Value) -> Value:
    """The reverse, which waits for the device."""
    return mapped(lambda item: holder.get(item) if (holder := holder_of(item)) else item, value)


def duplicate(array: NDArray[Any]) -> NDArray[Any]:
    """A copy on the current device."""
    if holder_of(array):
        return cast(NDArray[Any], cast(Any, array).clone())
    copy = device_zeros(array.shape, array.dtype)
    copy[...] = to_device(array)
    return copy


def nonzero(flags: NDArray[np.bool_]) -> NDArray[np.int32]:
    """The indices at which a row of flags is set. It waits for the device."""
    if holder_of(flags):
        return cast(NDArray[np.int32], cast(Any, flags).nonzero().ravel().int())
    return np.flatnonzero(flags).astype(np.int32)
