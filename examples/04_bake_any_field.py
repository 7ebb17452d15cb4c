"""Bake a field of your own, here a glossy torus, into a web page.

python examples/04_bake_any_field.py OUT
"""

import sys
from pathlib import Path

import numpy as np

import bakelight

SUN = np.array([0.48, -0.6, 0.64])


def torus(points, directions):
    ring = points * [1, 1, 0]
    outwards = points - 0.65 * ring / np.linalg.norm(ring, axis=1, keepdims=True)
    distance = np.linalg.norm(outwards, axis=1, keepdims=True)
    normal = outwards / distance
    mirrored = directions - 2 * normal * np.sum(normal * directions, axis=1, keepdims=True)
    colour = np.outer(0.55 + 0.4 * normal @ SUN, [0.8, 0.2, 0.1]) + 0.2 * np.exp(3 * (mirrored @ SUN - 1))[:, None]
    return 200.0 * (distance[:, 0] < 0.28), colour


tree = bakelight.bake_field(torus, bounds=[[-1] * 3, [1] * 3], resolution=64, basis="sh9", samples=4)
bakelight.export_scene(tree, Path(sys.argv[1], "torus.html"), format="html", compress=False)
print(tree)
