"""What learners on PyTorch's autograd share: uniform batches, an optimiser whose state is kept, and sampling."""

from collections.abc import Iterable
from dataclasses import is_dataclass, replace
from typing import Any, TypeVar, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import pad

from bakelight.compute import current_team, to_device
from bakelight.compute.dense import array_of, new_tensor
from bakelight.compute.tensors import as_array, as_tensor
from bakelight.scene.container import Arrays, checked
from bakelight.training.pixels import BLOCK, Batch, PixelRays
from bakelight.training.sampling import seed_for

Recipe = TypeVar("Recipe")


class Chance:
    """The random numbers of one step."""

    def __init__(self, seed: int, step: int) -> None:
        self.random = np.random.default_rng(seed_for(seed, step))

    def uniform(self, *shape: int) -> Tensor:
        return new_tensor(self.random.random(shape, np.float32))

    def batch(self, source: PixelRays, blocks: NDArray[np.int32], count: int) -> Batch:
        corners = self.random.choice(blocks, count)
        corners[:, 1:] += self.random.integers(0, BLOCK, (count, 2), np.int32)
        return source.batch(to_device(corners), 1)


class TorchAdam:
    """PyTorch's Adam, on the team's mean of each parameter's `grad`."""

    KEPT = ("arrays",)

    def __init__(self, parameters: Iterable[nn.Parameter], betas: tuple[float, float], epsilon: float) -> None:
        self.parameters = list(parameters)
        self._adam = torch.optim.Adam(self.parameters, betas=betas, eps=epsilon, fused=True)
        for parameter in self.parameters:
            parameter.grad = torch.zeros_like(parameter)
            moments = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
            self._adam.state[parameter] = {"step": parameter.new_zeros(()), **moments}

    @property
    def gradients(self) -> list[Tensor]:
        return [parameter.grad for parameter in self.parameters if parameter.grad is not None]

    @property
    def arrays(self) -> list[NDArray[np.float32]]:
        moments = [tensor for parameter in self.parameters for tensor in self._adam.state[parameter].values()]
        return [array_of(tensor) for tensor in (*self.parameters, *self.gradients, *moments)]

    def step(self, rate: float) -> None:
        """Update the parameters, and clear their gradients."""
        for gradient in self.gradients:
            current_team().average(array_of(gradient))
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()
        self._adam.zero_grad(set_to_none=False)


def recipe_like(usual: Recipe, stored: Any) -> Recipe:
    """A dataclass of numbers from its JSON, if each is of the same kind as in `usual` and is not negative."""
    if is_dataclass(usual) and not isinstance(usual, type):
        return replace(usual, **{name: recipe_like(getattr(usual, name), value) for name, value in stored.items()})
    if isinstance(usual, tuple):
        return cast(Recipe, tuple(recipe_like(usual[0], value) for value in stored))
    if type(stored) not in (int, type(usual)) or not 0 <= stored < 1e9:
        raise ValueError("its recipe is out of range")
    return cast(Recipe, stored)


def weights_of(module: nn.Module) -> Arrays:
    return {name: as_array(values.cpu()) for name, values in module.state_dict().items()}


def load_weights(module: nn.Module, arrays: Arrays) -> None:
    for name, values in module.state_dict().items():
        values.copy_(as_tensor(checked(arrays[name], name, np.float32, *values.shape)))


def compositing_weights(tau: Tensor) -> Tensor:
    """From the optical depths (rays, samples)."""
    return -torch.expm1(-tau) * torch.exp(-pad(tau[:, :-1].cumsum(dim=1), (1, 0)))


def quantiles_of(edges: Tensor, shares: Tensor, quantiles: Tensor) -> Tensor:
    """The inverse of each ray's distribution, whose `shares` lie evenly between its `edges` and sum to 1."""
    totals = pad(shares.cumsum(dim=1), (1, 0))
    upper = torch.searchsorted(totals, quantiles.contiguous(), right=True).clamp(1, shares.shape[1])
    below, above = totals.gather(1, upper - 1), totals.gather(1, upper)
    within = ((quantiles - below) / (above - below).clamp_min(1e-12)).clamp(0, 1)
    return edges.gather(1, upper - 1).lerp(edges.gather(1, upper), within)
