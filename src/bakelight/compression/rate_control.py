"""What both methods' compressors need: the error that they may add, the price of a bit, and the refusal of a size."""

import math
from collections.abc import Callable

from bakelight.errors import BakelightError, SettingError
from bakelight.formatting import format_bytes
from bakelight.scene.metadata import About

_MIN_BYTES = 20_000


def allowed_error(about: About, decibels: float, usual_psnr: float) -> float:
    """The mean square error that costs a scene this much. `usual_psnr` is for one that does not know its own."""
    psnr = about.settings.get("validation_psnr") or usual_psnr
    return float(10 ** (-psnr / 10) * (10 ** (decibels / 10) - 1))


def solve(ratio: Callable[[float], float], rd_lambda: float, slope: float, tolerance: float, attempts: int) -> float:
    """The price at which `ratio`, which goes about as price^slope, is 1. `tolerance` is in its logarithm."""
    miss, found = math.log(ratio(rd_lambda)), slope
    for _ in range(attempts - 1):
        if abs(miss) < tolerance:
            break
        step = -min(max(miss / found, -3), 3)
        rd_lambda *= math.exp(step)
        earlier, miss = miss, math.log(ratio(rd_lambda))
        found = math.copysign(min(max(abs((miss - earlier) / step), 0.1), 1.5), slope)
    return rd_lambda * math.exp(-min(max(miss / slope, -1), 1))  # a cautious step, since it is not measured


def require_plausible(max_bytes: int | None) -> None:
    if max_bytes is not None and max_bytes < _MIN_BYTES:
        raise too_small(max_bytes, f"any compressed scene needs about {format_bytes(_MIN_BYTES)} for its tables")


def too_small(wanted: int, why: str) -> BakelightError:
    return SettingError(f"the scene cannot fit in {format_bytes(wanted)}: {why}.", "Allow a larger size.")
