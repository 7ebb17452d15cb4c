"""A recipe and its networks' weights in a checkpoint."""

from dataclasses import is_dataclass, replace
from typing import Any, TypeVar, cast

import numpy as np
from torch import nn

from bakelight.compute.tensors import as_array, as_tensor
from bakelight.scene.container import Arrays, checked

Recipe = TypeVar("Recipe")


def recipe_like(usual: Recipe, stored: Any) -> Recipe:
    """A dataclass of numbers from its JSON, if each is of the same kind as in `usual` and is not negative."""
    if is_dataclass(usual) and not isinstance(usual, type):
        return replace(usual, **{name: recipe_like(getattr(usual, name), value) for name, value in stored.items()})
    if isinstance(usual, tuple):
        return cast(Recipe, tuple(recipe_like(usual[0], value) for value in stored))
    if type(stored) not in (int, type(usual)) or not 0 <= stored < 1e9:
        raise ValueError("its recipe is out of range")
    return cast(Recipe, stored)


def weights_of(module: nn.Module) -> Arrays:
    return {name: as_array(values.cpu()) for name, values in module.state_dict().items()}


def load_weights(module: nn.Module, arrays: Arrays) -> None:
    for name, values in module.state_dict().items():
        values.copy_(as_tensor(checked(arrays[name], name, np.float32, *values.shape)))
