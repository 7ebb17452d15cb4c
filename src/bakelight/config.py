"""Config classes: frozen dataclasses of a stage's constants, each declared with `option` and its reason.

A config may hold other configs. A *key* is the dotted path to one option, such as `merf.tune.grid_lr`.
"""

import json
import math
import textwrap
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import field, fields, is_dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

from bakelight.errors import SettingError, require_known

Config = TypeVar("Config")
Value = TypeVar("Value")
Overrides = dict[str, Any]  # values by key
ConfigLike = Mapping[str, Any] | str | PathLike[str]  # nested or by key, or the path of a TOML file

_COMMENT_WIDTH = 100
_MAX_LIST = 8


class Option(NamedTuple):
    reason: str
    low: float
    high: float
    stored_as: str | None  # its name in checkpoints, where that differs
    default_is_automatic: bool  # a default of 0 below `low` stands for a value that is chosen for the job


def option(default: Value, reason: str, low: float = 0, high: float = 1e9, stored_as: str | None = None) -> Value:
    """Declare a constant. The bounds hold for each of its numbers. A subclass may give it another plain default."""
    return field(default=default, metadata={"option": Option(reason, low, high, stored_as, default == 0 and low > 0)})


def option_of(config: Any, name: str) -> Option | None:
    """None for a nested config that is declared without one."""
    declared = (each for base in type(config).__mro__ if is_dataclass(base) for each in fields(base))
    return next((each.metadata["option"] for each in declared if each.name == name and each.metadata), None)


def values_of(config: Any, prefix: str = "") -> Overrides:
    """Every option's value, by key."""
    values: Overrides = {}
    for name, value in _items(config):
        values |= values_of(value, f"{prefix}{name}.") if is_dataclass(value) else {prefix + name: value}
    return values


def with_overrides(config: Config, overrides: Overrides, prefix: str = "") -> Config:
    """The config with those of the overrides whose keys start with `prefix`, after checking their types and bounds."""
    changes = {}
    for name, value in _items(config):
        if is_dataclass(value):
            changes[name] = with_overrides(value, overrides, f"{prefix}{name}.")
        elif (key := prefix + name) in overrides:
            changes[name] = _checked(key, overrides[key], get_type_hints(type(config))[name], option_of(config, name))
    return replace(config, **changes)  # type: ignore[type-var]


def changed_options(defaults: Mapping[str, Any], given: ConfigLike) -> Overrides:
    """The overrides that differ from `defaults`, which holds a config for each first word of a key."""
    overrides = read_overrides(given)
    usual = {key: value for name, config in defaults.items() for key, value in values_of(config, f"{name}.").items()}
    require_known(overrides, usual, "a config key")
    changed: Overrides = {}
    for name, config in defaults.items():
        values = values_of(with_overrides(config, overrides, f"{name}."), f"{name}.")
        changed |= {key: value for key, value in values.items() if value != usual[key]}
    return dict(json.loads(json.dumps(changed)))  # as a manifest gives them back


def read_overrides(given: ConfigLike, prefix: str = "") -> Overrides:
    if not isinstance(given, Mapping):
        try:
            given = tomllib.loads(Path(given).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise SettingError(
                f"{given}: cannot be read as TOML ({cause}).", "`bakelight config` prints a file to start from."
            ) from error
    overrides: Overrides = {}
    for name, value in given.items():
        nested = isinstance(value, Mapping)
        overrides |= read_overrides(value, f"{prefix}{name}.") if nested else {f"{prefix}{name}": value}
    return overrides


def parse_assignment(text: str) -> Overrides:
    """KEY=VALUE, with the value as TOML writes it."""
    try:
        if overrides := read_overrides(tomllib.loads(text)):
            return overrides
    except ValueError:
        pass
    raise SettingError(f"--set {text} is not KEY=VALUE.", "Write a value as 0.01, 1e-3, true or [1, 2].")


def to_toml(config: Any, table: str) -> str:
    """With each option's reason as a comment."""

    def comment(text: str) -> list[str]:
        return textwrap.wrap(" ".join(text.split()), _COMMENT_WIDTH, initial_indent="# ", subsequent_indent="# ")

    lines, tables = [*comment(config.__doc__), f"[{table}]"], []
    for name, value in _items(config):
        if is_dataclass(value):
            tables.append(to_toml(value, f"{table}.{name}"))
        elif declared := option_of(config, name):
            lines += [*comment(declared.reason), f"{name} = {json.dumps(value)}"]
    return "\n\n".join(["\n".join(lines), *tables])


def _items(config: Any) -> Iterator[tuple[str, Any]]:
    return ((each.name, getattr(config, each.name)) for each in fields(config))


def _checked(key: str, value: Any, kind: Any, declared: Option | None) -> Any:
    assert declared
    value = value.tolist() if hasattr(value, "tolist") else value  # from NumPy
    if get_origin(kind) is tuple:
        first, *others = get_args(kind)
        any_length = others == [...]
        lengths = range(1, _MAX_LIST + 1) if any_length else [1 + len(others)]
        if not isinstance(value, list | tuple) or len(value) not in lengths:
            count = f"up to {_MAX_LIST} " if any_length else f"{1 + len(others)} "
            raise SettingError(f"{key} cannot be {value!r}.", f"Give a list of {count}numbers in square brackets.")
        return tuple(_checked(key, item, first, declared) for item in value)
    if kind is bool:
        if not isinstance(value, bool):
            raise SettingError(f"{key} cannot be {value!r}.", "Give true or false.")
        return value
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
    if is_number and value == 0 and declared.default_is_automatic:
        return kind(0)
    if not is_number or not declared.low <= value <= declared.high or (kind is int and value != int(value)):
        what = "a whole number" if kind is int else "a number"
        raise SettingError(f"{key} cannot be {value!r}.", f"Give {what} from {declared.low:g} to {declared.high:g}.")
    return kind(value)
