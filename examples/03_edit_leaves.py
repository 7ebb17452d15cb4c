"""Cut a corner out of a baked tree, tint its top, and write it for svox.

python examples/03_edit_leaves.py SCENE OUT
"""

import sys
from pathlib import Path

import torch

import bakelight
from bakelight.nn import Tree

scene, out = map(Path, sys.argv[1:])
tree = Tree(bakelight.load(scene))
middle = tree.points_in_leaves().mean(dim=0)

tree.prune((tree.points_in_leaves() > middle).all(dim=1))
with torch.no_grad():
    tree.coefficients[tree.points_in_leaves()[:, 2] > middle[2], 0, 0] += 4  # red's constant term
tree.change_basis("sh4")

print(f"{tree}, with a density of {tree.query(middle)[0].item():.1f} in the middle")
bakelight.export_scene(tree.scene(), out / "edited.npz", format="svox")
