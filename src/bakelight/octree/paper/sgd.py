"""The paper's fine-tuning: plain SGD at a constant learning rate, on one whole photo a step."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from bakelight.compute import duplicate, to_device
from bakelight.compute.dense import array_of, new_tensor, tensor_of
from bakelight.octree.paper.config import SgdConfig
from bakelight.octree.tree.module import Tree
from bakelight.octree.tree.octree import Octree
from bakelight.training.custom_loss import CustomLoss
from bakelight.training.data.images import BLOCK, PixelRays, TrainingImages
from bakelight.training.data.validation import Validation
from bakelight.training.loop import StepMetrics, train
from bakelight.training.stage import Context
from bakelight.training.state import StateDict, copy_all_into, numbered

_VALIDATION_RAYS = 1 << 18


def tune_by_sgd(
    tree: Octree,
    images: TrainingImages,
    config: SgdConfig,
    unit: float,
    context: Context,
    loss: CustomLoss | None = None,
) -> Octree:
    """Tune a tree, and return the version that validated best. A world unit is `unit` of the recipe's."""
    trainer = _SgdTrainer(tree, images, config, unit, loss)
    if context.steps is not None:
        context = replace(context, steps=min(context.steps, config.epochs * images.training_views))
    train("tune", trainer, context, validations=0, give_up=lambda _: trainer.has_ended)
    trainer.keep_if_best()
    return trainer.best()


class _SgdTrainer:
    def __init__(
        self, tree: Octree, images: TrainingImages, config: SgdConfig, unit: float, loss: CustomLoss | None = None
    ) -> None:
        self._loss = loss
        self._tree, self._images, self._config = Tree(tree, stop_light=0).to(new_tensor(0).device), images, config
        self._min_transmittance, self._source = (
            tree.min_transmittance,
            PixelRays(images, tree.space.for_rays, tree.about.background),
        )
        self._validation = Validation(images, self._source, _VALIDATION_RAYS)
        self._lr = lr = config.lr * (1 if tree.gaussians is None else config.gaussian_lr_scale)
        groups: list[dict[str, Any]] = [
            {"params": [self._tree.density], "lr": lr * unit**2},
            {"params": [self._tree.coefficients]},
        ]
        self._optimiser = torch.optim.SGD(groups, lr=lr)
        self._best = [duplicate(array) for array in self.arrays]
        self._best_psnr, self._steps, self.has_ended = self.validate(), 0, False

    @property
    def arrays(self) -> list[NDArray[np.float32]]:
        return [array_of(values) for values in self._tree.parameters()]

    def state_dict(self) -> StateDict:
        counts = {"best_psnr": self._best_psnr, "steps": self._steps, "has_ended": self.has_ended}
        return counts | {"values": numbered(self.arrays), "best": numbered(self._best)}

    def load_state_dict(self, state: StateDict) -> None:
        copy_all_into(self.arrays, state["values"])
        copy_all_into(self._best, state["best"])
        self._best_psnr, self._steps, self.has_ended = state["best_psnr"], state["steps"], state["has_ended"]

    def metrics(self) -> StepMetrics:
        return StepMetrics({"photometric": float(self._error)}, self._lr).with_custom(self._loss)

    def step(self, progress: float) -> None:
        views = self._images.training_views
        corners = to_device(self._images.training_blocks(self._steps % views))
        rays, target = self._source.batch(corners, BLOCK)
        self._optimiser.zero_grad()
        rgba, depth = self._tree.trace(*map(tensor_of, rays))
        errors = (rgba - tensor_of(target))[:, :3].square()
        loss, self._error = errors.sum(), errors.detach().mean()
        if self._loss and len(corners):  # a photo may be wholly ignored
            custom = self._loss.for_batch(self._source, corners, progress, BLOCK)
            loss = custom.added_to(errors.mean(), rgba, depth, tensor_of(target)) * errors.numel()
        loss.backward()  # type: ignore[no-untyped-call]
        self._optimiser.step()
        self._steps += 1
        if self._steps % (self._config.epochs_per_validation * views) == 0:
            self.has_ended = not self.keep_if_best() or self._steps >= self._config.epochs * views

    def validate(self) -> float:
        return self._validation.psnr(lambda rays: self._tree.draw(self._tree.values(), rays).pixels)

    def keep_if_best(self) -> bool:
        """Validate, and keep the values if they are the best so far. Returns whether they are."""
        if improved := (psnr := self.validate()) > self._best_psnr:
            self._best, self._best_psnr = [duplicate(array) for array in self.arrays], psnr
        return improved

    def snapshot(self) -> Octree:
        return replace(self._tree.scene(), min_transmittance=self._min_transmittance)

    def best(self) -> Octree:
        for array, best in zip(self.arrays, self._best, strict=True):
            array[...] = best
        self._tree.prune(self._tree.density <= 0)
        tree = self.snapshot()
        return tree.with_about(tree.about.scored(self._best_psnr))
