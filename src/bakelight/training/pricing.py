"""What both methods' compressors need: the error that they may add, and the price of a bit that adds it."""

import math
from collections.abc import Callable

from bakelight.errors import BakelightError
from bakelight.progress import spoken_size
from bakelight.scene.interface import About


def allowed_error(about: About, decibels: float, usual_psnr: float) -> float:
    """The mean square error that costs a scene this much. `usual_psnr` is for one that does not know its own."""
    psnr = about.settings.get("validation_psnr") or usual_psnr
    return float(10 ** (-psnr / 10) * (10 ** (decibels / 10) - 1))


def solve(ratio: Callable[[float], float], price: float, slope: float, tolerance: float = 0.06) -> float:
    """The price at which `ratio`, which grows about as price^slope, is 1."""
    for _ in range(4):
        miss = math.log(ratio(price))
        price *= math.exp(-max(min(miss / slope, 2), -1))
        if abs(miss) < tolerance:
            break
    return price


def too_small(wanted: int, why: str) -> BakelightError:
    return BakelightError(f"the scene cannot fit in {spoken_size(wanted)}: {why}.\nAllow a larger size.")
