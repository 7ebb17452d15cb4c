"""The gradient of a ray's expected depth d = Σ w·t / Σ w, where t is a sample's distance and w its weight."""

from bakelight.compute import Floats, kernel_function, maximum, where


@kernel_function
def per_alpha(value: Floats, alpha: Floats) -> Floats:
    """Divide `value` by the ray's alpha Σ w. A ray that hit nothing gives 0."""
    return where(alpha > 0.0, value / maximum(alpha, 1e-20), 0.0)


@kernel_function
def depth_gradient(offset: float, tau: float, transmittance_after: float, offset_behind: float) -> float:
    """Σ w times the derivative of d by a segment's log density.

    `offset` is its t − d, and `offset_behind` is Σ w·(t − d) over the segments behind it.
    """
    return tau * (offset * transmittance_after - offset_behind)
