"""Finding the few photos whose masks contradict those of the others.

Masks of one solid are *coherent*: on the ray through any pixel that one of them holds, there is a point that no other
mask *vetoes* by showing empty space there (Hernández, Schmitt and Cipolla 2007). A right mask never breaks that,
however much it alone carves away. So a view is odd if its vetoes leave most views with rays that meet nothing (it
*lacks* a part), or if many of its own rays meet nothing (it has an *excess*).
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.capture.masks import KEEP_THRESHOLD
from bakelight.compute import Buffer, Tile, broadcast, gather, map_on_threads, masked_store, tile_kernel, to_int
from bakelight.errors import warn
from bakelight.geometry.camera import Camera, point_looked_at, unit
from bakelight.geometry.rays import WIDTH, Box, camera_rays, camera_table, gather_vectors, project, touches_picture

_SIDE = 128  # pixels along a silhouette, at most. Finer detail than the steps' would only cost time
_SLACK = 1.42  # in those pixels: a point and the mask's edge may each lie in a corner of theirs
_MIN_VIEWS, _MAX_VIEWS = 6, 40  # in a vote. More are split into groups, so that time grows only with their number
_RAYS, _STEPS = 128, 128  # for each view, and along each ray
_MARGIN = 1.2  # on the object's radius, since it may be deeper than any view shows it wide
_MIN_FRAMED = 0.2  # of the views. Where fewer look, any mask could find something to agree with
# Fractions of a mask's rays. A lack cuts into the object, whereas training outvotes a small excess.
_MAX_LACK, _MAX_EXCESS = 0.01, 0.15
_GROSS_EXCESS = 0.25  # above the typical view's: more than the lacks of others usually leave it with
_ODD_BORDER = 0.5  # more of the picture's border than the typical mask holds, as a full or inverted one does
# Rough poses leave a fraction of every view's rays with nothing. An odd view must stand out from that noise.
_MAX_NOISE, _TIMES_NOISE = 0.1, 4
_MAX_NAMED = 20


class Silhouette(NamedTuple):
    """A small mask. Pixels that are faint, ignored or on the outline are neither empty nor solid."""

    camera: Camera
    empty: NDArray[np.bool_]
    solid: NDArray[np.bool_]

    @classmethod
    def of(cls, camera: Camera, alpha: NDArray[np.uint8]) -> "Silhouette":
        """Shrink an alpha channel of the camera's size."""
        step = -(-max(alpha.shape) // _SIDE)
        empty = ~any_in_blocks(alpha, step)
        lens = {name: getattr(camera, name) / step for name in ("fx", "fy", "cx", "cy")}
        centres = alpha[step // 2 :: step, step // 2 :: step] >= KEEP_THRESHOLD
        return cls(replace(camera, width=empty.shape[1], height=empty.shape[0], **lens), empty, centres)


def any_in_blocks(values: NDArray[np.uint8 | np.bool_], side: int) -> NDArray[np.bool_]:
    """Whether each square of a picture has a value that is not zero, by row and column."""
    padded = np.pad(values, [(0, -length % side) for length in values.shape], mode="edge")
    rows = padded.reshape(-1, side, padded.shape[1]).max(axis=1)
    return np.asarray(rows.reshape(len(rows), -1, side).any(axis=2))


def border_fraction(mask: NDArray[np.bool_]) -> float:
    """The fraction of the picture's border that a mask covers."""
    return float(np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean())


def odd_views(silhouettes: Sequence[Silhouette], centre: NDArray[np.float64] | None = None) -> list[int]:
    """The views that the majority contradicts. The object is near `centre`, or else where the cameras look.

    No view is odd where the masks outline no common solid at all, as when they hide the sky or the poses are wrong.
    """
    if len(silhouettes) < _MIN_VIEWS:
        return []
    centre = point_looked_at([silhouette.camera for silhouette in silhouettes]) if centre is None else centre
    order = np.random.default_rng(0).permutation(len(silhouettes))  # faults come in runs, which this spreads out
    groups = np.array_split(order, -(-len(order) // _MAX_VIEWS))
    return sorted(int(group[at]) for group in groups for at in _odd_among([silhouettes[v] for v in group], centre))


def warn_of_odd_masks(source: object, names: Sequence[str], count: int) -> None:
    """Name the photos that are left out, of `count`, if there are any."""
    if names:
        named = ", ".join(names[:_MAX_NAMED]) + f" and {len(names) - _MAX_NAMED} more" * (len(names) > _MAX_NAMED)
        warn(f"{source}: {len(names)} of {count} photos are left out, since their masks contradict the others: {named}")


class _Gaps(NamedTuple):
    """The silhouettes' distance transforms, as the kernel takes them."""

    cameras: NDArray[np.float32]
    gaps: NDArray[np.float32]  # each pixel's distance from its mask, one view after the other
    starts: NDArray[np.int32]


def _odd_among(silhouettes: list[Silhouette], centre: NDArray[np.float64]) -> list[int]:
    """Peel off the most doubtful view until the rest are coherent, and then take back each that fits that core."""
    views, borders = len(silhouettes), np.array([border_fraction(~silhouette.empty) for silhouette in silhouettes])
    core = borders < np.median(borders) + _ODD_BORDER
    vetoes, frames = _vetoes_along_rays(silhouettes, centre, core)
    claims = np.array([silhouette.solid.any() for silhouette in silhouettes])
    counts = vetoes[core].sum(axis=0, dtype=np.uint8) + (frames < _MIN_FRAMED * views) * np.uint8(views)
    while True:
        if not (witnesses := core & claims).any():
            return []
        fewest = counts.min(axis=2)
        excess = (fewest > 0).mean(axis=1) * claims
        noise = float(excess[witnesses].mean())
        if (noise < _MAX_LACK / 2 and excess[core].max() < _MAX_EXCESS) or core.sum() <= views / 2:
            break
        if noise < _MAX_LACK / 2 or excess[core].max() - np.median(excess[witnesses]) > _GROSS_EXCESS:
            worst = (excess * core).argmax()
        else:
            disputed = (fewest > 0) & (fewest < core.sum() / 2) & witnesses[:, None]
            worst = np.where(core, _doubts(vetoes[:, disputed], counts[disputed], int(core.sum())), -1).argmax()
        core[worst] = False
        counts -= vetoes[worst]
    if noise > _MAX_NOISE:
        return []

    odd, allowed = [], counts[witnesses] == 0
    for view in np.flatnonzero(~core).tolist():
        lack = np.mean(allowed.any(axis=2) & ~(allowed & ~vetoes[view, witnesses]).any(axis=2))
        if lack > _MAX_LACK + _TIMES_NOISE * noise or excess[view] > _MAX_EXCESS + _TIMES_NOISE * noise:
            odd.append(view)
    return odd


def _doubts(vetoes: NDArray[np.bool_], counts: NDArray[np.uint8], views: int) -> NDArray[np.float64]:
    """For each view, how many others would have to be wrong about these rays if it were right, as a sum of cubes.

    A right view spares the true surface, so that number is never above the number of wrong ones. The power lets the
    few rays that set a wrong view against most others outweigh the many on which it is near to a right one.
    """
    overruled = [np.maximum(counts, veto * np.uint8(views)).min(axis=1).clip(max=views) for veto in vetoes]
    return np.asarray(np.power(overruled, 3, dtype=np.float64).sum(axis=1))


def _vetoes_along_rays(
    silhouettes: list[Silhouette], centre: NDArray[np.float64], trusted: NDArray[np.bool_]
) -> tuple[NDArray[np.bool_], NDArray[np.int32]]:
    """Sample each mask's rays as (views, rays, steps). Gives each view's vetoes of those, and how many frame them.

    The `trusted` masks decide how far the samples extend.
    """
    from scipy.ndimage import distance_transform_edt  # slow to import, and viewing does not need it

    def gaps_of(silhouette: Silhouette) -> NDArray[np.float64]:
        return (
            np.full(silhouette.empty.size, np.inf)
            if silhouette.empty.all()
            else np.ravel(distance_transform_edt(silhouette.empty))
        )

    def directions_of(silhouette: Silhouette) -> NDArray[np.float32]:
        if not len(solid := np.argwhere(silhouette.solid)):
            return np.tile(unit(centre - silhouette.camera.position).astype(np.float32), (_RAYS, 1))
        chosen = solid[((np.arange(_RAYS) + np.random.default_rng(0).random(_RAYS)) * len(solid) / _RAYS).astype(int)]
        return np.asarray(camera_rays(silhouette.camera)[1][chosen[:, 0], chosen[:, 1]])

    cameras, directions = (
        [silhouette.camera for silhouette in silhouettes],
        np.array(list(map(directions_of, silhouettes))),
    )
    eyes = np.array([camera.position - centre for camera in cameras])[:, None]
    nearest = -np.sum(eyes * directions, axis=2, keepdims=True)
    radius = _MARGIN * float(np.linalg.norm(eyes + nearest * directions, axis=2)[trusted].max()) or 1
    distances = np.maximum(nearest / radius + np.linspace(-1, 1, _STEPS), 0).astype(np.float32)
    points = (eyes / radius).astype(np.float32)[:, None] + distances[..., None] * directions[:, :, None]

    gaps = map_on_threads(gaps_of, silhouettes)
    starts = np.cumsum([0, *map(len, gaps)], dtype=np.int32)
    table = camera_table(cameras, Box(np.full(3, 1 / radius), -centre / radius))
    vetoes, frames = np.empty((len(cameras), *distances.shape), np.bool_), np.empty(distances.shape, np.int32)
    _test_points(frames.size, _Gaps(table, np.concatenate(gaps, dtype=np.float32), starts), points, vetoes, frames)
    return vetoes, frames


@tile_kernel(grain=1024)
def _test_points(tile: Tile, masks: _Gaps, points: Buffer, vetoes: Buffer, frames: Buffer) -> None:
    """Test points against every mask. Each stands for a ball that touches its neighbours' on the ray."""
    point, views = gather_vectors(points, tile.first + tile.lane, tile.active), broadcast(0, tile.lane)
    for view in range(len(masks.cameras)):
        camera = masks.cameras[view]
        x, y, radius, in_front = project(camera, point, 1.0 / _STEPS)
        views += to_int(in_front & touches_picture(camera, x, y, radius))
        inside = tile.active & in_front & touches_picture(camera, x, y, -radius - 1.0)
        gap = gather(masks.gaps, masks.starts[view] + to_int(y) * to_int(camera[WIDTH]) + to_int(x), inside)
        masked_store(vetoes, view * frames.size + tile.first, inside & (gap > radius + _SLACK), tile.active)
    masked_store(frames, tile.first, views, tile.active)
