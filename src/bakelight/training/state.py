"""State dictionaries, as in PyTorch: an object's trained state, to load into one that was built the same way."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import to_device
from bakelight.scene.container import Arrays, Manifest, manifest_text
from bakelight.scene.metadata import About
from bakelight.scene.scene import Scene

# Values are numbers, text, arrays on any device, or more such dictionaries. Arrays are not copied.
StateDict = dict[str, Any]
AnyScene = TypeVar("AnyScene", bound=Scene)


class Stateful(Protocol):
    def state_dict(self) -> StateDict: ...
    def load_state_dict(self, state: StateDict) -> None: ...


def copy_into(array: NDArray[Any], saved: NDArray[Any]) -> None:
    """Copy `saved` into `array` in place, since kernels and other objects hold the same array."""
    array[...] = saved if isinstance(array, np.ndarray) else to_device(saved)


def numbered(values: Iterable[Any]) -> StateDict:
    """A list as a state dictionary."""
    return {str(index): value for index, value in enumerate(values)}


def copy_all_into(arrays: Iterable[NDArray[Any]], saved: StateDict) -> None:
    """Load each array in place from a `numbered` state."""
    for key, array in numbered(arrays).items():
        copy_into(array, saved[key])


def states_of(objects: Iterable[Stateful]) -> StateDict:
    return numbered(each.state_dict() for each in objects)


def load_states(objects: Iterable[Stateful], state: StateDict) -> None:
    for key, each in numbered(objects).items():
        each.load_state_dict(state[key])


def scene_state(scene: Scene) -> StateDict:
    """A scene's manifest and arrays as a state dictionary."""
    manifest, arrays = scene.stored()
    return {"manifest": manifest_text(manifest), "arrays": arrays}


def scene_from_state(state: StateDict, read: Callable[[Manifest, Arrays, About], AnyScene]) -> AnyScene:
    """The inverse of `scene_state`. `read` builds the scene from its method's section of the manifest."""
    manifest = json.loads(state["manifest"])
    return read(manifest[manifest["method"]], state["arrays"], About.from_manifest(manifest))


def flattened(state: Mapping[str, Any], prefix: str = "") -> StateDict:
    """A nested state as one dictionary, with keys such as "trainer/optimisers/0/values"."""
    flat: StateDict = {}
    for name, value in state.items():
        flat |= flattened(value, f"{prefix}{name}/") if isinstance(value, Mapping) else {prefix + name: value}
    return flat


def nested(flat: Mapping[str, NDArray[Any]]) -> StateDict:
    """The inverse of `flattened`, for arrays as a file gives them. Those of no dimensions become plain values."""
    state: StateDict = {}
    for key, array in flat.items():
        *path, name = key.split("/")
        inner = state
        for part in path:
            inner = inner.setdefault(part, {})
        inner[name] = array if array.ndim else array.item()
    return state
