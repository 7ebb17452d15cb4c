"""The one table of methods. Each is imported when it is first needed, and its parts apart: using a scene
never loads what training needs.
"""

from __future__ import annotations

import importlib
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast

if TYPE_CHECKING:
    from bakelight.progress import Report
    from bakelight.scene.container import Arrays, Manifest
    from bakelight.scene.interface import About, Scene
    from bakelight.training.loop import Budget
    from bakelight.training.pixels import Pixels
    from bakelight.training.settings import Settings

_PACKAGES = {"octree": "bakelight.octree"}
DEFAULT_METHOD = "octree"


class Using(Protocol):
    """A method's `using` module."""

    FOREIGN_FORMATS: Collection[str]

    def compress(self, scene: Scene, most_bytes: int | None, photos: Pixels | None, report: Report) -> Scene: ...
    def preview(self, scene: Scene) -> Scene: ...
    def read_scene(self, section: Manifest, arrays: Arrays, about: About) -> Scene: ...
    def read_foreign(self, path: Path) -> Scene: ...
    def write_foreign(self, scene: Scene, format: str, path: Path) -> None: ...


class Making(Protocol):
    """A method's `making` module."""

    TUNING_STEPS: float  # for each step of training

    def training_share(self, seconds: float) -> float: ...
    def read_checkpoint(self, section: Manifest, arrays: Arrays, about: About) -> Scene: ...
    def train(self, pixels: Pixels, about: About, settings: Settings, budget: Budget, report: Report) -> Scene: ...
    def bake(self, field: Scene, settings: Settings, budget: Budget, report: Report) -> Scene: ...
    def tune(
        self, scene: Scene, field: Scene | None, pixels: Pixels, settings: Settings, budget: Budget, report: Report
    ) -> Scene: ...


def _module(method: str, part: str) -> Any:
    if method not in _PACKAGES:
        raise ValueError(f"its method, {method!r}, is unknown to this version of Bakelight")
    return importlib.import_module(f"{_PACKAGES[method]}.{part}")


def using(method: str) -> Using:
    return cast(Using, _module(method, "using"))


def making(method: str) -> Making:
    return cast(Making, _module(method, "making"))


def describe_foreign(method: str, path: Path) -> dict[str, Any]:
    return dict(_module(method, "foreign").describe(path))
