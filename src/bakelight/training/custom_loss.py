"""A user's own loss, written in PyTorch, on the colour, alpha and depth of a batch of training rays."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bakelight.compute.dense import tensor_of
from bakelight.errors import BakelightError
from bakelight.geometry.rays import HEIGHT, WIDTH
from bakelight.training.data.images import PixelRays
from bakelight.training.differentiable import upstream_of
from bakelight.training.losses import Losses, Upstream


@dataclass(frozen=True, eq=False)
class RayBatch:
    """The n rays of one training step, as tensors on the training device. The first three carry gradients."""

    colour: Tensor  # (n, 3), on the same background as `target`
    alpha: Tensor  # (n,)
    depth: Tensor  # (n,): the mean distance along the ray to what it met, in world units; 0 for a miss
    target: Tensor  # (n, 3): the photo's colour, after any correction of its exposure
    target_alpha: Tensor  # (n,): NaN where it is unknown
    view: Tensor  # (n,), int64: the photo's index in `capture.select("train")`
    pixel: Tensor  # (n, 2): x and y of the pixel's centre, as fractions of the photo's width and height
    progress: float  # of the stage, from 0 to 1


LossFunction = Callable[[RayBatch], Tensor]


class CustomLoss:
    """Adds `function(batch)` to the training loss. The function takes a `RayBatch` and returns a scalar tensor.

    If it returns the mean of a term f for each ray, training minimises

        mean over rays of  w · (photometric · H + f + the method's regularisers).

    H is the built-in term: the Huber loss (½·error² for small errors) summed over red, green and blue, plus a
    smaller one on alpha. Rays are drawn more often where the error is large, and w is the importance weight, near 1,
    that partly undoes that. It is applied for you: whatever the function returns, its gradient at each ray is
    multiplied by that ray's w. Stages that sum over rays scale both terms alike, so their balance is as above.

    The papers' presets draw rays uniformly, so w is 1, and H is the paper's own term, as a mean over the channels.

    Any other tensors in the function that require gradients have theirs added to `grad`, as by `backward`.
    """

    def __init__(self, function: LossFunction, photometric: float = 1.0) -> None:
        """`photometric` scales the built-in term. At 0, the function replaces it."""
        if not callable(function):
            raise BakelightError(f"the loss is {function!r}.", "Give a function from a RayBatch to a scalar tensor.")
        if not 0 <= photometric < math.inf:
            raise BakelightError(f"the photometric weight is {photometric}.", "Give a finite number, 0 or more.")
        self.function, self.photometric = function, photometric
        self.latest: float | None = None  # what the function last returned

    @property
    def name(self) -> str:
        """The name that a scene records for this loss."""
        name = getattr(self.function, "__qualname__", type(self.function).__qualname__)
        return name if self.photometric == 1 else f"{name} with photometric={self.photometric:g}"

    def for_batch(
        self,
        source: PixelRays,
        corners: NDArray[np.int32],
        progress: float,
        side: int = 1,
        depth_unit: float = 1.0,
        spacing: int = 1,
    ) -> "BatchLoss":
        """The loss for `source.batch(corners, side, spacing)`. `depth_unit` takes its depths to the world."""
        squares = tensor_of(corners).long().repeat_interleave(side**2, dim=0)
        view, within = squares[:, 0], torch.arange(len(squares), device=squares.device) % side**2
        size = tensor_of(source.photos.cameras)[view, WIDTH : HEIGHT + 1]
        column_and_row = squares[:, 1:] + spacing * torch.stack([within % side, within // side], dim=1)
        # Squares that overhang the photo repeat its last pixel.
        return BatchLoss(self, view, (column_and_row.minimum(size - 1) + 0.5) / size, progress, float(depth_unit))


@dataclass(frozen=True, eq=False)
class BatchLoss:
    """A `CustomLoss` that knows which pixels one batch shows. The backward passes take it."""

    loss: CustomLoss
    view: Tensor
    pixel: Tensor
    progress: float
    depth_unit: float

    def reweighted(self, losses: Losses) -> Losses:
        """The built-in losses, with the photometric term scaled as the custom loss asks."""
        return losses._replace(photometric=np.float32(losses.photometric * self.loss.photometric))

    def gradients(
        self, pixels: NDArray[np.float32], depth: NDArray[np.float32], targets: NDArray[np.float32]
    ) -> Upstream:
        """The function's gradient times the number of rays, since the kernels' loss is a sum over rays."""
        gradients = self._differentiate(tensor_of(pixels), tensor_of(depth), tensor_of(targets))
        return upstream_of(*(None if gradient is None else gradient * len(depth) for gradient in gradients))

    def added_to(self, photometric: Tensor, pixels: Tensor, depth: Tensor, targets: Tensor) -> Tensor:
        """A scalar for autograd, with the gradient of the reweighted built-in term plus that of the function."""
        pairs = zip((pixels, depth), self._differentiate(pixels, depth, targets), strict=True)
        terms = [(output * gradient).sum() for output, gradient in pairs if gradient is not None]
        return self.loss.photometric * photometric + torch.stack(terms).sum()

    @torch.enable_grad()
    def _differentiate(self, pixels: Tensor, depth: Tensor, targets: Tensor) -> tuple[Tensor | None, Tensor | None]:
        """The function's gradients by RGBA and by depth, or None for one that it does not use."""
        pixels, depth = pixels.detach().requires_grad_(), depth.detach().requires_grad_()
        # Copies, so that a function that works in place cannot change what the built-in loss sees.
        value = self.loss.function(
            RayBatch(
                colour=pixels[:, :3].clone(),
                alpha=pixels[:, 3].clone(),
                depth=depth * self.depth_unit,
                target=targets[:, :3].clone(),
                target_alpha=torch.where(targets[:, 3] >= 0, targets[:, 3], math.nan),
                view=self.view,
                pixel=self.pixel,
                progress=self.progress,
            )
        )
        self.loss.latest = _finite_scalar(value)
        if value.requires_grad:
            value.backward()  # type: ignore[no-untyped-call]
        found = [gradient for gradient in (pixels.grad, depth.grad) if gradient is not None]
        if not found:
            raise BakelightError(
                "the custom loss has no gradient with respect to the batch's colour, alpha or depth.",
                "Compute it from them in PyTorch, without detach, item or NumPy. To skip a step, return "
                "`0 * batch.alpha.sum()`.",
            )
        if not all(bool(gradient.isfinite().all()) for gradient in found):
            raise BakelightError(
                "the custom loss has a NaN or an infinity in its gradient.",
                "Select the valid rays before computing with them, and keep sqrt, log and division away from 0.",
            )
        return pixels.grad, depth.grad


def _finite_scalar(value: object) -> float:
    if not isinstance(value, Tensor) or value.numel() != 1:
        what = f"a tensor of shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
        raise BakelightError(f"the custom loss returned {what}, not a scalar tensor.", "Return a mean over the rays.")
    if not math.isfinite(number := float(value.detach())):
        raise BakelightError(
            f"the custom loss returned {number}.",
            "Leave out rays whose target_alpha is NaN or whose depth is 0, and take no mean of an empty selection.",
        )
    return number
