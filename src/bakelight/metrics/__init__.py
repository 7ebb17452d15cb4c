"""Image quality metrics. Pictures are (height, width, 3) with values in [0, 1]. `ignored` pixels do not count."""

import math

import numpy as np
from numpy.typing import NDArray

from bakelight.metrics.similarity import WINDOW, ssim_map

_MIN_ERROR = 1e-10  # equal pictures score 100 dB, which JSON can hold
SSIM_WINDOW, LPIPS_SIDE = WINDOW, 16  # the shortest side, in pixels, that each can score


def decibels(mean_squared_error: float) -> float:
    """Convert a mean squared error to PSNR."""
    return -10 * math.log10(max(mean_squared_error, _MIN_ERROR))


def psnr(
    picture: NDArray[np.floating], target: NDArray[np.floating], ignored: NDArray[np.bool_] | None = None
) -> float:
    """The peak signal-to-noise ratio, in decibels."""
    errors = np.square(picture - target)
    return decibels(float((errors if ignored is None else errors[~ignored]).mean(dtype=np.float64)))


def ssim(
    picture: NDArray[np.floating], target: NDArray[np.floating], ignored: NDArray[np.bool_] | None = None
) -> float:
    """The mean SSIM with a Gaussian window of deviation 1.5, over the pixels that a whole window surrounds."""
    if ignored is None:
        return float(ssim_map(picture, target).mean(dtype=np.float64))
    target, margin = np.where(ignored[..., None], picture, target), SSIM_WINDOW // 2  # windows reach into the mask
    kept = ~ignored[margin:-margin, margin:-margin]
    if not kept.any():
        picture, target = (np.pad(values, [(margin,) * 2] * 2 + [(0, 0)], "symmetric") for values in (picture, target))
        kept = ~ignored
    return float(ssim_map(picture, target)[kept].mean(dtype=np.float64))
