"""A scene's surface, from its own pictures: render depth, fuse it where it ends, and march cubes through that."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_dilation
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from skimage.measure import marching_cubes

from bakelight.errors import BakelightError, SettingError
from bakelight.events import Progress, Report
from bakelight.export.mesh.tsdf import DepthScan, fused_colours, fused_distances
from bakelight.geometry.camera import Camera, within_pixels
from bakelight.scene.metadata import Triple
from bakelight.scene.scene import Extent, Scene
from bakelight.scene.viewpoints import cameras_above, viewpoints

_DEFAULT_RESOLUTION, _RESOLUTIONS = 512, range(16, 1025)
_MAX_VIEWS, _MAX_PIXELS, _PROBE_SIDE = 96, 24e6, 32
_PIXELS_PER_VOXEL = 1.2
_TRUNCATION = 5  # cells
_BRICK, _MARGIN = 4, 4  # voxels
_MIN_WEIGHT, _MIN_WEIGHT_PER_VIEW = 0.4, 0.02  # of the fused scans, for a voxel to count as known
_SPECK_TRIANGLES, _SPECK_FRACTION = 200, 0.001  # a piece with fewer triangles than either of these is noise

Points = NDArray[np.float32]
Faces = NDArray[np.int32]


class Grid(NamedTuple):
    """The fusion grid. Voxel (i, j, k) has its centre at `(low + voxel·(i, j, k))·axes` in the world."""

    low: NDArray[np.float64]
    axes: NDArray[np.float64]
    voxel: float
    bricks: tuple[int, ...]

    @classmethod
    def over(cls, extent: Extent, resolution: int) -> "Grid":
        """A grid over a scene's extent, with at most `resolution` voxels a side and no finer than the scene."""
        low, high, axes = extent.region
        voxel = max(extent.cell, float((high - low).max()) / resolution)
        bricks = np.ceil(((high - low) / voxel + 2 * _MARGIN) / _BRICK).astype(int)
        return cls(low - _MARGIN * voxel, axes, voxel, tuple(bricks.tolist()))

    def camera(self, camera: Camera) -> Camera:
        """A world camera in voxel coordinates."""
        position = (self.axes @ camera.position - self.low) / self.voxel
        return replace(camera, pose=np.column_stack([self.axes @ camera.pose[:3, :3], position]))

    def to_world(self, points: Points) -> NDArray[np.float64]:
        return np.asarray((self.low + self.voxel * points.astype(np.float64)) @ self.axes)


class Surface(NamedTuple):
    """A triangle mesh, with the scans that can colour it."""

    vertices: Points  # in voxels
    faces: Faces  # anticlockwise from outside
    grid: Grid
    scans: list[DepthScan]
    up: Triple  # in the world

    def colours(self) -> NDArray[np.float32]:
        return fused_colours(self.vertices, self.scans)


def surface_of(scene: Scene, extent: Extent, resolution: int | None, report: Report) -> Surface:
    """Extract a scene's surface within `extent`, at up to `resolution` voxels a side."""
    if resolution is not None and resolution not in _RESOLUTIONS:
        raise SettingError(f"a surface cannot have a resolution of {resolution}.", "Use 16 to 1024.")
    grid = Grid.over(extent, resolution or _DEFAULT_RESOLUTION)
    cameras = [
        _matched_to_voxels(scene, camera, extent, grid.voxel)
        for camera in viewpoints(scene.about, _MAX_VIEWS, cameras_above)
    ]
    truncation = _TRUNCATION * max(extent.typical_cell / grid.voxel, 1)
    scans, near_surface = [], np.zeros(grid.bricks, np.bool_)
    for index, camera in enumerate(within_pixels(cameras, _MAX_PIXELS)):
        report(Progress("scan", index / len(cameras)))
        frame, in_voxels = scene.render(camera), grid.camera(camera)
        depth = (frame if extent.hardened is scene else extent.hardened.render(camera)).depth
        scans.append(DepthScan.of(in_voxels, frame, depth / np.float32(grid.voxel), truncation))
        bricks = np.floor(scans[-1].points(in_voxels) / _BRICK).astype(np.intp)
        near_surface[tuple(bricks[((bricks >= 0) & (bricks < grid.bricks)).all(axis=1)].T)] = True

    def counted() -> Iterator[DepthScan]:
        for index, scan in enumerate(scans):
            report(Progress("fuse", index / len(scans)))
            yield scan

    voxels = np.argwhere(binary_dilation(near_surface)).astype(np.int16)[:, None] * _BRICK
    voxels = (voxels + np.array(list(np.ndindex(_BRICK, _BRICK, _BRICK)), np.int16)).reshape(-1, 3)
    distances, weights = fused_distances(voxels.astype(np.float32), counted())
    known = weights > max(_MIN_WEIGHT, _MIN_WEIGHT_PER_VIEW * len(scans))
    return Surface(*_without_specks(*_zero_level(voxels[known], distances[known])), grid, scans, scene.about.view.up)


def _matched_to_voxels(scene: Scene, camera: Camera, extent: Extent, voxel: float) -> Camera:
    """The same view, with pixels somewhat smaller than a voxel where they meet the scene."""
    probe = scene.render(camera.within_side(_PROBE_SIDE))
    furthest = math.dist(camera.position, extent.region.centre) + extent.region.radius
    depths = probe.depth[(probe.alpha > 0.5) & (probe.depth < furthest)]
    zoom = _PIXELS_PER_VOXEL * float(np.median(depths) if depths.size else furthest / 2) / voxel / camera.fx
    side = max(camera.width, camera.height)
    return camera.scaled(float(np.clip(zoom * side, _PROBE_SIDE, 4096)) / side)


def _zero_level(voxels: NDArray[np.int16], distances: NDArray[np.float32]) -> tuple[Points, Faces]:
    """March cubes, but only through those whose eight corners are all known, so that nothing unseen is made up."""
    if not ((distances < 0).any() and (distances > 0).any()):
        raise BakelightError("has no surface that its views agree on")
    low = voxels.min(axis=0)
    shape, indices = np.maximum(voxels.max(axis=0) - low + 1, 2), tuple((voxels - low).T)
    volume, known = np.zeros(shape, np.float32), np.zeros(shape, np.bool_)
    volume[indices], known[indices] = distances, True
    for axis in range(3):  # scikit-image looks a cube up by its highest corner
        along = np.moveaxis(known, axis, 0)
        along[1:] &= along[:-1]
    try:
        vertices, faces, _, _ = marching_cubes(volume, 0, mask=known)
    except RuntimeError as error:
        raise BakelightError("has no surface that its views agree on") from error
    return vertices + low, faces


def _without_specks(vertices: Points, faces: Faces) -> tuple[Points, Faces]:
    """Drop the small connected pieces of a mesh."""
    edges = faces[:, :2].ravel(), faces[:, 1:].ravel()
    links = coo_array((np.ones(len(edges[0]), np.bool_), edges), shape=(len(vertices),) * 2)
    count, pieces = connected_components(links, directed=False)
    sizes = np.bincount(pieces[faces[:, 0]], minlength=count)
    kept = sizes[pieces] >= min(max(_SPECK_TRIANGLES, _SPECK_FRACTION * len(faces)), sizes.max())
    return vertices[kept], (kept.cumsum(dtype=np.int32) - 1)[faces[kept[faces[:, 0]]]]
