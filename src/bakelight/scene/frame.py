"""Rendered pixels, as kernels write them and as users get them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bakelight.compute import (
    Buffer,
    clamp,
    device_empty,
    element,
    kernel,
    load,
    maximum,
    store,
)
from bakelight.errors import BakelightError
from bakelight.geometry.camera import Camera
from bakelight.geometry.compositing import background_channels, with_alpha
from bakelight.geometry.normals import normals_from_depth
from bakelight.geometry.rays import camera_rays
from bakelight.scene.metadata import Triple


class Framebuffer(NamedTuple):
    """The flat arrays that kernels render into."""

    pixels: NDArray[np.float32]  # (n, 4)
    depth: NDArray[np.float32]
    background: NDArray[np.float32]  # red, green, blue and 0

    @classmethod
    def blank(cls, count: int, background: Triple) -> "Framebuffer":
        """Allocate `count` uninitialised pixels on the current device."""
        return cls(device_empty((count, 4)), device_empty((count,)), background_channels(background))

    def scale_depth(self, unit: float) -> "Framebuffer":
        """Multiply the depths by `unit` in place, and return this framebuffer."""
        self.depth[...] *= unit
        return self


@dataclass(frozen=True, eq=False)
class Frame:
    """Rendered pixels or rays, as float32 arrays."""

    pixels: NDArray[np.float32]  # (…, 4): `rgb`, then `alpha`
    depth: NDArray[np.float32]  # the mean distance along the ray to what it hit, in world units; 0 for a miss
    background: Triple
    camera: Camera | None = None  # None for a frame from `render_rays`
    surround: Callable[[], NDArray[np.float32]] | None = None  # gives each pixel's own background, (n, 3)

    def __post_init__(self) -> None:
        if self.pixels.shape != (*self.depth.shape, 4) or self.pixels.dtype != np.float32:
            raise BakelightError("a frame needs four float32 channels for each depth")

    def flat(self) -> Framebuffer:
        """The frame as a `Framebuffer`, for kernels."""
        return Framebuffer(self.pixels.ravel().reshape(-1, 4), self.depth.ravel(), background_channels(self.background))

    @property
    def rgb(self) -> NDArray[np.float32]:
        """Colour in [0, 1], on the scene's background or surround."""
        return self.pixels[..., :3]

    @property
    def alpha(self) -> NDArray[np.float32]:
        """Opacity in [0, 1]."""
        return self.pixels[..., 3]

    @cached_property
    def normals(self) -> NDArray[np.float32]:
        """Unit normals (height, width, 3) in world axes that face the camera, and 0 for a miss.

        They are estimated from `depth` when first asked for.
        """
        if self.camera is None:
            raise BakelightError(
                "normals come from neighbouring pixels, and these rays are not a camera's picture.",
                "Use `scene.render(camera)`.",
            )
        return normals_from_depth(self.depth, camera_rays(self.camera)[1])

    def image(self, transparent: bool = False) -> Image.Image:
        """An 8-bit picture, on the background or with straight alpha."""
        if self.depth.ndim != 2:
            raise BakelightError(f"rays of shape {self.depth.shape} are not a picture")
        rgba, flat = np.empty(self.pixels.shape, np.uint8), self.flat()
        if transparent and self.surround:
            flat = flat._replace(pixels=flat.pixels.copy())
            flat.pixels[:, :3] += (1 - flat.pixels[:, 3:]) * (flat.background[:3] - self.surround())
        _to_bytes(self.depth.size, flat, transparent, rgba)
        return Image.fromarray(rgba).convert("RGBA" if transparent else "RGB")


@kernel(grain=1 << 15)
def _to_bytes(pixel: int, frame: Framebuffer, transparent: bool, rgba: Buffer) -> None:
    values = load(frame.pixels, 4 * pixel, 4)
    if transparent:
        alpha = element(values, 3)
        values = with_alpha((values - load(frame.background, 0, 4) * (1.0 - alpha)) / maximum(alpha, 1e-4), alpha)
    store(rgba, 4 * pixel, clamp(values, 0.0, 1.0) * 255.0 + 0.5)
