"""What both methods' PyTorch modules share: rays as tensors, and autograd through the hand-written kernels."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from os import PathLike
from typing import Any, Literal, NamedTuple, overload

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
from bakelight.scene.frame import Framebuffer
from bakelight.scene.metadata import About
from bakelight.scene.scene import Scene
from bakelight.training.losses import NO_UPSTREAM, Losses, Upstream

Vectors = Tensor | ArrayLike


class Rendering(NamedTuple):
    """What a module returns with `depth=True`. Both carry gradients."""

    rgba: Tensor  # (…, 4), on the scene's background
    depth: Tensor  # (…): as `Frame.depth`, the mean distance along the ray in world units, and 0 for a miss


class SceneModule(nn.Module, ABC):
    """A scene whose values are parameters. It computes wherever they are, so move it with `to`."""

    about: About

    def forward(self, origins: Vectors, directions: Vectors, *, depth: bool = False) -> Tensor | Rendering:
        """RGBA (…, 4) on the scene's background for world rays (…, 3), or with `depth` a `Rendering`.

        Gradients reach the parameters alone.
        """
        origins, directions = self.vectors(origins), self.vectors(directions)
        if origins.shape not in ((3,), directions.shape):
            raise BakelightError(f"{tuple(origins.shape)} origins do not fit {tuple(directions.shape)} directions")
        if not bool(directions.any(dim=-1).all()):
            raise BakelightError("rays need directions that are not zero")
        unit_directions = nn.functional.normalize(directions.reshape(-1, 3), eps=1e-300)
        traced = self.trace(*self.rays(origins.expand_as(directions).reshape(-1, 3), unit_directions))
        rgba = traced.rgba.reshape(*directions.shape[:-1], 4)
        return Rendering(rgba, traced.depth.reshape(directions.shape[:-1])) if depth else rgba

    @overload
    def render(self, camera: Camera, *, depth: Literal[False] = False) -> Tensor: ...

    @overload
    def render(self, camera: Camera, *, depth: Literal[True]) -> Rendering: ...

    def render(self, camera: Camera, *, depth: bool = False) -> Tensor | Rendering:
        """RGBA (height, width, 4), or with `depth` a `Rendering`."""
        return self.forward(*camera_rays(camera), depth=depth)

    def save(self, path: str | PathLike[str]) -> None:
        self.scene().save(path)

    def trace(self, origins: Tensor, directions: Tensor) -> Rendering:
        """Render rays that are already in the kernels' space."""
        call = _Call(self, self.structure)
        return Rendering(*_Trace.apply(call, origins, directions, *self.values()))  # type: ignore[no-untyped-call]

    def values(self) -> list[Tensor]:
        """The parameters, or what `torch.func.functional_call` has substituted for them.

        The kernels check no bounds, so anything of another shape is refused here.
        """
        values = [getattr(self, name) for name in self.shapes]
        for (name, shape), value in zip(self.shapes.items(), values, strict=True):
            if (value.shape, value.dtype, value.device) != (shape, torch.float32, values[0].device):
                raise BakelightError(
                    f"`{name}` is {value.dtype} of shape {tuple(value.shape)} on {value.device}.",
                    f"It must stay float32 of shape {shape}, on the same device as the other parameters.",
                )
        return values

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def computing(self) -> AbstractContextManager[Any]:
        """A context in which kernels run on the parameters' device."""
        return _on_device_of(self.values()[0])

    def finite_values(self) -> list[NDArray[np.float32]]:
        """Each parameter on the host, which on a CPU is its own memory."""
        if not all(bool(values.isfinite().all()) for values in self.parameters()):
            raise BakelightError("the parameters hold a NaN or an infinity.", "Lower the learning rate.")
        return [floats_on_host(values) for values in self.parameters()]

    def vectors(self, values: Vectors) -> Tensor:
        """Checked (…, 3) vectors on the parameters' device, in float64 since a far-off world position needs it."""
        tensor = values.detach() if isinstance(values, Tensor) else torch.from_numpy(np.array(values, np.float64))
        vectors = tensor.to(self.device, torch.float64)
        if vectors.shape[-1:] != (3,) or not bool((vectors.abs() < 1e30).all()):
            raise BakelightError(
                f"points and directions must be finite and of shape (…, 3), not {tuple(vectors.shape)}"
            )
        return vectors

    @abstractmethod
    def scene(self) -> Scene:
        """A copy of the module as an ordinary scene."""

    @property
    @abstractmethod
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each parameter, by name, in the order of `values`."""

    @property
    @abstractmethod
    def structure(self) -> object:
        """All of the scene but its values. It is another object after any change to what they mean."""

    @abstractmethod
    def rays(self, origins: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
        """Transform world rays to the kernels' space."""

    @abstractmethod
    def draw(self, values: Sequence[Tensor], rays: Rays) -> Framebuffer:
        """Render the scene with these values. Depths are in world units."""

    @abstractmethod
    def add_gradients(
        self, values: Sequence[Tensor], rays: Rays, upstream: Upstream, losses: Losses, sums: list[Any]
    ) -> None:
        """Backpropagate a gradient of `draw`'s output to the values, and add it to their arrays in `sums`."""

    def passes(self, pixels: Tensor) -> Tensor | float:
        """The factor on each pixel's gradient: 0 where it is clipped, and otherwise 1."""
        return 1.0


def floats_on_host(values: Vectors) -> NDArray[np.float32]:
    return np.ascontiguousarray(values.detach().cpu().numpy() if isinstance(values, Tensor) else values, np.float32)


def rays_within(
    box: Box, origins: Tensor, directions: Tensor, rotation: ArrayLike | None = None
) -> tuple[Tensor, Tensor]:
    """Transform world rays into the box's space, then rotate them, and return them as float32."""
    parts = origins.new_tensor(box.offset) + origins.new_tensor(box.scale) * origins, directions
    origins, directions = ((v if rotation is None else v @ v.new_tensor(rotation).T).float() for v in parts)
    return origins, directions


def upstream_of(grad_pixels: Tensor | None, grad_depth: Tensor | None) -> Upstream:
    """Wrap gradient tensors for the kernels. None stands for an output that the loss does not use."""
    return Upstream(
        NO_UPSTREAM.pixels if grad_pixels is None else array_of(grad_pixels),
        NO_UPSTREAM.depth if grad_depth is None else array_of(grad_depth),
    )


def _on_device_of(tensor: Tensor) -> AbstractContextManager[Any]:
    return on_device("auto" if tensor.device.type == "cpu" and is_emulating() else tensor.device.type)


@dataclass(frozen=True, eq=False)
class _Call:
    module: SceneModule
    structure: object  # as it was when the rays were rendered


class _Trace(torch.autograd.Function):
    """Autograd through a module's kernels.

    The transforms of `torch.func` wrap tensors, and kernels can read their memory only inside a `forward`.
    """

    @staticmethod
    def forward(call: _Call, origins: Tensor, directions: Tensor, *values: Tensor) -> tuple[Tensor, Tensor]:
        with _on_device_of(values[0]):
            target = call.module.draw(values, Rays(array_of(origins), array_of(directions)))
            return tensor_of(target.pixels), tensor_of(target.depth)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
        context.call = inputs[0]
        context.save_for_backward(output[0], *inputs[1:])
        context.set_materialize_grads(False)  # so that an unused depth costs nothing

    @staticmethod
    def backward(context: Any, *grad_outputs: Tensor | None) -> tuple[Tensor | None, ...]:
        call, (pixels, *inputs), (grad_pixels, grad_depth) = context.call, context.saved_tensors, grad_outputs
        if call.module.structure is not call.structure:
            raise BakelightError("the scene's shape has changed since these rays were rendered")
        grad_pixels = None if grad_pixels is None else grad_pixels * call.module.passes(pixels)
        return None, None, None, *_TraceGradient.apply(call, grad_pixels, grad_depth, *inputs)  # type: ignore[no-untyped-call]


class _TraceGradient(torch.autograd.Function):
    """The backward pass of `_Trace`, as a function of its own so that its tensors are unwrapped too."""

    @staticmethod
    def forward(
        call: _Call,
        grad_pixels: Tensor | None,
        grad_depth: Tensor | None,
        origins: Tensor,
        directions: Tensor,
        *values: Tensor,
    ) -> tuple[Tensor, ...]:
        losses = Losses.of(call.module.about.background, alpha=0, photometric=0, min_weight=-1)
        with _on_device_of(values[0]):
            sums = [device_zeros(tuple(value.shape)) for value in values]  # untouched pages cost nothing
            rays = Rays(array_of(origins), array_of(directions))
            call.module.add_gradients(values, rays, upstream_of(grad_pixels, grad_depth), losses, sums)
            return tuple(map(tensor_of, sums))

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        """Nothing is kept, since there is no second derivative."""

    @staticmethod
    def backward(context: Any, *grad_outputs: Tensor) -> None:
        raise BakelightError("rendering has no second derivative.", "Detach its gradient before using that in a loss.")
