"""The visual hull: where an object can be before training, in view of the cameras and inside its masks."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import (
    Buffer,
    Tile,
    any_of,
    broadcast,
    gather,
    masked_load,
    masked_store,
    tile_kernel,
    to_float,
    to_int,
)
from bakelight.errors import CaptureError
from bakelight.geometry.camera import point_looked_at, sample_indices
from bakelight.geometry.rays import HEIGHT, WIDTH, Box, camera_table, project, touches_picture
from bakelight.geometry.skipping import bounds_of, unravelled
from bakelight.training.data.images import BLOCK, TrainingImages
from bakelight.training.init.pose_check import poses_are_sound

_SEARCH_LEVEL = 7
_FIRST_LEVEL = 4
_MIN_VIEW_FRACTION = 0.4  # of the views, which must have a cell in frame
_MAX_VIEWS = 128
_VIEWS_TO_OVERRULE = 16  # with fewer, each view carves much that no other does
_MARGIN = 1.1  # on a box that the data set gives
_MIN_POINTS, _POINTS_MARGIN = 100, 1.4  # plain parts of an object have none
_GENEROUS = 0.9  # of the distance to the cameras


class _Masks(NamedTuple):
    cameras: NDArray[np.float32]
    sums: NDArray[np.int32]  # for each view, the summed-area table of its filled blocks
    starts: NDArray[np.int32]
    min_views: int
    max_vetoes: int


def find_cube(images: TrainingImages) -> Box:
    """A cube that holds the object, within the data set's bounds if it has any."""
    centre, half = _guess(images) if images.bounds is None else _around(images.bounds, _MARGIN)
    guess = Box.cube_around(centre - half, centre + half)
    hull = carve(images, guess, _SEARCH_LEVEL, strict=True)  # one low view may be all that bounds the underside
    return Box.cube_around(*guess.to_world(bounds_of(hull).reshape(2, 3)))


def _around(corners: NDArray[np.float64], margin: float) -> tuple[NDArray[np.float64], float]:
    return corners.mean(axis=0), float((corners[1] - corners[0]).max() / 2 * margin)


def _guess(images: TrainingImages) -> tuple[NDArray[np.float64], float]:
    """Guess the cube's centre and half side. Masks will cut a generous guess down; without them it has to be close."""
    cameras, cloud = images.training_cameras, images.cloud
    centre = point_looked_at(cameras)
    distance = float(np.median([np.linalg.norm(camera.position - centre) for camera in cameras]))
    converge = distance > 0 and np.mean([(centre - c.position) @ c.forward > 0 for c in cameras]) >= 0.5
    if cloud and len(cloud.points) >= _MIN_POINTS and not (converge and images.masked):
        middle, half = _around(np.percentile(cloud.points, (2, 98), axis=0), _POINTS_MARGIN)
        if half < _GENEROUS * distance or not converge:  # else the points are of the surroundings too
            return middle, half
    if not converge:
        raise CaptureError(
            "the cameras do not look at a common object.",
            "Check that the poses are camera-to-world, in the axes that the layout prescribes.",
        )
    frame = float(np.median([max(c.width / c.fx, c.height / c.fy) / 2 for c in cameras]))
    return centre, distance * (_GENEROUS if images.masked else min(1.1 * frame, 0.6))


def carve(images: TrainingImages, cube: Box, level: int, strict: bool = False) -> NDArray[np.bool_]:
    """The visual hull on a grid of 2^level cells a side, indexed [x, y, z]. It errs on the side of keeping.

    Unless it is `strict`, many views overrule a single one, whose mask may have a hole that the vote cannot see.
    """
    masks = _masks_of(images, cube, strict)
    grid = np.ones([1 << min(level, _FIRST_LEVEL)] * 3, np.bool_)
    while True:
        cells = np.flatnonzero(grid).astype(np.int32)
        kept = np.empty(len(cells), np.bool_)
        _test_cells(len(cells), masks, cells, len(grid).bit_length() - 1, kept)
        if not kept.any():
            raise CaptureError("no point is inside the masks of the photos.", f"{_remedy(images)}")
        grid.flat[cells] = kept
        if len(grid) == 1 << level:
            return grid
        grid = grid.repeat(2, axis=2).repeat(2, axis=1).repeat(2, axis=0)


def _remedy(images: TrainingImages) -> str:
    """The advice for an empty hull. The poses are suspected only if nothing shows that the masks are at fault."""
    if blank := sum(not images.of_view(view, images.nonempty).any() for view in range(images.training_views)):
        return f"Mend the masks: {blank} of {images.training_views} are blank. White keeps a pixel, and black hides it."
    if poses_are_sound(images.training_cameras, images.grey):
        return "Make them all outline the same object, each for its own photo."
    return "Check that the masks and the poses belong to these photos."


def _masks_of(images: TrainingImages, cube: Box, strict: bool) -> _Masks:
    sound = [view for view in range(images.training_views) if view not in images.left_out]
    views = [sound[index] for index in sample_indices(len(sound), _MAX_VIEWS)]
    cameras = [images.cameras[view] for view in views]
    tables = [np.pad(images.of_view(v, images.nonempty), (1, 0)).cumsum(axis=0).cumsum(axis=1).ravel() for v in views]
    starts = np.cumsum([0, *map(len, tables)], dtype=np.int32)
    min_views = max(1, round(_MIN_VIEW_FRACTION * len(cameras)))
    sums, max_vetoes = np.concatenate(tables).astype(np.int32), int(not strict and len(cameras) >= _VIEWS_TO_OVERRULE)
    return _Masks(camera_table(cameras, cube), sums, starts, min_views, max_vetoes)


@tile_kernel(grain=256)
def _test_cells(tile: Tile, masks: _Masks, cells: Buffer, level: int, kept: Buffer) -> None:
    number, side = masked_load(cells, tile.first, tile.active), 1.0 / to_float(1 << level)
    centre = (unravelled(number, level) + 0.5) * side
    active, views, vetoes = tile.active, broadcast(0, tile.lane), broadcast(0, tile.lane)
    for view in range(len(masks.cameras)):
        camera = masks.cameras[view]
        width, height = camera[WIDTH], camera[HEIGHT]
        x, y, radius, in_front = project(camera, centre, 0.87 * side)
        views += to_int(in_front & touches_picture(camera, x, y, radius))
        # A cell that crosses the frame's edge may hold something outside it.
        tested = (
            active & in_front & (x > radius) & (x + radius < width - 0.5) & (y > radius) & (y + radius < height - 0.5)
        )
        stride = (to_int(width) + BLOCK - 1) // BLOCK + 1
        left, right = to_int((x - radius) / BLOCK), to_int((x + radius) / BLOCK) + 1
        top = masks.starts[view] + to_int((y - radius) / BLOCK) * stride
        bottom = masks.starts[view] + (to_int((y + radius) / BLOCK) + 1) * stride
        covered = gather(masks.sums, bottom + right, tested) - gather(masks.sums, bottom + left, tested)
        covered -= gather(masks.sums, top + right, tested) - gather(masks.sums, top + left, tested)
        vetoes += to_int(tested & (covered < 1))
        active &= vetoes <= masks.max_vetoes
        if not any_of(active):
            break
    masked_store(kept, tile.first, active & (views >= masks.min_views), tile.active)
