"""Where a MERF scene's contents lie, and the scene without those outside a region."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bakelight.geometry.camera import within_pixels
from bakelight.geometry.contraction import warp
from bakelight.geometry.rays import camera_rays
from bakelight.merf.baking import trimmed
from bakelight.merf.deferred import DIRECTION, layers_of
from bakelight.merf.flags import block_values_in_use, resampled, texels_in_use
from bakelight.merf.lattice import DENSITY, SIDE, Lattice
from bakelight.merf.marching import SPAN
from bakelight.merf.packing.compressing import compress, viewpoints
from bakelight.merf.scene import Merf
from bakelight.merf.survey import Seen
from bakelight.progress import Report
from bakelight.scene.interface import Extent, Region, Scene, Triple

_BOUNDED_REACH = 4  # a scene that ends within this has no sky
_SIGHTS, _NEARER_SHARE = 50_000, 0.8
_CORNERS = np.array(list(np.ndindex(2, 2, 2)))
_BLOCKS_AT_ONCE = 1024
_SPARE_BYTES = 20_000
_VISIBLE_ALPHA, _SOLID_ALPHA = 0.05, 0.95
_FEATURES = slice(3, DIRECTION)  # among the MLP's inputs
_GATE_RAYS, _GATE_STRENGTH, _GATE_ERROR, _GATE_LEVELS = 8192, 30, 1e-6, 0.5 ** np.arange(10)


def extent(scene: Merf) -> Extent:
    """The core and what most of the photos show round it or, of a scene that has no sky, all that it holds."""
    rotation, centre, radius = scene.placement
    points = _uncontracted((np.argwhere(scene.occupied)[:, None] + _CORNERS[[0, -1]]) / len(scene.occupied))
    if not (points.size and np.abs(points).max() < _BOUNDED_REACH):
        points = np.vstack([_nearer_sights(scene), -np.ones(3), np.ones(3)])
    low, high = points.reshape(-1, 3).min(axis=0), points.reshape(-1, 3).max(axis=0)
    region = Region(rotation @ centre + radius * low, rotation @ centre + radius * high, rotation)
    cell, reach = radius * float(SPAN) / scene.resolution, max(float(np.median(np.abs(points).max(axis=-1))), 1)
    return Extent(region, cell, cell * reach**2, scene)


def _nearer_sights(scene: Merf) -> NDArray[np.float64]:
    """Where rays from its cameras end, in the scene's frame, without the furthest."""
    ends = []
    for camera in within_pixels(viewpoints(scene), _SIGHTS):
        (origin, directions), frame = camera_rays(camera), scene.render(camera)
        ends.append(scene.placement.points(origin + (directions * frame.depth[..., None])[frame.alpha > 0.5]))
    points = np.vstack([np.zeros(3), *ends])
    reaches = np.abs(points).max(axis=1)
    return np.asarray(points[reaches <= min(np.quantile(reaches, _NEARER_SHARE), _BOUNDED_REACH)])


def edited(scene: Merf, region: Region | None, background: Triple, report: Report) -> Scene | None:
    """What lies in the region, on this background. None if nothing does."""
    cut = scene if region is None else _cropped(scene, region)
    if cut is scene and background == scene.about.background:
        return scene
    if cut is None or not cut.occupied.any() or not len(_rays_meeting(cut, _VISIBLE_ALPHA)[0]):
        return None
    if scene.compressed and cut is not scene:
        cut = _compressed_like(scene, cut, report)
    return replace(cut, deferred=_gated(cut), about=replace(cut.about, background=background))


def _gated(scene: Merf) -> NDArray[np.float32]:
    """The deferred MLP, made to add nothing to a ray that meets nothing. It would stain the background by up to 20%.

    Such a ray has no features. So the least missed unit of each hidden layer passes on max(0, 1 − Σfeatures/least),
    which turns the output off, with `least` as high as leaves solid things alone.
    """
    origins, directions = _rays_meeting(scene, _SOLID_ALPHA)
    weights = scene.deferred.copy()  # the trial renders with this very memory
    trial, before = replace(Merf.of(scene), deferred=weights), scene.render_rays(origins, directions).rgb
    (first, first_biases), (second, second_biases), (last, _) = layers_of(weights)

    def error() -> float:
        return float(np.square(trial.render_rays(origins, directions).rgb - before).sum()) / max(before.size, 1)

    def silence_least_missed(outgoing: NDArray[np.float32]) -> int:
        errors = []
        for row in outgoing:
            kept, row[:] = row.copy(), 0
            errors.append(error())
            row[:] = kept
        outgoing[unit := int(np.argmin(errors))] = 0
        return unit

    relay, sensor = silence_least_missed(last), silence_least_missed(second)
    first[:, sensor], first_biases[sensor], second[:, relay], second_biases[relay] = 0, 0, 0, 0
    allowed = error() + _GATE_ERROR
    first_biases[sensor], second[sensor, relay], last[relay] = 1, 1, -_GATE_STRENGTH
    for least in _GATE_LEVELS:
        first[_FEATURES, sensor] = -1 / least
        if error() <= allowed:
            break
    return weights


def _rays_meeting(scene: Merf, alpha: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Origins and directions of some rays from its cameras that are at least this opaque."""
    cells, random = np.argwhere(scene.occupied), np.random.default_rng(0)
    aims = _in_world(scene, (random.choice(cells, _SIGHTS) + random.random((_SIGHTS, 3))) / len(scene.occupied))
    origins = random.choice([camera.position for camera in viewpoints(scene)], _SIGHTS)
    directions = aims - origins
    met = np.flatnonzero(scene.render_rays(origins, directions).alpha > alpha)[:_GATE_RAYS]
    return origins[met], directions[met]


def _cropped(scene: Merf, region: Region) -> Merf | None:
    """Occupancy cells are eight texels wide. Where there is a grid, its density makes the cut through them."""
    cells, side = np.argwhere(scene.occupied), len(scene.occupied)
    along = np.array([_in_world(scene, (cells + corner) / side) @ region.axes.T for corner in _CORNERS])
    low, high = along.min(axis=0), along.max(axis=0)
    if ((low >= region.low) & (high <= region.high)).all():
        return scene
    touching = ((high > region.low) & (low < region.high)).all(axis=1)
    kept = touching if len(scene.lattice.table) else region.holds(_in_world(scene, (cells + 0.5) / side))
    occupied = np.zeros_like(scene.occupied)
    occupied[tuple(cells[kept].T)] = True
    if not occupied.any():
        return None
    cut = trimmed(scene, Seen(occupied, _blocks_read(occupied, scene.lattice)))
    within, corners = np.array(list(np.ndindex(SIDE, SIDE, SIDE))), cut.lattice.corners()
    densities = cut.lattice.blocks.reshape(len(corners), len(within), cut.lattice.blocks.shape[-1])[..., DENSITY]
    for start in range(0, len(corners), _BLOCKS_AT_ONCE):
        part = slice(start, start + _BLOCKS_AT_ONCE)
        points = (corners[part, None] + within + 0.5) / cut.lattice.grid_resolution
        densities[part] *= region.holds(_in_world(scene, points))
    return cut


def _blocks_read(occupied: NDArray[np.bool_], lattice: Lattice) -> NDArray[np.bool_]:
    """Values sit at cell centres, so a point just inside a block may read the one below it."""
    if not len(lattice.table):
        return lattice.present
    read = occupied.copy()
    for axis in range(3):
        along = np.moveaxis(read, axis, 0)
        along[:-1] |= along[1:]
    return resampled(read, len(lattice.table))


def _compressed_like(whole: Merf, cut: Merf, report: Report) -> Merf:
    """Values are predicted from their neighbours, so they must be coded anew. What a user keeps is the part that
    cost the most, and it is being rounded a second time, so it gets far more than its share of the bytes.
    """
    streams = sum(array.nbytes for name, array in whole.contents()[1].items() if name.endswith("stream"))
    size, share = len(whole.to_bytes()), _values_in_use(cut) / _values_in_use(whole)
    return compress(cut, max(round(size - streams * (1 - share**0.5)), _SPARE_BYTES), None, report)


def _values_in_use(scene: Merf) -> int:
    texels = texels_in_use(scene.occupied, scene.lattice.plane_resolution)
    return int(np.count_nonzero(texels) + np.count_nonzero(block_values_in_use(scene.occupied, scene.lattice)))


def _uncontracted(points: NDArray[np.float64]) -> NDArray[np.float32]:
    """From the unit cube to the scene's frame."""
    return warp((SPAN * points - SPAN / 2).astype(np.float32), np.ones(3, np.float32)).uncontracted


def _in_world(scene: Merf, points: NDArray[np.float64]) -> NDArray[np.float64]:
    rotation, centre, radius = scene.placement
    return np.asarray(centre + _uncontracted(points) @ (radius * rotation))
