"""What both methods' PyTorch modules share: rays as tensors, and any gradient as a loss that the kernels know."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from os import PathLike
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from bakelight.compute import device_zeros, on_device
from bakelight.compute.dense import array_of, tensor_of
from bakelight.compute.devices import is_emulating
from bakelight.errors import BakelightError
from bakelight.geometry.camera import Camera
from bakelight.geometry.rays import Box, Rays, camera_rays
from bakelight.scene.interface import About, Scene
from bakelight.training.losses import Losses

Vectors = Tensor | ArrayLike


class SceneModule(nn.Module, ABC):
    """A scene whose values are parameters. It computes wherever they are, so move it with `to`."""

    about: About

    def forward(self, origins: Vectors, directions: Vectors) -> Tensor:
        """RGBA (…, 4) on the scene's background, for world rays (…, 3). Gradients reach the parameters alone."""
        starts, ways = self.vectors(origins), self.vectors(directions)
        if starts.shape not in ((3,), ways.shape):
            raise BakelightError(f"{tuple(starts.shape)} origins do not fit {tuple(ways.shape)} directions")
        if not bool(ways.any(dim=-1).all()):
            raise BakelightError("rays need directions that are not zero")
        flat = starts.expand_as(ways).reshape(-1, 3), nn.functional.normalize(ways.reshape(-1, 3), eps=1e-300)
        with self.computing():
            rays = self.rays(*flat)
        return self.trace(rays).reshape(*ways.shape[:-1], 4)

    def render(self, camera: Camera) -> Tensor:
        """RGBA (height, width, 4)."""
        return self.forward(*camera_rays(camera))

    def save(self, path: str | PathLike[str]) -> None:
        self.scene().save(path)

    def trace(self, rays: Rays) -> Tensor:
        """For rays as the kernels take them."""
        pixels: Tensor = _Trace.apply(self, rays, *self.parameters())  # type: ignore[no-untyped-call]
        return pixels

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def computing(self) -> AbstractContextManager[Any]:
        if any(parameter.dtype != torch.float32 or not parameter.is_contiguous() for parameter in self.parameters()):
            raise BakelightError("the parameters must stay float32 and contiguous")
        return on_device("auto" if self.device.type == "cpu" and is_emulating() else self.device.type)

    def finite_values(self) -> list[NDArray[np.float32]]:
        """Each parameter on the host, which on a CPU is its own memory."""
        if not all(bool(values.isfinite().all()) for values in self.parameters()):
            raise BakelightError("the parameters hold a NaN or an infinity.\nLower the learning rate.")
        return [floats_on_host(values) for values in self.parameters()]

    def vectors(self, values: Vectors) -> Tensor:
        """As float64 beside the parameters, since a far-off world position needs it."""
        given = values.detach() if isinstance(values, Tensor) else torch.from_numpy(np.array(values, np.float64))
        vectors = given.to(self.device, torch.float64)
        if vectors.shape[-1:] != (3,) or not bool((vectors.abs() < 1e30).all()):
            raise BakelightError(
                f"points and directions must be finite and of shape (…, 3), not {tuple(vectors.shape)}"
            )
        return vectors

    @abstractmethod
    def scene(self) -> Scene:
        """A copy, as an ordinary scene."""

    @abstractmethod
    def rays(self, origins: Tensor, directions: Tensor) -> Rays: ...

    @abstractmethod
    def pixels(self, rays: Rays) -> NDArray[np.float32]: ...

    @abstractmethod
    def add_gradients(
        self, rays: Rays, truth: NDArray[np.float32], trust: NDArray[np.float32], losses: Losses, sums: list[Any]
    ) -> None:
        """Add that of each ray's loss times its `trust`, to one array for each parameter."""

    def passes(self, pixels: Tensor) -> Tensor | float:
        """0 where a pixel is clipped, and else 1."""
        return 1.0


def floats_on_host(values: Vectors) -> NDArray[np.float32]:
    return np.ascontiguousarray(values.detach().cpu().numpy() if isinstance(values, Tensor) else values, np.float32)


def rays_within(box: Box, origins: Tensor, directions: Tensor, rotation: ArrayLike | None = None) -> Rays:
    parts = origins.new_tensor(box.offset) + origins.new_tensor(box.scale) * origins, directions
    return Rays(*(array_of((v if rotation is None else v @ v.new_tensor(rotation).T).float()) for v in parts))


class _Trace(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, module: SceneModule, rays: Rays, *parameters: Tensor) -> Tensor:
        with module.computing():
            pixels = tensor_of(module.pixels(rays))
        # What is saved is checked for changes in place, but hooks, as in checkpointing, hand back other objects.
        context.module, context.rays, context.parameters = module, rays, parameters
        context.save_for_backward(pixels, *parameters)
        return pixels

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *by_pixels: Tensor) -> tuple[Tensor | None, ...]:
        """Half the squared difference from `pixel − direction` has that direction as its gradient."""
        module, parameters, pixels = context.module, context.parameters, context.saved_tensors[0]
        if any(now is not then for now, then in zip(module.parameters(), parameters, strict=True)):
            raise BakelightError("the scene's shape has changed since these rays were rendered")
        upstream = by_pixels[0] * module.passes(pixels)
        size = upstream.abs().amax(dim=1)
        truth = pixels - upstream / size.clamp_min(1e-30)[:, None]
        losses = Losses.of(module.about.background, alpha=1, huber=2, least_weight=-1)
        with module.computing():
            sums = [device_zeros(tuple(parameter.shape)) for parameter in parameters]  # untouched pages cost nothing
            module.add_gradients(context.rays, array_of(truth), array_of(size), losses, sums)
            return None, None, *map(tensor_of, sums)
