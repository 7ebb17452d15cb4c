"""Volume rendering and its gradient (PlenOctrees, B.3), for fields and baked scenes alike.

A segment has optical depth τ = σδ and a colour c whose fourth channel is 1. With the transmittance T in front of it, a
segment's weight is w = T·(1 − e^−τ), and Σ w·c is the ray's premultiplied RGBA. Any channels after the
fourth are composited like the colours.
"""

from collections.abc import Sequence
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import Vec4, broadcast, element, iota, kernel_function, reduce_sum, where

MIN_TRANSMITTANCE = 0.01  # a ray stops once its transmittance falls to this, and counts as opaque


@kernel_function
def with_alpha(colour: Vec4, alpha: SupportsFloat) -> Vec4:
    """Replace the fourth channel of `colour` by `alpha`."""
    return where(iota(colour) == 3, alpha, colour)


@kernel_function
def only_alpha(alpha: SupportsFloat, width: Any) -> Vec4:
    """A vector of this width that has `alpha` in its fourth channel, and 0 in the others."""
    return with_alpha(broadcast(0.0, width), alpha)


@kernel_function
def is_stopped(accumulated: Vec4, min_transmittance: np.float32) -> bool:
    """Whether a ray with this Σ w·c terminates early: its transmittance has fallen to `min_transmittance`."""
    return bool(element(accumulated, 3) >= 1.0 - min_transmittance)


@kernel_function
def final_rgba(accumulated: Vec4, stopped: bool) -> Vec4:
    """The ray's final RGBA from its Σ w·c. A ray that terminated early is rescaled to an alpha of 1."""
    return accumulated / element(accumulated, 3) if stopped else accumulated


def background_channels(colour: Sequence[float]) -> NDArray[np.float32]:
    """A background as `on_background` takes it: red, green, blue and 0, so that alpha is kept."""
    return np.array([*colour, 0], np.float32)


@kernel_function
def on_background(rgba: Vec4, background: Vec4) -> Vec4:
    """Composite premultiplied RGBA over a background, keeping its alpha."""
    return rgba + background * (1.0 - element(rgba, 3))


@kernel_function
def accumulated_gradient(accumulated: Vec4, stopped: bool, background: Vec4, upstream: Vec4) -> Vec4:
    """dLoss/dΣw·c, given dLoss/d`on_background(final_rgba(…))`."""
    gradient = upstream - only_alpha(reduce_sum(upstream * background), accumulated)
    if not stopped:
        return gradient
    inverse = 1.0 / element(accumulated, 3)
    return (gradient - only_alpha(reduce_sum(gradient * accumulated) * inverse, accumulated)) * inverse


@kernel_function
def segment_gradient(
    colour: Vec4, tau: float, weight: float, transmittance_after: float, behind: Vec4, upstream: Vec4
) -> Vec4:
    """dLoss with respect to a segment's three colour logits and its log density.

    These are w·c·(1 − c) and τ·(c·T_after − Σ_behind w·c), against `upstream` from `accumulated_gradient`.
    """
    grad_density = tau * reduce_sum(upstream * (colour * transmittance_after - behind))
    return with_alpha(upstream * weight * colour * (1.0 - colour), grad_density)
