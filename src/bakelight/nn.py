"""Scenes as PyTorch modules, with differentiable rendering. See docs/pytorch.md."""

from bakelight.merf.module import MerfField
from bakelight.octree.module import Tree

__all__ = ["MerfField", "Tree"]
