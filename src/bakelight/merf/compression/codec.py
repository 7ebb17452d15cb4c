"""Encoding a MERF scene's planes and blocks as two entropy-coded streams, and decoding them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bakelight.compression.rans import SYMBOLS, Coder
from bakelight.compute import map_on_threads
from bakelight.merf.compression.stream import CONTEXTS, UNIT_BITS, EncoderTargets, Layout, Model, code_values
from bakelight.merf.grid.masks import block_values_in_use, texels_in_use
from bakelight.merf.grid.scene import Merf
from bakelight.merf.grid.triplane_grid import ABSENT, BLOCK, CHANNELS, DENSITY, MIDDLE, SIDE
from bakelight.scene.container import Arrays, Manifest, checked
from bakelight.scene.metadata import About

_PARTS = ("plane", "block")
_UNIT = 1 << UNIT_BITS
# How much more a term counts where it changes hue and not brightness. Such terms are small, and would be dropped over
# whole surfaces, which stains them. At 4 that error about halves, for much the same PSNR at the same size.
_CHROMA_WEIGHT = 4
_FIT_SAMPLES = 1 << 18  # values
# Fractions of the mean sensitivity that are added to every value's. What training views hardly need may matter from
# elsewhere, and a feature that is saturated, and so seems not to matter, soon does once it errs.
_FLOORS = np.array([0.1, 0.1, 0.1, 0.1, 1, 1, 1, 1], np.float32)


@dataclass(frozen=True, eq=False, repr=False)
class CompressedMerf(Merf):
    """A decoded scene that keeps its streams, so that saving it writes them unchanged."""

    streams: Arrays = field(default_factory=dict)

    @property
    def compressed(self) -> bool:
        return True

    def contents(self) -> tuple[Manifest, Arrays]:
        section, arrays = self.outline()
        return section | {"encoding": "packed"}, arrays | self.streams


def _layouts(scene: Merf) -> tuple[Layout, Layout]:
    grid = scene.triplanes
    planes = Layout(
        texels_in_use(scene.occupied, grid.plane_resolution)[:, None], np.full((3, 3), ABSENT, np.int32), BLOCK
    )
    table, indices = np.pad(grid.table, (1, 0), constant_values=ABSENT), grid.corners() // BLOCK + 1
    below = np.column_stack([table[tuple((indices - axis).T)] for axis in np.eye(3, dtype=np.intp)])
    return planes, Layout(block_values_in_use(scene.occupied, grid), np.ascontiguousarray(below), SIDE)


def _with_values(scene: Merf, values: list[NDArray[np.uint8]], streams: Arrays) -> CompressedMerf:
    grid = scene.triplanes._replace(planes=values[0][:, 0], blocks=values[1])
    return replace(CompressedMerf.of(scene), triplanes=grid, streams=streams)


class MerfEncoder:
    """Encodes one scene at any `rd_lambda`. `sensitivities` have the shapes of its planes and its blocks."""

    def __init__(self, scene: Merf, sensitivities: tuple[NDArray[np.float32], NDArray[np.float32]]) -> None:
        self._scene, self._layouts = scene, _layouts(scene)
        self._values = [array.ravel() for array in (scene.triplanes.planes, scene.triplanes.blocks)]
        self._sensitivities = [array.ravel() for array in sensitivities]
        self._models = list(map(_fit_model, self._layouts, self._values, self._sensitivities))
        counts = [max(int(np.count_nonzero(layout.used)), 1) for layout in self._layouts]
        sums = [array.reshape(-1, CHANNELS).sum(axis=0, dtype=np.float64) for array in sensitivities]
        self._floors = [(_FLOORS * total / count).astype(np.float32) for total, count in zip(sums, counts, strict=True)]
        self.values_in_use = sum(counts)

    def encode(self, rd_lambda: float, chroma_weight: float = _CHROMA_WEIGHT) -> CompressedMerf:
        """The scene as it decodes after quantising to minimise error + `rd_lambda` · bits."""

        def encode_part(part: int) -> tuple[NDArray[np.uint8], Arrays]:
            layout, model = self._layouts[part], self._models[part]
            basis = model.basis / _UNIT
            inverse_basis, basis_squared = (
                np.ascontiguousarray(matrix, np.float32) for matrix in (np.linalg.inv(basis), basis.T**2)
            )
            basis_squared[:DENSITY] += (chroma_weight - 1) * basis[:, :DENSITY].var(axis=1)
            targets = EncoderTargets(
                self._values[part],
                self._sensitivities[part],
                inverse_basis,
                basis_squared,
                self._floors[part],
                np.float32(rd_lambda),
            )
            coder = Coder.writer((2 * CHANNELS + 1) * layout.used.size)
            values = code_values(layout, model, targets, coder)
            stream, frequencies = coder.finish_encoding(CONTEXTS)
            arrays: Arrays = {"stream": stream, "frequencies": frequencies, "model": np.vstack(model)}
            return values, {f"{_PARTS[part]}_{name}": array for name, array in arrays.items()}

        (planes, first), (blocks, second) = map_on_threads(encode_part, range(len(_PARTS)))
        return _with_values(self._scene, [planes, blocks], first | second)


def _fit_model(layout: Layout, values: NDArray[np.uint8], sensitivity: NDArray[np.float32]) -> Model:
    """Fit the predictor by least squares, and a basis that decorrelates its residuals, the largest term first."""
    used, columns = layout.used, layout.used.shape[3]
    indices = np.random.default_rng(0).integers(max(used.size, 1), size=min(used.size, 4 * _FIT_SAMPLES))
    indices = indices[(indices % columns > 0) & (indices // columns % used.shape[2] > 0)] if used.size else indices
    indices = indices[used.flat[indices] & used.flat[indices - 1] & used.flat[indices - columns]]
    if len(indices) < 100:
        return Model(
            np.full(CHANNELS, MIDDLE, np.int32),
            np.full(CHANNELS, _UNIT, np.int32),
            _UNIT * np.eye(CHANNELS, dtype=np.int32),
        )
    current, left, above = (values.reshape(-1, CHANNELS)[indices - back].astype(np.float32) for back in (0, 1, columns))
    centre = current.mean(axis=0).round()
    current, neighbours = current - centre, (left + above) / 2 - centre
    pull = np.clip((current * neighbours).sum(axis=0) / (np.square(neighbours).sum(axis=0) + 1e-9), 0, 1)
    weights = np.sqrt(sensitivity.reshape(-1, CHANNELS)[indices]).mean(axis=0, dtype=np.float64)
    weights = np.maximum(weights / (weights.max() + 1e-30), 0.05)
    covariance = np.cov(((current - pull * neighbours) * weights).T) + 1e-6 * np.diag(np.arange(CHANNELS))
    others = np.arange(CHANNELS) != DENSITY
    covariance[DENSITY, others] = covariance[others, DENSITY] = 0  # its sensitivity varies apart from theirs
    basis = np.linalg.eigh(covariance)[1].T[::-1] / weights
    basis /= np.linalg.norm(basis, axis=1, keepdims=True)
    rounded: list[NDArray[Any]] = [
        np.ascontiguousarray(np.round(a), np.int32) for a in (centre, pull * _UNIT, basis * _UNIT)
    ]
    if np.linalg.cond(rounded[2]) > 200:
        rounded[2] = _UNIT * np.eye(CHANNELS, dtype=np.int32)
    return Model(*rounded)


def read_compressed(section: Manifest, arrays: Arrays, about: About) -> CompressedMerf:
    """Decode a compressed scene from its file's manifest section and arrays."""
    scene = Merf.outlined(section, arrays, about)

    def read_part(job: tuple[str, Layout]) -> NDArray[np.uint8]:
        name, layout = job
        rows = checked(arrays[f"{name}_model"], "a model", np.int32, CHANNELS + 2, CHANNELS)
        frequencies = checked(arrays[f"{name}_frequencies"], "a table", np.uint16, CONTEXTS, SYMBOLS)
        coder = Coder.reader(checked(arrays[f"{name}_stream"], "a stream", np.uint8, -1), frequencies)
        values = code_values(layout, Model(rows[0], rows[1], rows[2:]), EncoderTargets.none(), coder)
        coder.require_end()
        return values

    streams = {name: array for name, array in arrays.items() if name.startswith(_PARTS)}
    return _with_values(scene, map_on_threads(read_part, zip(_PARTS, _layouts(scene), strict=True)), streams)
