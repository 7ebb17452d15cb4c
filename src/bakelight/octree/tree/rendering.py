"""Kernels that render a tree: from a camera, or along any rays."""

from bakelight.compute import (
    Buffer,
    Ints,
    Mask,
    Tile,
    Vec3,
    any_of,
    broadcast,
    element,
    kernel_function,
    load,
    maximum,
    scratch_floats,
    store,
    tile_kernel,
    to_int,
    where,
)
from bakelight.geometry.compositing import final_rgba, on_background
from bakelight.geometry.ndc import world_distance
from bakelight.geometry.rays import WIDTH, Rays, in_picture, load_rays, patch_pixels, pixel_ray
from bakelight.octree.tree.marching import (
    Colours,
    TreeVolume,
    composite,
    enter_tree,
    evaluate_bases,
    march,
    new_hits,
    shade,
)
from bakelight.scene.frame import Framebuffer


@kernel_function
def _render(
    tile: Tile,
    volume: TreeVolume,
    colours: Colours,
    origin: Vec3,
    direction: Vec3,
    pixel: Ints,
    active: Mask,
    target: Framebuffer,
) -> None:
    hits, sums, bases = new_hits(tile.lane), scratch_floats(4, tile.lane), scratch_floats(colours.size, tile.lane)
    for lane in range(tile.size):
        store(sums, 4 * lane, broadcast(0.0, 4))
    ray, to_world, state = enter_tree(volume, origin, direction, active)
    while any_of(state.active):
        state, count = march(volume, ray, to_world, tile.lane, state, hits)
        if count:
            evaluate_bases(colours, direction, tile, bases)
            shade(colours, bases, hits, count)
            composite(hits, count, sums)
    alpha = 1.0 - state.transmittance
    depth = (ray.entry + state.weighted_t / maximum(alpha, 1e-20)) * to_world
    if len(volume.ndc):
        depth = world_distance(volume.ndc, origin, direction, depth)
    depth = where(alpha > 0.0, depth, 0.0)
    written = where(active, pixel, -1)
    for lane in range(tile.size):
        index = element(written, lane)
        if index >= 0:
            rgba = final_rgba(load(sums, 4 * lane, 4), element(state.transmittance, lane) <= volume.min_transmittance)
            store(target.pixels, 4 * index, on_background(rgba, load(target.background, 0, 4)))
            target.depth[index] = element(depth, lane)


@tile_kernel(grain=4096)
def render_camera(
    tile: Tile, volume: TreeVolume, colours: Colours, camera: Buffer, patches_per_row: int, target: Framebuffer
) -> None:
    column, row = patch_pixels(tile, patches_per_row)
    origin, direction = pixel_ray(camera, column, row)
    pixel = row * to_int(camera[WIDTH]) + column
    _render(tile, volume, colours, origin, direction, pixel, in_picture(camera, column, row), target)


@tile_kernel(grain=512)
def render_rays(tile: Tile, volume: TreeVolume, colours: Colours, rays: Rays, target: Framebuffer) -> None:
    origin, direction = load_rays(tile, rays)
    _render(tile, volume, colours, origin, direction, tile.first + tile.lane, tile.active, target)
