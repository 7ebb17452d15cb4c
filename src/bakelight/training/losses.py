"""The gradients of the training losses, for one ray or one sample."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import Floats, Vec4, broadcast, clamp, element, exp, kernel_function, load, reduce_sum, sqrt
from bakelight.geometry.compositing import background_channels, with_alpha
from bakelight.training.config import RayLossConfig

UNKNOWN_ALPHA = np.float32(-2)  # the target for a photo without a mask: further from any alpha than 1
_SPARSITY_LENGTH = np.float32(0.05 / 3)  # the paper's λ, for its cube of side 3


class Losses(NamedTuple):
    """The loss weights and the background, as kernels take them."""

    background: NDArray[np.float32]  # red, green, blue and 0
    alpha: np.float32  # the weight of the error in alpha, against 1 for each colour
    huber: np.float32 = np.float32(1)  # errors beyond this count linearly
    sparsity: np.float32 = np.float32(0)
    distortion: np.float32 = np.float32(0)
    min_weight: np.float32 = np.float32(0)  # fainter samples are left out of the hash grid's gradient
    photometric: np.float32 = np.float32(1)  # the weight of the Huber loss on colour and alpha
    slope_floor: np.float32 = np.float32(0)  # if set, a sigmoid's gradient is evened out, down to this slope
    tau_floor: np.float32 = np.float32(0)  # and a density's is as if the optical depth were this much more

    @classmethod
    def of(cls, background: Sequence[float], **weights: float) -> "Losses":
        """Build from a background colour, with the other fields given by name."""
        return cls(background_channels(background), **{name: np.float32(value) for name, value in weights.items()})

    @classmethod
    def configured(cls, background: Sequence[float], config: RayLossConfig, **priors: float) -> "Losses":
        """Build from a stage's config, with the regularisers' weights given by name."""
        weights = {"alpha": config.alpha_weight, "huber": config.huber_delta, "min_weight": config.min_weight}
        return cls.of(background, **weights, **priors)


class Upstream(NamedTuple):
    """The per-ray gradient of an extra loss. It is added to the photometric one, before the ray's weight applies."""

    pixels: NDArray[np.float32]  # (n, 4), by RGBA on the background; or empty
    depth: NDArray[np.float32]  # (n,), by the expected depth; or empty

    def part(self, which: slice) -> "Upstream":
        return Upstream(self.pixels[which], self.depth[which])


NO_UPSTREAM = Upstream(np.zeros((0, 4), np.float32), np.zeros(0, np.float32))


@kernel_function
def pixel_gradient(losses: Losses, difference: Vec4, extra: Upstream, ray: int) -> tuple[Vec4, float]:
    """The gradient over RGBA of the Huber loss (½·difference² near 0) plus `extra`, and the weighted RMS error."""
    weights = with_alpha(broadcast(1.0, 4), losses.alpha if element(difference, 3) < 1.5 else 0.0)
    gradient = weights * losses.photometric * clamp(difference, -losses.huber, losses.huber)
    error = sqrt(reduce_sum(weights * difference * difference) / 3.0)
    if len(extra.pixels):
        gradient += load(extra.pixels, 4 * ray, 4)
    return gradient, error


@kernel_function
def sparsity_gradient(losses: Losses, density: float, length: float) -> Floats:
    """d/d(log σ) of β·length·(1 − exp(−λσ)): the PlenOctrees prior, integrated along the ray."""
    return losses.sparsity * length * _SPARSITY_LENGTH * density * exp(-_SPARSITY_LENGTH * density)


@kernel_function
def distortion_gradient(
    t: float, weight: float, length: float, all_w: float, all_wt: float, w_behind: float, wt_behind: float
) -> float:
    """d/dw of ΣΣ wᵢwⱼ·|tᵢ − tⱼ| + ⅓·Σ w²·length (mip-NeRF 360), which gathers a ray's weight into one surface."""
    return 2.0 * (t * (all_w - 2.0 * w_behind) - (all_wt - 2.0 * wt_behind)) + (2.0 / 3.0) * weight * length
