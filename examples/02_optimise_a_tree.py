"""Fit a tree to photos with PyTorch alone: start from a dense grid, prune what no photo sees, and refine the rest.

    python examples/02_optimise_a_tree.py CAPTURE OUT

The capture has masks, and its object lies within 1.5 of the origin, as the demo's and NeRF-synthetic's do.
"""

import sys
from pathlib import Path

import torch

import bakelight
from bakelight.nn import Tree

capture, out = map(Path, sys.argv[1:])
photos = bakelight.read_capture(capture).select("train")
tree = Tree.from_grid(torch.full((16, 16, 16), 0.2), torch.zeros(16, 16, 16, 3, 4), bounds=[[-1.5] * 3, [1.5] * 3])

for _ in range(3):
    optimiser = torch.optim.Adam([{"params": [tree.density], "lr": 0.3}, {"params": [tree.coefficients], "lr": 0.2}])
    for photo in photos:
        rgba = torch.tensor(photo.read()) / 255
        rgba[..., :3] = torch.lerp(torch.ones(3), rgba[..., :3], rgba[..., 3:])
        optimiser.zero_grad()
        (tree.render(photo.camera) - rgba).square().mean().backward()
        optimiser.step()
        tree.density.data.clamp_(min=0.01)  # an empty leaf would get no gradient, and never come back
    print(f"{tree}: {bakelight.evaluate(tree.scene(), capture).psnr:.1f} dB")
    tree.prune(~tree.seen([photo.camera for photo in photos], least_weight=0.02))
    tree.refine()

tree.save(out / "fitted.bake")
