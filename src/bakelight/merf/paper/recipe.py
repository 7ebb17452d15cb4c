"""The settings of MERF's released code. Steps in schedules are of its 25,000, and stretch to the budget."""

from dataclasses import dataclass

import numpy as np

from bakelight.geometry.camera import Camera
from bakelight.merf.placement import TO_STORAGE, Placement
from bakelight.training.schedules import between

_STEPS = 25_000


@dataclass(frozen=True)
class Encoder:
    levels: int
    finest: int
    row_bits: int
    coarsest: int = 16
    features: int = 2


@dataclass(frozen=True)
class PaperRecipe:
    planes: int = 2048
    grid: int = 512
    field: Encoder = Encoder(levels=20, finest=8192, row_bits=21)
    proposal: Encoder = Encoder(levels=10, finest=512, row_bits=16)
    intervals: tuple[int, ...] = (64, 64, 32)  # a round; the proposal network serves all but the last
    near: float = 0.2
    far: float = 1e6
    rays: int = 65_536  # a step
    micro_batches: int = 8
    charbonnier: float = 1e-3
    interlevel: float = 1.0
    distortion: float = 0.01
    sparsity: float = 0.01
    sparsity_points: int = 1 << 17
    decay: float = 0.03
    rates: tuple[float, float] = (0.01, 0.001)
    betas: tuple[float, float] = (0.9, 0.99)
    most_gradient: float = 0.001  # the norm, for each network and micro-batch
    culling: tuple[float, float] = (0.0005, 0.005)

    def rate(self, progress: float) -> float:
        warmed = np.sin(np.pi / 2 * min(1, progress * _STEPS / 100))
        return between(*self.rates, progress) * float(0.01 + 0.99 * warmed)

    def least_alpha(self, progress: float) -> float:
        step = progress * _STEPS
        return between(*self.culling, step / 10_000 - 1) if step >= 10_000 else 0


def principal_placement(cameras: list[Camera]) -> Placement:
    """The cameras' principal axes become x, y and z (up), and the cameras just fit in the core."""
    positions = np.array([camera.position for camera in cameras])
    centred = positions - positions.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1].T[::-1].copy()
    axes[2] *= np.sign(np.linalg.det(axes))
    if np.mean([camera.pose[:3, 1] for camera in cameras], axis=0) @ axes[2] > 0:
        axes[1:] *= -1
    return Placement(TO_STORAGE @ axes, positions.mean(axis=0), float(np.abs(centred @ axes.T).max()) or 1.0)
