"""Cameras. A pose is a 4×4 camera-to-world matrix in OpenCV axes: x right, y down, z forward."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bakelight.errors import BakelightError

_MAX_SIDE = 1 << 15  # kernels number pixels with 32 bits
_USUAL_TERMS = 6
_FRUSTUM = np.array([[0, 0, 0], [-1, -1, 1], [1, -1, 1], [1, 1, 1], [-1, 1, 1]])
_WIDEST_DRAWN = 1.2  # the tangent of half a frustum's angle
_ONE_WAY = 0.75  # the length of the mean of their forward vectors
PROJECTIONS = ("perspective", "fisheye", "equirectangular")
# The radius grows by (1 + k1·r² + k2·r⁴ + …)/(1 + d1·r² + …). p is tangential, and sx and sy are a thin prism's, in
# r² and r⁴. If `chained` is 1, those act on the result of the radial part, and not beside it.
DISTORTION = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6", "d1", "d2", "d3", "sx1", "sy1", "sx2", "sy2", "chained")
OPENGL_AXES = np.diag([1.0, -1.0, -1.0, 1.0])  # right-multiply a pose to go from or to x right, y up, z back


def distortion_of(terms: Mapping[str, float]) -> tuple[float, ...]:
    """`Camera.distortion` from those of `DISTORTION` that a lens has."""
    values = [float(terms.get(name, 0)) for name in DISTORTION]
    return tuple(values if any(values[_USUAL_TERMS:]) else values[:_USUAL_TERMS])


def unit(vectors: ArrayLike) -> NDArray[np.float64]:
    array = np.asarray(vectors, np.float64)
    return np.asarray(array / np.maximum(np.linalg.norm(array, axis=-1, keepdims=True), 1e-300))


@dataclass(frozen=True, eq=False)
class Camera:
    """Pixel (column, row) sees the point (x, y) that `distortion` bends to ((column + ½ − cx)/fx, …).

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
    distortion: tuple[float, ...] = ()  # the first of `DISTORTION`; the rest are 0
    projection: str = "perspective"

    def __post_init__(self) -> None:
        pose = np.array(self.pose, np.float64)
        if pose.shape not in ((3, 4), (4, 4)):
            raise BakelightError(f"the pose has shape {pose.shape}, not 4×4")
        if not (np.abs(pose) < 1e30).all():
            raise BakelightError("the pose has a NaN or a number that is not finite")
        rotation = pose[:3, :3] / max(float(np.linalg.norm(pose[:3, 0])), 1e-30)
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
        """All directions, with the forward one in the middle."""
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
        """For drawing it: its eye, and its picture's corners clockwise from the top left, in the world."""
        reach = np.minimum([self.width / self.fx / 2, self.height / self.fy / 2, 1], _WIDEST_DRAWN)
        return np.asarray(self.position + length * (_FRUSTUM * reach) @ self.pose[:3, :3].T)

    def resized(self, width: int, height: int) -> "Camera":
        """The same view on another grid of pixels."""
        x, y = width / self.width, height / self.height
        return replace(self, width=width, height=height, fx=self.fx * x, fy=self.fy * y, cx=self.cx * x, cy=self.cy * y)

    def scaled(self, zoom: float) -> "Camera":
        """`resized` by a factor, rounding up."""
        return self.resized(math.ceil(self.width * zoom), math.ceil(self.height * zoom))

    def shrunk(self, factor: int) -> "Camera":
        return self.resized(max(1, round(self.width / factor)), max(1, round(self.height / factor)))

    def within_side(self, most: int) -> "Camera":
        """`shrunk` to about this many pixels along its longer side."""
        return self.shrunk(max(round(max(self.width, self.height) / most), 1))


def point_looked_at(cameras: Sequence[Camera]) -> NDArray[np.float64]:
    """The point nearest to all the optical axes, in least squares."""
    positions, forwards = np.array([c.position for c in cameras]), np.array([c.forward for c in cameras])
    across = np.eye(3) - forwards[:, :, None] * forwards[:, None, :]
    middle = positions.mean(axis=0)
    shift = np.linalg.lstsq(across.sum(axis=0), np.einsum("nij,nj->i", across, positions - middle), rcond=1e-4)[0]
    return np.asarray(middle + shift)


def up_direction(cameras: Sequence[Camera]) -> NDArray[np.float64]:
    """The direction most nearly square to every camera's horizon, since people hold cameras level.

    The mean of the cameras' own up vectors leans wherever they mostly look down from one side, so it only
    settles the sign, and the cases in which all horizons are parallel.
    """
    rights = np.array([camera.pose[:3, 0] for camera in cameras])
    mean_up = -np.mean([camera.pose[:3, 1] for camera in cameras], axis=0)
    up = np.linalg.solve(rights.T @ rights / len(cameras) + 1e-3 * np.eye(3), mean_up)
    return unit(up if np.linalg.norm(up) > 1e-6 else -cameras[0].pose[:3, 1])


def spread_of(cameras: Sequence[Camera]) -> float:
    """The root mean square distance of the cameras from their middle, or 1 if they are all in one place."""
    positions = np.array([camera.position for camera in cameras])
    spread = float(np.sqrt(positions.var(axis=0).sum()))
    return spread if spread > 1e-9 * np.abs(positions).max() else 1.0


def face_one_way(cameras: Sequence[Camera]) -> bool:
    return bool(np.linalg.norm(np.mean([camera.forward for camera in cameras], axis=0)) >= _ONE_WAY)


def nearest_views(cameras: Sequence[Camera], count: int) -> NDArray[np.intp]:
    """For each camera, up to `count` others that are near it and face its way."""
    from scipy.spatial import KDTree  # slow to import, and viewing does not need it

    spread = spread_of(cameras)
    places = [[*camera.position / spread, *camera.forward] for camera in cameras]
    return np.asarray(KDTree(places).query(places, range(2, min(count + 1, len(cameras)) + 1))[1])


def within_pixels(cameras: Sequence[Camera], most: float) -> list[Camera]:
    """The same views, all shrunk alike if they have more than about this many pixels together."""
    zoom = min(1, math.sqrt(most / sum(camera.width * camera.height for camera in cameras)))
    return [camera.scaled(zoom) for camera in cameras]


def some_of(count: int, most: int) -> list[int]:
    """The indices of at most this many views, always the same. A stride would pick one camera of an interleaved rig."""
    return sorted(np.random.default_rng(0).permutation(count)[:most].tolist())
