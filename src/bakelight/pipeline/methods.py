"""The one table of methods. Each is imported when it is first needed, and its parts apart: using a scene
never loads what training needs.
"""

from __future__ import annotations

import importlib
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

from bakelight.errors import BakelightError
from bakelight.pipeline.places import MERF_PARAMETERS

if TYPE_CHECKING:
    from bakelight.progress import Report
    from bakelight.scene.container import Arrays, Manifest
    from bakelight.scene.interface import About, Extent, Region, Scene, Triple
    from bakelight.training.loop import Budget
    from bakelight.training.pixels import Pixels
    from bakelight.training.settings import Settings


class _Method(NamedTuple):
    package: str
    foreign_files: str  # a pattern for the names of other programs' files that it reads
    own_settings: tuple[str, ...]  # that mean nothing to the others
    spoken: str
    makes_places: bool
    paper_tunes: bool  # whether its paper has a recipe for tuning a baked scene


_METHODS = {
    "octree": _Method(
        "bakelight.octree",
        "*.npz",
        ("basis", "resolution", "ndc", "size", "object", "object_at"),
        "an octree",
        False,
        True,
    ),
    "merf": _Method(
        "bakelight.merf", MERF_PARAMETERS, ("planes", "grid", "quantisation_aware"), "a MERF scene", True, False
    ),
}


class Using(Protocol):
    """A method's `using` module."""

    FOREIGN_FORMATS: Collection[str]

    def compress(self, scene: Scene, most_bytes: int | None, photos: Pixels | None, report: Report) -> Scene: ...
    def preview(self, scene: Scene) -> Scene: ...
    def extent(self, scene: Scene) -> Extent: ...
    def edited(self, scene: Scene, region: Region | None, background: Triple, report: Report) -> Scene | None: ...
    def read_scene(self, section: Manifest, arrays: Arrays, about: About) -> Scene: ...
    def read_foreign(self, path: Path) -> Scene: ...
    def foreign_files(self, scene: Scene, path: Path) -> list[Path]: ...
    def write_foreign(self, scene: Scene, format: str, path: Path) -> None: ...


class Making(Protocol):
    """A method's `making` module."""

    def training_share(self, seconds: float) -> float: ...
    def read_checkpoint(self, section: Manifest, arrays: Arrays, about: About) -> Scene: ...
    def train(
        self, pixels: Pixels, about: About, settings: Settings, budget: Budget, report: Report, earlier: Scene | None
    ) -> Scene:
        """With an `earlier` field, which `pixels` and `about` have the corrections of, it trains that further."""

    def bake(self, field: Scene, settings: Settings, budget: Budget, report: Report) -> Scene: ...
    def tune(self, scene: Scene, pixels: Pixels, settings: Settings, budget: Budget, report: Report) -> Scene: ...
    def finish(self, field: Scene, pixels: Pixels, settings: Settings, budget: Budget, report: Report) -> Scene:
        """What `make` does after training."""


def _module(method: str, part: str) -> Any:
    if method not in _METHODS:
        raise ValueError(f"its method, {method!r}, is unknown to this version of Bakelight")
    return importlib.import_module(f"{_METHODS[method].package}.{part}")


def using(method: str) -> Using:
    return cast(Using, _module(method, "using"))


def making(method: str) -> Making:
    return cast(Making, _module(method, "making"))


def reader_of(path: Path) -> str | None:
    """The method that reads this file, if it is another program's."""
    return next(
        (name for name, method in _METHODS.items() if fnmatchcase(path.name.lower(), method.foreign_files)), None
    )


def makes_places(method: str) -> bool:
    return method in _METHODS and _METHODS[method].makes_places


def require_tuning_recipe(method: str, settings: Settings) -> None:
    if settings.published and not _METHODS[method].paper_tunes:
        raise BakelightError(f"the paper has no recipe for tuning {_METHODS[method].spoken}.\nLeave out --preset.")


def as_option(setting: str, value: object) -> str:
    """As it is written on the command line."""
    name = setting.replace("_", "-")
    if value is None:
        return f"no --{name}"
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    return f"--{name} {value}"


def asked_for(settings: Settings) -> str | None:
    """The method that the settings name, or that one of them belongs to."""
    wishes = {} if settings.method == "auto" else {settings.method: f"--method {settings.method}"}
    for name, method in _METHODS.items():
        for setting in method.own_settings:
            if (value := getattr(settings, setting)) != getattr(type(settings)(), setting):
                wishes.setdefault(
                    name, as_option("preset", settings.preset) if setting == "size" else as_option(setting, value)
                )
    if len(wishes) > 1:
        clash = ", but ".join(f"{wish} is for {_METHODS[name].spoken}" for name, wish in wishes.items())
        raise BakelightError(f"{clash}.\nLeave one of them out.")
    return next(iter(wishes), None)


def suited_to(pixels: Pixels, settings: Settings) -> tuple[str, str]:
    """The method to use, and a sentence that says so."""
    if name := asked_for(settings):
        reason = "as asked"
    elif pixels.masked:
        name, reason = "octree", "since the photos have masks"
    elif pixels.bounds is not None or pixels.on_white():
        name, reason = "octree", "since the capture is of one object"
    else:
        name, reason = "merf", "since the photos have no masks"
    return name, f"Making {_METHODS[name].spoken} (--method {name}), {reason}."


def describe_foreign(method: str, path: Path) -> dict[str, Any]:
    return dict(_module(method, "foreign").describe(path))
