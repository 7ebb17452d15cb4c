"""Scenes as PyTorch modules, with differentiable rendering. See docs/research.md."""

import bakelight.pipeline.notebook  # noqa: F401  so that Jupyter shows the scenes
from bakelight.merf.module import MerfField
from bakelight.octree.tree.module import Tree
from bakelight.training.custom_loss import CustomLoss, RayBatch
from bakelight.training.differentiable import Rendering

__all__ = ["CustomLoss", "MerfField", "RayBatch", "Rendering", "Tree"]
