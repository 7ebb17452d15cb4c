"""Taking the state out of a learner, and putting it back into one that was built the same way.

A class lists in `KEPT` the attributes that change as it learns. Each is a number, an array (which is refilled in
place), a list, another such object, or a property whose value is a dictionary of arrays of any shape.
"""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import to_device, to_host

State = dict[str, NDArray[Any]]


def _parts(value: Any) -> dict[str, Any] | None:
    if hasattr(value, "KEPT"):
        return {name: attrgetter(name)(value) for name in value.KEPT}
    if isinstance(value, list | tuple):
        return {str(index): item for index, item in enumerate(value)}
    return value if isinstance(value, dict) else None


def state_of(value: Any, name: str) -> State:
    """On the host, and on the CPU without copying."""
    if (parts := _parts(value)) is None:
        return {} if value is None else {name: np.asarray(to_host(value))}
    return {key: array for part, item in parts.items() for key, array in state_of(item, f"{name}/{part}").items()}


def restore(value: Any, name: str, state: Mapping[str, NDArray[Any]]) -> None:
    for part, item in (_parts(value) or {}).items():
        key = f"{name}/{part}"
        if isinstance(item, dict):
            setattr(value, part, within(state, key))
        elif isinstance(item, int | float):
            setattr(value, part, state[key].item())
        elif hasattr(item, "shape"):
            item[...] = state[key] if isinstance(item, np.ndarray) else to_device(state[key])
        else:
            restore(item, key, state)
    if hasattr(value, "restored"):
        value.restored()


def within(state: Mapping[str, NDArray[Any]], name: str) -> State:
    return {key.removeprefix(f"{name}/"): state[key] for key in state if key.startswith(f"{name}/")}
