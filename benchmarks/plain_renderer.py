"""The baseline for frame rates: the paper's marcher as scalar Numba on all cores, a descent from the root each step.

    python benchmarks/plain_renderer.py TREE.npz TRANSFORMS.json --out DIR

Renders eight views of an svox tree into DIR and prints the median time as JSON. Setting up rays is not timed.
"""

import argparse
import json
import math
import statistics
import time
from pathlib import Path

import numba
import numpy as np
from PIL import Image

import bakelight
from bakelight.geometry.harmonics import basis_at
from bakelight.geometry.rays import camera_rays

ONE, NUDGE, THRESHOLD = np.float32(1), np.float32(1e-5), np.float32(0.01)


@numba.njit(fastmath=True, error_model="numpy")
def exit_from(x, y, z, inverse):
    return min(
        (np.float32(inverse[0] > 0) - x) * inverse[0],
        (np.float32(inverse[1] > 0) - y) * inverse[1],
        (np.float32(inverse[2] > 0) - z) * inverse[2],
    )


@numba.njit(fastmath=True, error_model="numpy")
def march(child, data, origin, way, to_world, basis, rgb):
    inverse = ONE / way[0], ONE / way[1], ONE / way[2]
    t = max(-exit_from(origin[0], origin[1], origin[2], (-inverse[0], -inverse[1], -inverse[2])), np.float32(0))
    end, transmittance = exit_from(origin[0], origin[1], origin[2], inverse), ONE
    while t < end and transmittance > THRESHOLD:
        x, y, z = origin[0] + t * way[0], origin[1] + t * way[1], origin[2] + t * way[2]
        node, side = 0, ONE
        while True:
            high_x, high_y, high_z = x >= 0.5, y >= 0.5, z >= 0.5
            x, y, z = x + x - np.float32(high_x), y + y - np.float32(high_y), z + z - np.float32(high_z)
            slot, side = 8 * node + 4 * high_x + 2 * high_y + high_z, side * np.float32(0.5)
            if child[slot] == 0:
                break
            node += child[slot]
        length = max(exit_from(x, y, z, inverse), np.float32(0)) * side + NUDGE
        if data[slot, -1] > THRESHOLD:
            weight = transmittance * (ONE - math.exp(-data[slot, -1] * length * to_world))
            for channel in range(3):
                logit = np.float32(0)
                for index in range(len(basis)):
                    logit += data[slot, channel * len(basis) + index] * basis[index]
                rgb[channel] += weight / (ONE + math.exp(-logit))
            transmittance -= weight
        t += length
    for channel in range(3):
        rgb[channel] = (
            rgb[channel] + transmittance if transmittance > THRESHOLD else rgb[channel] / (ONE - transmittance)
        )


@numba.njit(parallel=True)
def render(child, data, origin, ways, to_world, bases, threads):
    rgb = np.zeros(ways.shape, np.float32)
    for thread in numba.prange(threads):
        for row in range(thread, len(ways), threads):
            for column in range(ways.shape[1]):
                march(
                    child, data, origin, ways[row, column], to_world[row, column], bases[row, column], rgb[row, column]
                )
    return rgb


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree")
    parser.add_argument("transforms")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    file, photos, seconds = (
        np.load(arguments.tree),
        bakelight.read_capture(Path(arguments.transforms).parent).select("test"),
        [],
    )
    child, scale = file["child"].ravel(), file["invradius3"]
    data = file["data"].reshape(len(child), -1).astype(np.float32)
    arguments.out.mkdir(parents=True, exist_ok=True)
    for photo in photos[:: max(1, len(photos) // 8)][:8]:
        position, directions = camera_rays(photo.camera)
        to_world = 1 / np.linalg.norm(directions * scale, axis=-1)
        origin, ways = np.float32(file["offset"] + position * scale), directions * scale * to_world[..., None] + 1e-9
        bases = basis_at(directions.reshape(-1, 3), data.shape[1] // 3).reshape(*to_world.shape, -1)
        render(child, data, origin, ways[:1], to_world, bases, 1)
        start = time.perf_counter()
        rgb = render(child, data, origin, ways, to_world, bases, numba.get_num_threads())
        seconds.append(time.perf_counter() - start)
        Image.fromarray(np.uint8(rgb.clip(0, 1) * 255 + 0.5)).save(arguments.out / f"{photo.stem}.png")
    print(json.dumps({"ms_per_frame": 1e3 * statistics.median(seconds)}))


if __name__ == "__main__":
    main()
