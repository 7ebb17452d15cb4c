"""Storing a paper preset's config and network weights in a checkpoint."""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from torch import nn

from bakelight.compute.backends.tensors import as_array, as_tensor
from bakelight.config import Config, Overrides, option_of, with_overrides
from bakelight.errors import SettingError
from bakelight.scene.container import Arrays, checked


def stored_config(config: Any) -> dict[str, Any]:
    """A config as a manifest section, under the names that checkpoints have always had."""
    values = {_stored_name(config, each.name): getattr(config, each.name) for each in fields(config)}
    return {name: stored_config(value) if is_dataclass(value) else value for name, value in values.items()}


def read_config(defaults: Config, stored: dict[str, Any]) -> Config:
    """The inverse of `stored_config`. The options' bounds keep a damaged file from asking for the impossible."""

    def by_key(config: Any, values: dict[str, Any], prefix: str) -> Overrides:
        found: Overrides = {}
        for each in fields(config):
            inner, value = getattr(config, each.name), values[_stored_name(config, each.name)]
            found |= (
                by_key(inner, value, f"{prefix}{each.name}.") if is_dataclass(inner) else {prefix + each.name: value}
            )
        return found

    try:
        return with_overrides(defaults, by_key(defaults, stored, ""))
    except SettingError as error:
        raise ValueError(f"its recipe is out of range: {error.cause.removesuffix('.')}") from error


def _stored_name(config: Any, name: str) -> str:
    declared = option_of(config, name)
    return (declared and declared.stored_as) or name


def weights_of(module: nn.Module) -> Arrays:
    return {name: as_array(values.cpu()) for name, values in module.state_dict().items()}


def load_weights(module: nn.Module, arrays: Arrays) -> None:
    """Copy arrays into the module's state, after checking their types and shapes."""
    for name, values in module.state_dict().items():
        values.copy_(as_tensor(checked(arrays[name], name, np.float32, *values.shape)))
