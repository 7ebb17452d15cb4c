"""Cameras. A pose is a 4×4 camera-to-world matrix in OpenCV axes: x right, y down, z forward."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bakelight.errors import BakelightError

_MAX_SIDE = 1 << 15  # kernels number pixels with 32 bits
_COMMON_TERMS = 6  # most lenses have only the first six of `DISTORTION`
_FRUSTUM = np.array([[0, 0, 0], [-1, -1, 1], [1, -1, 1], [1, 1, 1], [-1, 1, 1]])
_MAX_DRAWN_TANGENT = 1.2  # of half a drawn frustum's angle
_MIN_ALIGNMENT = 0.75  # the length of the mean forward vector of cameras that face one way
PROJECTIONS = ("perspective", "fisheye", "equirectangular")
# The radius grows by (1 + k1·r² + k2·r⁴ + …)/(1 + d1·r² + …). p is tangential, and sx and sy are a thin prism's, in
# r² and r⁴. If `chained` is 1, those act on the result of the radial part, and not beside it.
DISTORTION = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6", "d1", "d2", "d3", "sx1", "sy1", "sx2", "sy2", "chained")
OPENGL_AXES = np.diag([1.0, -1.0, -1.0, 1.0])  # right-multiply a pose to go from or to x right, y up, z back


def distortion_of(terms: Mapping[str, float]) -> tuple[float, ...]:
    """Convert coefficients, keyed by their names in `DISTORTION`, to a `Camera.distortion` tuple."""
    values = [float(terms.get(name, 0)) for name in DISTORTION]
    return tuple(values if any(values[_COMMON_TERMS:]) else values[:_COMMON_TERMS])


def unit(vectors: ArrayLike) -> NDArray[np.float64]:
    """Normalise vectors along the last axis. A zero vector stays zero."""
    array = np.asarray(vectors, np.float64)
    return np.asarray(array / np.maximum(np.linalg.norm(array, axis=-1, keepdims=True), 1e-300))


@dataclass(frozen=True, eq=False)
class Camera:
    """A camera's image size, intrinsics in pixels, pose and lens.

    Pixel (column, row) sees the point (x, y) that `distortion` maps to ((column + ½ − cx)/fx, …).
    In perspective that is the direction (x, y, 1). For a fisheye, the point's radius is the angle from the axis.
    In an equirectangular picture, x and y are the angles to the right and downwards.
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    pose: NDArray[np.float64]
    distortion: tuple[float, ...] = ()  # the leading terms of `DISTORTION`; the rest are 0
    projection: str = "perspective"

    def __post_init__(self) -> None:
        pose = np.array(self.pose, np.float64)
        if pose.shape not in ((3, 4), (4, 4)):
            raise BakelightError(f"the pose has shape {pose.shape}, not 4×4")
        if not (np.abs(pose) < 1e30).all():
            raise BakelightError("the pose has a NaN or a number that is not finite")
        scale = max(float(np.linalg.norm(pose[:3, 0])), 1e-30)
        rotation = pose[:3, :3] / (1 if abs(scale - 1) < 1e-14 else scale)  # so that a stored camera reads back exactly
        if not np.abs(rotation.T @ rotation - np.eye(3)).max() <= 0.02:
            raise BakelightError("the pose is not a rotation and a position")
        if np.linalg.det(rotation) < 0:
            raise BakelightError("the pose is a mirror image, with one axis flipped")
        if not (1e-6 < self.fx < 1e12 and 1e-6 < self.fy < 1e12 and abs(self.cx) + abs(self.cy) < 1e12):
            raise BakelightError("the focal length must be positive, and the principal point finite")
        if not all(isinstance(side, int | np.integer) and 0 < side <= _MAX_SIDE for side in (self.width, self.height)):
            raise BakelightError(f"a picture is 1 to {_MAX_SIDE:,} whole pixels a side, not {self.width}×{self.height}")
        distortion = tuple(map(float, self.distortion))
        if len(distortion) > len(DISTORTION) or not all(abs(term) < 1e6 for term in distortion):
            raise BakelightError(f"the lens distortion must be at most {len(DISTORTION)} finite values")
        if self.projection not in PROJECTIONS:
            raise BakelightError(f"the projection must be one of {', '.join(PROJECTIONS)}, not {self.projection}")
        object.__setattr__(self, "distortion", distortion if any(distortion) else ())
        rigid = np.eye(4)
        rigid[:3, :3], rigid[:3, 3] = rotation, pose[:3, 3]
        object.__setattr__(self, "pose", rigid)

    @classmethod
    def looking_at(
        cls, position: ArrayLike, target: ArrayLike, up: ArrayLike, fov_y: float, width: int, height: int
    ) -> "Camera":
        """A camera at `position` with `target` in the middle of its picture. `fov_y` is in degrees."""
        forward = unit(np.subtract(target, position))
        right = unit(np.cross(forward, np.asarray(up)))
        if not (right.any() and 0 < fov_y < 180):
            raise BakelightError("a camera needs a target away from it, another direction for up, and 0° < fov < 180°")
        focal = height / 2 / math.tan(math.radians(fov_y) / 2)
        pose = np.column_stack([right, np.cross(forward, right), forward, np.asarray(position)])
        return cls(width, height, focal, focal, width / 2, height / 2, pose)

    @classmethod
    def panorama(cls, width: int, height: int, pose: NDArray[np.float64]) -> "Camera":
        """An equirectangular camera that sees all directions, with its forward axis in the middle."""
        return cls(
            width, height, width / math.tau, height / math.pi, width / 2, height / 2, pose, (), "equirectangular"
        )

    @property
    def position(self) -> NDArray[np.float64]:
        return self.pose[:3, 3]

    @property
    def forward(self) -> NDArray[np.float64]:
        return self.pose[:3, 2]

    def frustum(self, length: float) -> NDArray[np.float64]:
        """World points (5, 3) for drawing the camera: its position, then its corners clockwise from the top left."""
        half_size = np.minimum([self.width / self.fx / 2, self.height / self.fy / 2, 1], _MAX_DRAWN_TANGENT)
        return np.asarray(self.position + length * (_FRUSTUM * half_size) @ self.pose[:3, :3].T)

    def resized(self, width: int, height: int) -> "Camera":
        """The same view at another resolution."""
        x, y = width / self.width, height / self.height
        return replace(self, width=width, height=height, fx=self.fx * x, fy=self.fy * y, cx=self.cx * x, cy=self.cy * y)

    def scaled(self, zoom: float) -> "Camera":
        """The same view with its resolution multiplied by `zoom`, rounding up."""
        return self.resized(math.ceil(self.width * zoom), math.ceil(self.height * zoom))

    def shrunk(self, factor: int) -> "Camera":
        """The same view with its resolution divided by `factor`."""
        return self.resized(max(1, round(self.width / factor)), max(1, round(self.height / factor)))

    def within_side(self, max_side: int) -> "Camera":
        """The same view, shrunk by a whole factor to about `max_side` pixels along its longer side."""
        return self.shrunk(max(round(max(self.width, self.height) / max_side), 1))


def point_looked_at(cameras: Sequence[Camera]) -> NDArray[np.float64]:
    """The point nearest to all the optical axes, in least squares."""
    positions, forwards = np.array([c.position for c in cameras]), np.array([c.forward for c in cameras])
    projectors = np.eye(3) - forwards[:, :, None] * forwards[:, None, :]
    centroid = positions.mean(axis=0)
    shift = np.linalg.lstsq(
        projectors.sum(axis=0), np.einsum("nij,nj->i", projectors, positions - centroid), rcond=1e-4
    )[0]
    return np.asarray(centroid + shift)


def up_direction(cameras: Sequence[Camera]) -> NDArray[np.float64]:
    """Estimate the world's up as the direction most perpendicular to the cameras' x axes: people hold them level.

    The mean of the cameras' own up vectors leans wherever they mostly look down from one side, so it only
    settles the sign, and the cases in which all horizons are parallel.
    """
    rights = np.array([camera.pose[:3, 0] for camera in cameras])
    mean_up = -np.mean([camera.pose[:3, 1] for camera in cameras], axis=0)
    up = np.linalg.solve(rights.T @ rights / len(cameras) + 1e-3 * np.eye(3), mean_up)
    return unit(up if np.linalg.norm(up) > 1e-6 else -cameras[0].pose[:3, 1])


def spread_of(cameras: Sequence[Camera]) -> float:
    """The root mean square distance of the cameras from their centroid, or 1 if they all share one position."""
    positions = np.array([camera.position for camera in cameras])
    spread = float(np.sqrt(positions.var(axis=0).sum()))
    return spread if spread > 1e-9 * np.abs(positions).max() else 1.0


def face_one_way(cameras: Sequence[Camera]) -> bool:
    """Whether the cameras look in roughly one direction, as in a forward-facing capture."""
    return bool(np.linalg.norm(np.mean([camera.forward for camera in cameras], axis=0)) >= _MIN_ALIGNMENT)


def nearest_views(cameras: Sequence[Camera], count: int) -> NDArray[np.intp]:
    """For each camera, the indices of up to `count` others that are nearest in position and direction."""
    from scipy.spatial import KDTree  # slow to import, and viewing does not need it

    spread = spread_of(cameras)
    keys = [[*camera.position / spread, *camera.forward] for camera in cameras]
    return np.asarray(KDTree(keys).query(keys, range(2, min(count + 1, len(cameras)) + 1))[1])


def within_pixels(cameras: Sequence[Camera], max_pixels: float) -> list[Camera]:
    """The same views, scaled down alike so that together they have at most about `max_pixels` pixels."""
    zoom = min(1, math.sqrt(max_pixels / sum(camera.width * camera.height for camera in cameras)))
    return [camera.scaled(zoom) for camera in cameras]


def sample_indices(count: int, max_count: int) -> list[int]:
    """Choose up to `max_count` of `count` indices, sorted, at random with a fixed seed.

    A regular stride would pick only one camera of an interleaved rig.
    """
    return sorted(np.random.default_rng(0).permutation(count)[:max_count].tolist())
