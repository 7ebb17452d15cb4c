"""Which leaves of a tree cameras can see."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import Buffer, Tile, any_of, device_zeros, tile_kernel, to_host
from bakelight.geometry.camera import Camera, some_of
from bakelight.geometry.ndc import Space
from bakelight.geometry.rays import camera_table, in_picture, patch_grid, patch_pixels, pixel_ray
from bakelight.octree.tree.marching import Volume, enter_tree, march, new_hits

_MOST_VIEWS, _MOST_SIDE = 128, 4096


def visible(
    volume: Volume, space: Space, cameras: Sequence[Camera], least_weight: float, rays_a_cell: float
) -> NDArray[np.bool_]:
    """The leaves to which some ray gives at least this weight.

    Each camera sends about `rays_a_cell` rays across the side of the smallest cell, whatever its own resolution.
    """
    seen = device_zeros(volume.density.shape, np.bool_)
    for camera in (cameras[view] for view in some_of(len(cameras), _MOST_VIEWS)):
        zoom = rays_a_cell * 2**volume.lookup.depth / space.pixels_across([camera])
        probe = camera.scaled(min(zoom, _MOST_SIDE / max(camera.width, camera.height)))
        (count, patches_a_row), row = patch_grid(probe), camera_table([probe], space.for_rays)[0]
        _mark_seen(count, volume, row, patches_a_row, np.float32(least_weight), seen)
    return to_host(seen)


@tile_kernel(share=4096)
def _mark_seen(tile: Tile, volume: Volume, camera: Buffer, patches_a_row: int, least: float, seen: Buffer) -> None:
    column, row = patch_pixels(tile, patches_a_row)
    origin, direction = pixel_ray(camera, column, row)
    hits = new_hits(tile.lane)
    ray, to_world, walk = enter_tree(volume, origin, direction, in_picture(camera, column, row))
    while any_of(walk.live):
        walk, count = march(volume, ray, to_world, tile.lane, walk, hits)
        for hit in range(count):
            if hits.weight[hit] >= least and not seen[hits.leaf[hit]]:  # reading first keeps cache lines shared
                seen[hits.leaf[hit]] = True
