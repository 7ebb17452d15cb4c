"""The settings of MERF's released code. Steps in schedules are of its 25,000, and stretch to the budget."""

from dataclasses import dataclass

import numpy as np

from bakelight.config import option
from bakelight.training.config import log_lerp

_STEPS = 25_000


@dataclass(frozen=True)
class HashEncoderConfig:
    """A network's hash grid."""

    levels: int = option(20, "Their resolutions grow by a constant factor.", 1, 64)
    finest_resolution: int = option(8192, "Cells a side of the last level.", 1, 1 << 16, "finest")
    log2_table_size: int = option(21, "Rows per level.", 4, 22, "row_bits")
    coarsest_resolution: int = option(16, "Cells a side of the first level.", 1, 1 << 16, "coarsest")
    features: int = option(2, "Values in a row: 2 or 4.", 2, 4)


@dataclass(frozen=True, kw_only=True)
class VirtualGridConfig:
    """Training virtual planes and a virtual grid, which an MLP stands for, by proposal sampling."""

    planes: int = option(2048, "Texels a side, unless --planes is given.", 0, 4096)
    grid: int = option(512, "Cells a side, unless --grid is given.", 0, 4096)
    intervals: tuple[int, ...] = option(
        (64, 64, 32), "Samples on a ray in each round. The proposal network serves all but the last.", 2, 256
    )
    near: float = option(0.2, "Where rays start, in a frame whose unit cube just holds the cameras.", 1e-6)
    far: float = option(1e6, "Where they end.", 1e-6)
    rays_per_step: int = option(65_536, "Drawn uniformly from all the photos.", 1, stored_as="rays")
    micro_batches: int = option(8, "A step's gradient is the mean of so many, each clipped by itself.", 1)
    charbonnier_epsilon: float = option(1e-3, "Errors under this count as squares.", stored_as="charbonnier")
    interlevel_weight: float = option(1.0, "Makes the proposals bound the final weights.", stored_as="interlevel")
    distortion_weight: float = option(0.01, "Gathers a ray's weight into one surface.", stored_as="distortion")
    sparsity_weight: float = option(0.01, "On the opacity of random points.", stored_as="sparsity")
    sparsity_points: int = option(1 << 17, "How many such points each micro-batch has.", 1)
    weight_decay: float = option(0.03, "On the mean square of each level of the hash tables.", stored_as="decay")
    lr: tuple[float, float] = option(
        (0.01, 0.001), "Adam's first and last learning rates, on a log scale.", 1e-12, stored_as="rates"
    )
    betas: tuple[float, float] = option((0.9, 0.99), "Adam's decay rates.", 0, 0.999999)
    max_gradient_norm: float = option(0.001, "For each network and micro-batch.", stored_as="most_gradient")
    culling: tuple[float, float] = option(
        (0.0005, 0.005),
        "Fainter samples are dropped, from 40% of the budget, by a bound that rises until 80%.",
        1e-12,
        1,
    )
    field: HashEncoderConfig = HashEncoderConfig()
    proposal: HashEncoderConfig = HashEncoderConfig(levels=10, finest_resolution=512, log2_table_size=16)

    def lr_at(self, progress: float) -> float:
        """The learning rate, with a warm-up over 100 steps."""
        warmed = np.sin(np.pi / 2 * min(1, progress * _STEPS / 100))
        return log_lerp(*self.lr, progress) * float(0.01 + 0.99 * warmed)

    def min_alpha_at(self, progress: float) -> float:
        """The alpha below which samples are culled."""
        step = progress * _STEPS
        return log_lerp(*self.culling, step / 10_000 - 1) if step >= 10_000 else 0


@dataclass(frozen=True)
class MerfPaperConfig:
    """The paper's preset for a place."""

    train: VirtualGridConfig = VirtualGridConfig()
