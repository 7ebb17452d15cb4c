"""Scenes as PyTorch modules, with differentiable rendering. See docs/research.md."""

from bakelight.merf.module import MerfField
from bakelight.octree.module import Tree

__all__ = ["MerfField", "Tree"]
