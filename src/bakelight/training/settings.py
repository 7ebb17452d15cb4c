"""What a user can choose about making a scene."""

import math
import re
from dataclasses import dataclass, fields
from typing import Any, get_type_hints

from bakelight.capture.model import check_reading
from bakelight.compute.devices import DEVICES
from bakelight.errors import BakelightError, choose, require_known
from bakelight.geometry.basis import BASIS_NAMES

_SECONDS = {"h": 3600, "m": 60, "s": 1}
_LEAST_SECONDS = 10
SIZES = ("medium", "small", "tiny")
_PRESETS = ("default", *SIZES, "paper", *(f"paper-{size}" for size in SIZES))
_RESOLUTIONS = (32, 64, 128, 256, 512, 1024)


@dataclass(frozen=True, kw_only=True)
class Settings:
    time: float | str | None = None  # seconds, or text such as "90s", "10m" or "1h30m"
    steps: int | None = None
    holdout: int | None = None
    downscale: int | None = None  # by default, as little as memory allows
    masks: str | None = None  # "auto", or what the scene that is tuned was made with
    frames: int | None = None  # of a video
    corrections: bool = True  # of exposure and poses, where the photos prove to need them
    seed: int = 0
    method: str = "auto"
    device: str = "auto"
    preset: str = "default"
    basis: str = "sh16"
    resolution: int | None = None
    object: bool = False  # whether to cut the object out of the photos first
    object_at: str | None = None  # where it is in one of them, which implies `object`
    ndc: bool = False
    quantisation_aware: bool = True
    planes: int | None = None  # MERF's resolutions; 0 leaves the part out
    grid: int | None = None

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> "Settings":
        """From a caller's keywords, whose names and types are checked."""
        require_known(keywords, [field.name for field in fields(cls)], "a setting")
        types, settings = get_type_hints(cls), {}
        for name, value in keywords.items():
            if isinstance(value, float) and value.is_integer() and not isinstance(value, types[name]):
                value = int(value)  # as 1e4 is
            if types[name] is bool and value in (0, 1, None):
                value = bool(value)
            if not isinstance(value, types[name]) and not (name == "time" and isinstance(value, int)):
                expected = getattr(types[name], "__name__", types[name])
                raise BakelightError(f"{name} cannot be {value!r}.\nGive a value of the type {expected}.")
            settings[name] = value
        return cls(**settings)

    def __post_init__(self) -> None:
        if self.time is not None and self.steps is not None:
            raise BakelightError("a time and a number of steps were both given.\nChoose one of them.")
        if self.seconds is not None and not _LEAST_SECONDS <= self.seconds < math.inf:
            raise BakelightError(f"a time of {self.seconds:g} s cannot be kept.\nAllow {_LEAST_SECONDS}s or more.")
        if self.steps is not None and self.steps < 1:
            raise BakelightError(f"{self.steps} steps would train nothing.\nUse 1 or more.")
        check_reading(self.holdout, self.downscale)  # before any poses are found
        if self.seed < 0:
            raise BakelightError(f"the seed is {self.seed}.\nUse 0 or more.")
        choose("method", self.method, ("auto", "octree", "merf"))
        choose("device", self.device, DEVICES)
        choose("preset", self.preset, _PRESETS)
        choose("basis", self.basis, BASIS_NAMES)
        if self.resolution is not None:
            choose("resolution", self.resolution, _RESOLUTIONS)
        for part, side, unit, most in (("planes", self.planes, 128, 4096), ("grid", self.grid, 32, 2048)):
            if side is not None and not (0 <= side <= most and side % unit == 0):
                raise BakelightError(
                    f"--{part} cannot be {side}.\nUse a multiple of {unit} up to {most}, or 0 for none."
                )
        if self.published and (self.ndc or not self.quantisation_aware):
            raise BakelightError(
                f"--preset {self.preset} has no --ndc or --no-quantisation-aware.\nLeave one of them out."
            )
        if self.planes == self.grid == 0:
            raise BakelightError("without planes and without a grid there is no scene.\nKeep one of them.")

    @property
    def published(self) -> bool:
        """Whether the recipe is a paper's own."""
        return self.preset.startswith("paper")

    @property
    def cuts_out(self) -> bool:
        return self.object or bool(self.object_at)

    @property
    def size(self) -> str:
        """The preset's size variant."""
        return next((size for size in SIZES if self.preset.endswith(size)), "full")

    @property
    def seconds(self) -> float | None:
        if not isinstance(self.time, str):
            return self.time
        text, part = self.time.replace(" ", "").lower(), r"(\d+\.?\d*|\.\d+)(h|min|m|s|$)"
        if not re.fullmatch(f"(?:{part})+", text):
            raise BakelightError(f"{self.time!r} is not a time.\nWrite it as 90s, 10m or 1h30m.")
        if re.search(r"h[\d.]+$", text):  # people mean minutes, where any other bare number is seconds
            raise BakelightError(f"{self.time!r} has no unit after its hours.\nWrite it as {text}m or {text}s.")
        return sum(float(number) * _SECONDS[unit[:1] or "s"] for number, unit in re.findall(part, text))
