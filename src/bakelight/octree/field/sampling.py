"""Ray marching through a field's occupancy grid, to find where each round's samples lie."""

from bakelight.compute import (
    Buffer,
    Tile,
    any_of,
    broadcast,
    gather,
    kernel,
    masked_load,
    masked_store,
    maximum,
    scatter,
    tile_kernel,
    to_int,
    where,
)
from bakelight.geometry.rays import Rays, gather_vectors
from bakelight.geometry.skipping import enter_grid, leave_cube, mirrored_cell
from bakelight.training.model.occupancy import Occupancy, cell_number, is_flagged
from bakelight.training.model.rounds import Round


@tile_kernel(grain=256)
def find_samples(tile: Tile, occupancy: Occupancy, rays: Rays, step: float, cursors: Buffer, round_: Round) -> None:
    """Step each ray on from its cursor, and note the distances at which it is in an occupied cell.

    A cursor is the next distance to try, from where the ray enters the bounds. It starts within the first step.
    """
    index = masked_load(round_.rays, tile.first, tile.active)
    origin = gather_vectors(rays.origins, index, tile.active)
    direction = gather_vectors(rays.directions, index, tile.active)
    ray = enter_grid(origin, direction, occupancy.bounds, 1 << occupancy.level)
    t, count, first = (
        gather(cursors, index, tile.active),
        broadcast(0, tile.lane),
        (tile.first + tile.lane) * round_.quota,
    )
    active = tile.active & (t < ray.end)
    while any_of(active):
        mirrored = mirrored_cell(ray, t)
        number = cell_number(mirrored ^ ray.mirror, occupancy.level)
        skip_distance = gather(occupancy.skip_distance, number >> 6, active) >> ray.nibble & 15
        inside = is_flagged(occupancy, number, active)
        if any_of(inside):
            scatter(round_.found, first + count, ray.entry + t, inside)
            count += to_int(inside)
        gap = leave_cube(ray, mirrored, where(skip_distance > 0, 2, 0), maximum(skip_distance, 1)) - t
        steps = where(inside, 1, to_int(maximum(gap, 0.0) * (1.0 / step)) + 1)
        t = where(active, t + steps * step, t)
        active &= (t < ray.end) & (count < round_.quota)
    scatter(cursors, index, t, tile.active)
    masked_store(round_.counts, tile.first, count, tile.active)


@kernel(grain=2048)
def store_samples(slot: int, rays: Rays, round_: Round, points: Buffer, distances: Buffer) -> None:
    """Write the points and distances of a round's samples to the batch's arrays, without gaps."""
    ray, start = round_.rays[slot], round_.starts[slot]
    for i in range(round_.counts[slot]):
        t = round_.found[slot * round_.quota + i]
        distances[start + i] = t
        for axis in range(3):
            points[axis, start + i] = rays.origins[ray, axis] + t * rays.directions[ray, axis]
