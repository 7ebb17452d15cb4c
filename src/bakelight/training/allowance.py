"""What both methods' compressors need: the error that they may add, the price of a bit, and the refusal of a size."""

import math
from collections.abc import Callable

from bakelight.errors import BakelightError
from bakelight.progress import spoken_size
from bakelight.scene.interface import About

_LEAST_BYTES = 20_000


def allowed_error(about: About, decibels: float, usual_psnr: float) -> float:
    """The mean square error that costs a scene this much. `usual_psnr` is for one that does not know its own."""
    psnr = about.settings.get("validation_psnr") or usual_psnr
    return float(10 ** (-psnr / 10) * (10 ** (decibels / 10) - 1))


def solve(ratio: Callable[[float], float], price: float, slope: float, tolerance: float, attempts: int) -> float:
    """The price at which `ratio`, which goes about as price^slope, is 1. `tolerance` is in its logarithm."""
    earlier = None
    for _ in range(attempts):
        miss = math.log(ratio(price))
        if earlier:  # the slope as it was found, within reason
            found = abs((miss - earlier[1]) / math.log(price / earlier[0]))
            slope = math.copysign(min(max(found, 0.1), 1.5), slope)
        earlier, price = (price, miss), price * math.exp(-min(max(miss / slope, -3), 3))
        if abs(miss) < tolerance:
            break
    return price


def require_plausible(most_bytes: int | None) -> None:
    if most_bytes is not None and most_bytes < _LEAST_BYTES:
        raise too_small(most_bytes, f"any compressed scene needs about {spoken_size(_LEAST_BYTES)} for its tables")


def too_small(wanted: int, why: str) -> BakelightError:
    return BakelightError(f"the scene cannot fit in {spoken_size(wanted)}: {why}.\nAllow a larger size.")
