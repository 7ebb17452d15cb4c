"""How far to shrink the photos so that they fit in memory, from their headers alone."""

import psutil

from bakelight.capture.model import Capture
from bakelight.errors import BakelightError

_BYTES_A_PIXEL = 4
_USUAL_BYTES = 1.6e9  # more pixels than an hour of training can look at
_USUAL_SHARE, _MOST_SHARE = 0.25, 0.85  # of the machine's memory
_FACTORS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256)  # JPEGs decode much faster for the even ones


def bytes_needed(capture: Capture) -> int:
    return _BYTES_A_PIXEL * sum(p.camera.width * p.camera.height for p in capture.photos if p.split != "test")


def fitting_downscale(capture: Capture) -> int:
    most, needed = min(_USUAL_BYTES, _USUAL_SHARE * psutil.virtual_memory().total), bytes_needed(capture)
    return next((factor for factor in _FACTORS if needed / factor**2 <= most), _FACTORS[-1])


def require_room(capture: Capture) -> None:
    needed, memory = bytes_needed(capture), psutil.virtual_memory().total
    if needed > _MOST_SHARE * memory:
        raise BakelightError(
            f"{capture.root}: its photos need {needed / 1e9:.0f} GB of memory, and there are {memory / 1e9:.0f}.\n"
            "Use a larger --downscale."
        )
