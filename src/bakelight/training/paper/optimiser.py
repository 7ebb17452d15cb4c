"""Uniformly sampled batches, and PyTorch's Adam with a state dictionary."""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from bakelight.compute import current_group, to_device
from bakelight.compute.dense import array_of, new_tensor
from bakelight.training.data.images import BLOCK
from bakelight.training.data.sampler import seed_for
from bakelight.training.state import StateDict, copy_all_into, numbered


class StepRandom:
    """The random numbers of one step."""

    def __init__(self, seed: int, step: int) -> None:
        self.random = np.random.default_rng(seed_for(seed, step))

    def uniform(self, *shape: int) -> Tensor:
        return new_tensor(self.random.random(shape, np.float32))

    def pixels(self, blocks: NDArray[np.int32], count: int) -> NDArray[np.int32]:
        """The view, column and row of `count` pixels drawn uniformly from these blocks, on the current device."""
        corners = self.random.choice(blocks, count)
        corners[:, 1:] += self.random.integers(0, BLOCK, (count, 2), np.int32)
        return to_device(corners)


class TorchAdam:
    """PyTorch's Adam, on each parameter's `grad` averaged over the process group."""

    def __init__(self, parameters: Iterable[nn.Parameter], betas: tuple[float, float], epsilon: float) -> None:
        self.parameters = list(parameters)
        self._adam = torch.optim.Adam(self.parameters, betas=betas, eps=epsilon, fused=True)
        for parameter in self.parameters:
            parameter.grad = torch.zeros_like(parameter)
            moments = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
            self._adam.state[parameter] = {"step": parameter.new_zeros(()), **moments}

    def state_dict(self) -> StateDict:
        return numbered(self._arrays())

    def load_state_dict(self, state: StateDict) -> None:
        copy_all_into(self._arrays(), state)

    @property
    def gradients(self) -> list[Tensor]:
        return [parameter.grad for parameter in self.parameters if parameter.grad is not None]

    def _arrays(self) -> list[NDArray[np.float32]]:
        moments = [tensor for parameter in self.parameters for tensor in self._adam.state[parameter].values()]
        return [array_of(tensor) for tensor in (*self.parameters, *self.gradients, *moments)]

    def step(self, lr: float) -> None:
        """Update the parameters, and clear their gradients."""
        for gradient in self.gradients:
            current_group().all_reduce_mean(array_of(gradient))
        self._adam.param_groups[0]["lr"] = lr
        self._adam.step()
        self._adam.zero_grad(set_to_none=False)
