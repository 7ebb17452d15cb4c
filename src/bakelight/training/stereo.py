"""A sparse cloud of points on what the photos show, by matching small patches along their rays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bakelight.compute import (
    Buffer,
    Channels,
    Mask,
    any_of,
    counting,
    gather,
    kernel,
    kernel_function,
    map_on_threads,
    mix,
    sqrt,
    to_int,
    total,
)
from bakelight.geometry.camera import Camera, some_of, spread_of
from bakelight.geometry.rays import HEIGHT, WIDTH, Box, camera_table, pixel_ray, project
from bakelight.training.pixels import Pixels

_MOST_VIEWS, _PATCHES, _PICTURE_SIDE = 48, 4096, 200
_NEIGHBOUR_RANKS = (0, 1, 2, 4, 7, 12)  # near ones match surely, and far ones place exactly
_DEPTHS = np.geomspace(0.03, 100, 256, dtype=np.float32)  # in spreads of the cameras
_LEAST_CONTRAST = np.float32(2)  # of a patch's bytes
_LEAST_AGREEMENT = 1.6  # in perfect matches


class Cloud(NamedTuple):
    points: NDArray[np.float64]  # (n, 3), in the world
    views: NDArray[np.intp]  # the training view that each was found from
    distances: NDArray[np.float64]  # from that view's camera


class _Pictures(NamedTuple):
    cameras: NDArray[np.float32]
    grey: NDArray[np.uint8]
    starts: NDArray[np.int32]
    neighbours: NDArray[np.int32]  # a row for each picture that patches are taken from, which starts with itself


def find_points(pixels: Pixels) -> Cloud:
    """There are none where nothing has texture, or where the camera did not move."""
    cameras, random = pixels.training_cameras, np.random.default_rng(0)
    views, spread = np.array(some_of(len(cameras), _MOST_VIEWS)), spread_of(cameras)
    groups = np.array([[view, *_neighbours(cameras, view)] for view in views])
    needed, places = np.unique(groups, return_inverse=True)
    small, greys = zip(*map_on_threads(lambda view: _shrunk(pixels, view), needed), strict=True)
    box = Box(np.full(3, 1 / spread), -cameras[0].position / spread)
    starts = np.cumsum([0, *(grey.size for grey in greys)], dtype=np.int32)
    neighbours = np.array(places.reshape(groups.shape), np.int32)
    pictures = _Pictures(camera_table(small, box), np.concatenate(greys, axis=None), starts, neighbours)
    group = np.arange(_PATCHES) % len(views)
    sizes = pictures.cameras[neighbours[group, 0], WIDTH : HEIGHT + 1]
    patches = np.column_stack([group, random.random((_PATCHES, 2)) * np.maximum(sizes - 4, 0)]).astype(np.int32)
    found = np.zeros((_PATCHES, 4), np.float32)
    _sweep(_PATCHES, pictures, patches, _DEPTHS, found)
    sure = found[:, 3] > min(_LEAST_AGREEMENT, 0.8 * (len(cameras) - 1))
    points, seen_from = box.to_world(found[sure, :3]), views[group[sure]]
    positions = np.array([camera.position for camera in cameras])
    return Cloud(points, seen_from, np.linalg.norm(points - positions[seen_from], axis=1))


def _neighbours(cameras: list[Camera], view: int) -> list[int]:
    """Cameras that are near this one and face its way. With too few, the rest is the view itself, which is skipped."""
    own = cameras[view]
    gaps = np.linalg.norm([camera.position - own.position for camera in cameras], axis=1) / spread_of(cameras)
    unlike = gaps + 2 * (1 - np.array([camera.forward for camera in cameras]) @ own.forward)
    ranked = [other for other in np.argsort(unlike).tolist() if gaps[other] > 0.01]
    ranks = _NEIGHBOUR_RANKS if len(ranked) > _NEIGHBOUR_RANKS[-1] else range(len(_NEIGHBOUR_RANKS))
    return [ranked[rank] if rank < len(ranked) else view for rank in ranks]


def _shrunk(pixels: Pixels, view: int) -> tuple[Camera, NDArray[np.uint8]]:
    camera = pixels.cameras[view]
    zoom = min(1, _PICTURE_SIDE / max(camera.width, camera.height))
    size = max(round(camera.width * zoom), 4), max(round(camera.height * zoom), 4)
    grey = Image.fromarray(pixels.picture(view)).convert("L").resize(size, Image.Resampling.BOX)
    return camera.resized(*size), np.asarray(grey)


@kernel_function
def _centred(values: Channels) -> tuple[Channels, float]:
    """A patch less its mean, and its norm."""
    centred = values - total(values) * (1.0 / 16.0)
    return centred, sqrt(total(centred * centred))


@kernel_function
def _between_pixels(pictures: _Pictures, picture: int, x: Channels, y: Channels, inside: Mask) -> Channels:
    column, row, width = to_int(x), to_int(y), to_int(pictures.cameras[picture, WIDTH])
    at, grey = pictures.starts[picture] + row * width + column, pictures.grey
    top = mix(gather(grey, at, inside), gather(grey, at + 1, inside), x - column)
    return mix(top, mix(gather(grey, at + width, inside), gather(grey, at + width + 1, inside), x - column), y - row)


@kernel(share=16)
def _sweep(patch: int, pictures: _Pictures, patches: Buffer, depths: Buffer, found: Buffer) -> None:
    """The point at which a 4×4 patch best matches the neighbouring pictures, and the sum of correlation⁸ there."""
    group, index = pictures.neighbours[patches[patch, 0]], counting(16)
    column, row, own = patches[patch, 1] + (index & 3), patches[patch, 2] + (index >> 2), pictures.cameras[group[0]]
    at = pictures.starts[group[0]] + row * to_int(own[WIDTH]) + column
    wanted, size = _centred(gather(pictures.grey, at, index >= 0) * 1.0)
    if size < 4.0 * _LEAST_CONTRAST:
        return
    origin, direction = pixel_ray(own, column, row)
    for depth in depths:
        points, agreement = origin + direction * depth, 0.0
        for other in group[1:]:
            camera = pictures.cameras[other]
            x, y, _, in_front = project(camera, points, 0.0)
            inside = in_front & (x > 0.5) & (y > 0.5) & (x < camera[WIDTH] - 0.6) & (y < camera[HEIGHT] - 0.6)
            if other != group[0] and not any_of(~inside):
                seen, seen_size = _centred(_between_pixels(pictures, other, x - 0.5, y - 0.5, inside))
                likeness = max(total(wanted * seen), 0.0) / (size * max(seen_size, 0.5 * size))
                likeness *= likeness
                likeness *= likeness
                agreement += likeness * likeness
        if agreement > found[patch, 3]:
            found[patch, 0], found[patch, 1] = total(points.x) / 16.0, total(points.y) / 16.0
            found[patch, 2], found[patch, 3] = total(points.z) / 16.0, agreement
