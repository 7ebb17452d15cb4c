"""Tune a MERF scene on a loss of your own: here, to make its opening view grey.

python examples/05_optimise_a_place.py SCENE OUT
"""

import sys
from pathlib import Path

import torch

import bakelight
from bakelight.nn import MerfField

scene, out = map(Path, sys.argv[1:])
field = MerfField(bakelight.load(scene))
camera = field.about.view.camera(96)
grey = field.render(camera).detach()[..., :3].mean(dim=-1, keepdim=True)

optimiser = torch.optim.Adam([field.planes, field.blocks], lr=1)  # they count in bytes
for step in range(20):
    optimiser.zero_grad()
    loss = (field.render(camera)[..., :3] - grey).square().mean()
    loss.backward()
    optimiser.step()
    if step in (0, 19):
        print(f"loss {loss.item():.6f}")

field.save(out / "grey.bake")
