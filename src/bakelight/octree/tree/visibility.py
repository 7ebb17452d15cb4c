"""Which leaves of a tree cameras can see."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import Buffer, Tile, any_of, device_zeros, tile_kernel, to_host
from bakelight.geometry.camera import Camera, sample_indices
from bakelight.geometry.ndc import Space
from bakelight.geometry.rays import camera_table, in_picture, patch_grid, patch_pixels, pixel_ray
from bakelight.octree.tree.marching import TreeVolume, enter_tree, march, new_hits

_MAX_VIEWS, _MAX_SIDE = 128, 4096


def visible(
    volume: TreeVolume, space: Space, cameras: Sequence[Camera], min_weight: float, rays_per_cell: float
) -> NDArray[np.bool_]:
    """Flag the leaves to which some ray gives a compositing weight of at least `min_weight`.

    Each camera sends about `rays_per_cell` rays across the side of the smallest cell, whatever its own resolution.
    """
    seen = device_zeros(volume.density.shape, np.bool_)
    for camera in (cameras[view] for view in sample_indices(len(cameras), _MAX_VIEWS)):
        zoom = rays_per_cell * 2**volume.lookup.depth / space.pixels_across([camera])
        probe = camera.scaled(min(zoom, _MAX_SIDE / max(camera.width, camera.height)))
        (count, patches_per_row), row = patch_grid(probe), camera_table([probe], space.for_rays)[0]
        _mark_seen(count, volume, row, patches_per_row, np.float32(min_weight), seen)
    return to_host(seen)


@tile_kernel(grain=4096)
def _mark_seen(
    tile: Tile, volume: TreeVolume, camera: Buffer, patches_per_row: int, min_weight: float, seen: Buffer
) -> None:
    column, row = patch_pixels(tile, patches_per_row)
    origin, direction = pixel_ray(camera, column, row)
    hits = new_hits(tile.lane)
    ray, to_world, state = enter_tree(volume, origin, direction, in_picture(camera, column, row))
    while any_of(state.active):
        state, count = march(volume, ray, to_world, tile.lane, state, hits)
        for hit in range(count):
            if hits.weight[hit] >= min_weight and not seen[hits.leaf[hit]]:  # reading first keeps cache lines shared
                seen[hits.leaf[hit]] = True
