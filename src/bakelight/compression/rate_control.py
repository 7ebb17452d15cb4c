"""Rate control for both methods' compressors: the search for the `rd_lambda` that meets a size or an error budget.

An encoder minimises error + rd_lambda · bits, so a larger `rd_lambda` gives a smaller scene with more error.
An *excess* is a size or an error divided by its budget: 1 is on target.
"""

import math
from collections.abc import Callable
from typing import TypeVar

from bakelight.errors import BakelightError, SettingError
from bakelight.formatting import format_bytes
from bakelight.scene.metadata import About
from bakelight.scene.scene import Scene

_MIN_BYTES = 20_000
_MAX_RETRIES = 13  # each at a larger rd_lambda, before a size is refused
_MARGIN, _MAX_ATTEMPTS = 0.03, 8  # `encode_within` aims this far below the budget, in its logarithm

SceneT = TypeVar("SceneT", bound=Scene)


def allowed_error(about: About, decibels: float, default_psnr: float) -> float:
    """The added mean square error that lowers a scene's validation PSNR, or else `default_psnr`, by `decibels`."""
    psnr = about.settings.get("validation_psnr") or default_psnr
    return float(10 ** (-psnr / 10) * (10 ** (decibels / 10) - 1))


def solve(excess: Callable[[float], float], rd_lambda: float, slope: float, tolerance: float, attempts: int) -> float:
    """Estimate the `rd_lambda` at which `excess` is 1, by the secant method on their logarithms.

    The search starts from the guess that `excess` grows as rd_lambda^slope, and ends once |log excess| < `tolerance`.
    """
    log_excess, secant_slope = math.log(excess(rd_lambda)), slope
    for _ in range(attempts - 1):
        if abs(log_excess) < tolerance:
            break
        step = -min(max(log_excess / secant_slope, -3), 3)
        rd_lambda *= math.exp(step)
        previous, log_excess = log_excess, math.log(excess(rd_lambda))
        secant_slope = math.copysign(min(max(abs((log_excess - previous) / step), 0.1), 1.5), slope)
    return rd_lambda * math.exp(-min(max(log_excess / slope, -1), 1))  # a cautious step, since it is not measured


def encode_within(
    encode: Callable[[float], SceneT], excess: Callable[[SceneT], float], rd_lambda: float, slope: float
) -> tuple[SceneT, float]:
    """Of the encodings that `solve` tries, the nearest below the budget or else the least above, and its rd_lambda."""
    best: list[tuple[float, SceneT, float]] = []  # holds one, since a scene is large

    def attempt(rd_lambda: float) -> float:
        scene = encode(rd_lambda)
        measured = excess(scene)
        best[:] = [min([*best, (measured, scene, rd_lambda)], key=lambda tried: (tried[0] > 1, abs(tried[0] - 1)))]
        return measured * math.exp(_MARGIN)

    solve(attempt, rd_lambda, slope, _MARGIN, _MAX_ATTEMPTS)
    return best[0][1:]


def shrink_to_size(
    scene: SceneT, rd_lambda: float, max_bytes: int | None, encode_again: Callable[[float, int], SceneT]
) -> SceneT:
    """Enforce a size: while a scene is too large, raise its `rd_lambda` and call `encode_again(rd_lambda, retry)`.

    Raises a `SettingError` if even the last retry does not fit.
    """
    retry = 0
    while max_bytes is not None and (size := len(scene.to_bytes())) > max_bytes:
        if retry == _MAX_RETRIES:
            raise _too_small(max_bytes, f"its shape, cameras and tables alone take {format_bytes(size)}")
        rd_lambda *= min(max(size / max_bytes, 1.1) ** (2 + retry // 3), 30)
        scene, retry = encode_again(rd_lambda, retry), retry + 1
    return scene


def require_plausible(max_bytes: int | None) -> None:
    """Refuse, before any work is done, a size that no scene fits in."""
    if max_bytes is not None and max_bytes < _MIN_BYTES:
        raise _too_small(max_bytes, f"any compressed scene needs about {format_bytes(_MIN_BYTES)} for its tables")


def _too_small(max_bytes: int, reason: str) -> BakelightError:
    return SettingError(f"the scene cannot fit in {format_bytes(max_bytes)}: {reason}.", "Allow a larger size.")
