"""What both methods' compressors need: the error that they may add, and the refusal of a size."""

from bakelight.errors import BakelightError
from bakelight.progress import spoken_size
from bakelight.scene.interface import About

_LEAST_BYTES = 20_000


def allowed_error(about: About, decibels: float, usual_psnr: float) -> float:
    """The mean square error that costs a scene this much. `usual_psnr` is for one that does not know its own."""
    psnr = about.settings.get("validation_psnr") or usual_psnr
    return float(10 ** (-psnr / 10) * (10 ** (decibels / 10) - 1))


def require_plausible(most_bytes: int | None) -> None:
    if most_bytes is not None and most_bytes < _LEAST_BYTES:
        raise too_small(most_bytes, f"any compressed scene needs about {spoken_size(_LEAST_BYTES)} for its tables")


def too_small(wanted: int, why: str) -> BakelightError:
    return BakelightError(f"the scene cannot fit in {spoken_size(wanted)}: {why}.\nAllow a larger size.")
