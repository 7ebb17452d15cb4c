"""The settings of the PlenOctrees code, by stage. Lengths are in its data sets' units."""

from dataclasses import dataclass

from bakelight.config import option


@dataclass(frozen=True, kw_only=True)
class MlpConfig:
    """Training the coarse and the fine MLP, with the paper's values for NeRF-synthetic."""

    frequencies: int = option(10, "Octaves of the positional encoding.", 1, 16)
    layers: int = option(8, "Hidden layers of each MLP.", 1, 16)
    width: int = option(256, "Units in each of them.", 4, 1024)
    skip: int = option(5, "The layer whose output gets the encoding again.", 1)
    coarse_samples: int = option(64, "Stratified samples on a ray.", 4, 1024)
    fine_samples: int = option(128, "More samples, drawn by the coarse MLP's weights.", 4, 1024)
    near: float = option(2.0, "Where rays start.")
    far: float = option(6.0, "Where they end.")
    rays_per_step: int = option(1024, "All from one photo.", 1, stored_as="rays")
    lr: tuple[float, float] = option(
        (5e-4, 5e-6), "Adam's, from the start to the end on a log scale.", 1e-12, stored_as="rates"
    )
    sparsity_weight: float = option(1e-3, "The paper's β, for its prior on random points.", stored_as="sparsity")
    sparsity_points: int = option(10_000, "How many of them a step.", 1)
    sparsity_length: float = option(0.05, "The paper's λ: the length over which their opacity is taken.")
    sparsity_radius: float = option(1.5, "Half the side of the cube that holds them.")
    half_side: float = option(1.5, "Of the box that extraction starts from, unless the data set gives one.", 1e-6)


@dataclass(frozen=True, kw_only=True)
class DenseExtractConfig:
    """Extracting a tree from a dense grid."""

    resolution: int = option(512, "Cells a side, unless --resolution is given.", 4, 1024)
    min_opacity: float = option(
        0.1, "Across a cell of half the resolution, for a point to count towards the box.", 0, 0.999, "least_opacity"
    )
    min_weight: float = option(0.001, "A cell stays if some ray gives it this weight.", 0, 1, "least_weight")
    strict_min_weight: float = option(
        0.01, "The same for the smaller variants, whose value was not published.", 0, 1, "strict_weight"
    )
    samples: int = option(256, "Random points whose mean fills a leaf.", 1, 1024)


@dataclass(frozen=True, kw_only=True)
class SgdConfig:
    """Fine-tuning the tree by plain SGD, on one whole photo a step."""

    lr: float = option(1e7 / (800 * 800 * 3), "On the summed squared error. The paper's 10⁷ is on the mean.")
    gaussian_lr_scale: float = option(100.0, "A basis of spherical Gaussians needs this much more.")
    epochs: int = option(80, "The most passes over the photos.", 1)
    epochs_per_validation: int = option(2, "Tuning ends at the first validation that is no better.", 1)
    step_fraction: float = option(0.4, "With --steps N, make tunes for at most this fraction of N.", 0, 100)


@dataclass(frozen=True, kw_only=True)
class TanksAndTemplesConfig:
    """For a data set with a box, these are the defaults of the keys of the same names in `train` and `tune`."""

    near: float = option(0.0, "Where rays start.")
    far: float = option(4.0, "Where they end, unless the box lies further from a camera.")
    sparsity_length: float = option(0.2, "The paper's λ.")
    sparsity_radius: float = option(5.0, "Half the side of the cube of random points.")
    lr: float = option(1.5e6 / (1920 * 1080 * 3), "Of tuning, on the summed squared error.")
    epochs: int = option(40, "The most passes over the photos in tuning.", 1)


@dataclass(frozen=True)
class OctreePaperConfig:
    """The published recipe for an object."""

    train: MlpConfig = MlpConfig()
    extract: DenseExtractConfig = DenseExtractConfig()
    tune: SgdConfig = SgdConfig()
    tanks_and_temples: TanksAndTemplesConfig = TanksAndTemplesConfig()
