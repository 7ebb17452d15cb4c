"""How alike two pictures are. Both are (height, width, 3) with values in [0, 1]. `ignored` pixels do not count."""

import math

import numpy as np
from numpy.typing import NDArray

_LEAST_ERROR = 1e-10  # equal pictures score 100 dB, which JSON can hold
SSIM_WINDOW, LPIPS_SIDE = 11, 16  # the least that each can score


def decibels(mean_squared_error: float) -> float:
    return -10 * math.log10(max(mean_squared_error, _LEAST_ERROR))


def psnr(picture: NDArray[np.floating], truth: NDArray[np.floating], ignored: NDArray[np.bool_] | None = None) -> float:
    errors = np.square(picture - truth)
    return decibels(float((errors if ignored is None else errors[~ignored]).mean(dtype=np.float64)))


def ssim(picture: NDArray[np.floating], truth: NDArray[np.floating], ignored: NDArray[np.bool_] | None = None) -> float:
    """With a Gaussian window of deviation 1.5, over the pixels that a whole window surrounds."""
    from skimage.metrics import structural_similarity  # slow to import, and only scoring needs it

    options = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    if ignored is None:
        return float(structural_similarity(picture, truth, data_range=1, channel_axis=2, **options))
    truth = np.where(ignored[..., None], picture, truth)  # windows near the mask's edge reach into it
    by_pixel = structural_similarity(picture, truth, data_range=1, channel_axis=2, full=True, **options)[1]
    inner = (slice(SSIM_WINDOW // 2, -(SSIM_WINDOW // 2)),) * 2
    return float(np.mean(by_pixel[~ignored] if ignored[inner].all() else by_pixel[inner][~ignored[inner]]))
