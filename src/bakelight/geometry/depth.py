"""The gradient of a ray's expected depth d = Σ w·t / Σ w, where t is a sample's distance and w its weight."""

from bakelight.compute import Buffer, Floats, Vec3, kernel_function, maximum, where
from bakelight.geometry.ndc import _NEAR, _warped


@kernel_function
def per_alpha(value: Floats, alpha: Floats) -> Floats:
    """`value` / Σ w, or 0 for a ray that met nothing."""
    return where(alpha > 0.0, value / maximum(alpha, 1e-20), 0.0)


@kernel_function
def depth_gradient(offset: float, tau: float, transmittance_after: float, offset_behind: float) -> float:
    """Σ w times the derivative of d by a segment's log density.

    `offset` is its t − d, and `offset_behind` is Σ w·(t − d) over the segments behind it.
    """
    return tau * (offset * transmittance_after - offset_behind)


@kernel_function
def world_distance_slope(table: Buffer, origin: Vec3, direction: Vec3, length: Floats) -> Floats:
    """The derivative of `ndc.world_distance` by `length`. It is 0 where that is clamped, close to infinity."""
    start, way, _, forwards = _warped(table, origin, direction)
    gap = maximum(1.0 - start.z - way.z * length, 1e-4)
    return where(gap > 1e-4, table[_NEAR] * 2.0 * way.z / (gap * gap * maximum(forwards, 1e-6)), 0.0)
