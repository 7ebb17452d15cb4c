"""What both methods' compressors need: the error that they may add, the price of a bit, and the refusal of a size."""

import math
from collections.abc import Callable

from bakelight.errors import BakelightError, SettingError
from bakelight.formatting import spoken_size
from bakelight.scene.metadata import About

_LEAST_BYTES = 20_000


def allowed_error(about: About, decibels: float, usual_psnr: float) -> float:
    """The mean square error that costs a scene this much. `usual_psnr` is for one that does not know its own."""
    psnr = about.settings.get("validation_psnr") or usual_psnr
    return float(10 ** (-psnr / 10) * (10 ** (decibels / 10) - 1))


def solve(ratio: Callable[[float], float], price: float, slope: float, tolerance: float, attempts: int) -> float:
    """The price at which `ratio`, which goes about as price^slope, is 1. `tolerance` is in its logarithm."""
    miss, found = math.log(ratio(price)), slope
    for _ in range(attempts - 1):
        if abs(miss) < tolerance:
            break
        step = -min(max(miss / found, -3), 3)
        price *= math.exp(step)
        earlier, miss = miss, math.log(ratio(price))
        found = math.copysign(min(max(abs((miss - earlier) / step), 0.1), 1.5), slope)
    return price * math.exp(-min(max(miss / slope, -1), 1))  # a cautious step, since it is not measured


def require_plausible(most_bytes: int | None) -> None:
    if most_bytes is not None and most_bytes < _LEAST_BYTES:
        raise too_small(most_bytes, f"any compressed scene needs about {spoken_size(_LEAST_BYTES)} for its tables")


def too_small(wanted: int, why: str) -> BakelightError:
    return SettingError(f"the scene cannot fit in {spoken_size(wanted)}: {why}.", "Allow a larger size.")
