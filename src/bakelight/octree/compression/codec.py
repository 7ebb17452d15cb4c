"""The octree's codec: quantising its leaves' values at an `rd_lambda`, encoding them, and decoding them."""

from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compression.rans import SYMBOLS
from bakelight.geometry.camera import Camera
from bakelight.geometry.harmonics import CONSTANT_HARMONIC
from bakelight.geometry.ndc import Space
from bakelight.octree.compression import colour_space, entropy
from bakelight.octree.compression.colour_space import TERMS, transform
from bakelight.octree.compression.lobes import LobeQuantiser
from bakelight.octree.compression.pyramid import ZERO, Pyramid, Quantised, Quantiser, Targets
from bakelight.octree.compression.view_directions import ViewDirections
from bakelight.octree.tree.octree import Octree, read_space
from bakelight.octree.tree.topology import Topology, levels_of
from bakelight.scene.container import Arrays, Manifest, checked
from bakelight.scene.metadata import About

_GROUP = 4  # terms
_FAINT_TAU = 0.15  # density is coded linearly below this optical depth of a typical leaf, and by its log above
_DENSITY_STEP = 0.03
_DENSITY_IMPORTANCE = 0.055  # the squared change in colour that letting a ray through typically makes
_MIN_SLOPE = 0.003
_MIN_GROUP_ENERGY = 0.0005  # of the lobes' energy. A group with less is not worth its memory and shading


class Parts(NamedTuple):
    """A tree's quantised values, in the three sets that are quantised separately."""

    base: Quantised
    density: Quantised
    lobes: Quantised
    kept: NDArray[np.bool_]  # (3, TERMS // _GROUP): the groups of terms that are stored


class Codec:
    """Quantises and encodes trees. It is fitted to one tree, and then serves any with the same topology."""

    def __init__(self, tree: Octree, weights: NDArray[np.float32], cameras: list[Camera]) -> None:
        """`weights` are each leaf's fraction of all the compositing weight in the views that matter."""
        self._tree, self._quantiser = tree, Quantiser(tree.topology)
        sides = (tree.cube_side * 0.5 ** levels_of(tree.topology.cells)).astype(np.float32)
        self._faint = np.float32(_FAINT_TAU / np.median(sides))
        self._densities = self._faint * np.expm1(np.arange(256, dtype=np.float32) * np.float32(_DENSITY_STEP))
        tau = tree.density * sides
        opacity = np.maximum(-np.expm1(-tau), np.float32(0.02))
        colour = 0.5 + 0.5 * np.tanh(tree.coefficients[:, :, 0].astype(np.float32) * np.float32(CONSTANT_HARMONIC / 2))
        slope = np.square(colour * (1 - colour)).sum(axis=1) / 3 + np.float32(_MIN_SLOPE)
        self._colour_importance = weights * np.sqrt(opacity) * slope
        change = (tau + self._faint * sides) * np.float32(_DENSITY_STEP)
        self._density_importance = (
            weights / opacity * change**2 * np.exp(-1.5 * np.minimum(tau, 3)) * _DENSITY_IMPORTANCE
        )
        views = ViewDirections.of(tree, cameras)
        self._space = colour_space.fit(tree.coefficients, self._colour_importance, views.all_views)
        self._colour_importance *= np.float32(colour_space.UNIT**2)
        terms = self._space.terms(tree.coefficients)
        self._lobes = LobeQuantiser(self._quantiser, terms, self._colour_importance, self._space, views)
        self._density = self._density_targets(tree)

    def parts_at(self, rd_lambda: float) -> Parts:
        """Quantise all the values of the tree that the codec was fitted to."""
        lobes, bases = self._lobes.quantise(rd_lambda)
        density = self._quantiser.quantise(self._density, rd_lambda)
        return Parts(self._quantised_bases(bases, rd_lambda), density, lobes, self._kept(lobes))

    def base_at(self, tree: Octree, rd_lambda: float) -> Quantised:
        """Quantise this tree's base colours."""
        return self._quantised_bases(self._space.terms(tree.coefficients)[:, :, 0], rd_lambda)

    def density_at(self, tree: Octree, rd_lambda: float) -> Quantised:
        """Quantise this tree's densities."""
        return self._quantiser.quantise(self._density_targets(tree), rd_lambda)

    def densities_of(self, density: Quantised) -> NDArray[np.float32]:
        """The leaf densities that these decode to."""
        return np.asarray(self._densities[density.values[self._quantiser.nodes :, 0]], np.float32)

    def tree_of(self, parts: Parts) -> Octree:
        """The tree that these parts decode to."""
        values = self._joined(parts, attrgetter("values"))[self._quantiser.nodes :]
        return _decoded(self._tree.topology, values, self._tables(parts), self._tree.space, self._tree.about)

    def stored(self, parts: Parts) -> tuple[Manifest, Arrays]:
        """Entropy-code the parts, as the manifest section and the arrays of a file."""
        grades = np.column_stack([parts.base.grades, parts.density.grades, parts.lobes.grades])
        residuals = entropy.LeafResiduals(self._joined(parts, attrgetter("residuals")), grades)
        stream, frequencies = entropy.encode(self._quantiser.pyramid, residuals)
        arrays = {"nodes": self._tree.topology.nodes, **self._tables(parts)}
        return self._tree.section("packed"), arrays | {"frequencies": frequencies, "stream": stream}

    def _density_targets(self, tree: Octree) -> Targets:
        levels = np.minimum(np.log1p(tree.density / self._faint) / np.float32(_DENSITY_STEP), 255) - ZERO
        return self._quantiser.averaged(levels.astype(np.float16)[:, None], self._density_importance)

    def _quantised_bases(self, bases: NDArray[np.float16], rd_lambda: float) -> Quantised:
        targets = self._quantiser.averaged(bases, self._colour_importance, self._space.shifts[:, 0])
        return self._quantiser.quantise(targets, rd_lambda)

    def _kept(self, lobes: Quantised) -> NDArray[np.bool_]:
        """Flag the groups of terms that carry enough energy, at this quantisation, to be stored."""
        stride = len(self._colour_importance) // 100_000 + 1
        values = lobes.values[self._quantiser.nodes :][::stride].astype(np.float32) - ZERO
        energy = self._colour_importance[::stride] @ np.square(values) * 4.0 ** self._space.shifts.ravel()
        kept: NDArray[np.bool_] = energy.reshape(3, -1, _GROUP).sum(axis=2) > _MIN_GROUP_ENERGY * energy.sum()
        kept[:, 0] = True
        return kept

    def _lobe_order(self, parts: Parts) -> NDArray[np.intp]:
        """The lobes that are kept, strongest first, as tint × TERMS + term."""
        lobes = np.flatnonzero(parts.kept.repeat(_GROUP, axis=1) & (np.arange(TERMS) > 0) & (self._space.strengths > 0))
        return lobes[np.argsort(-self._space.strengths.flat[lobes], kind="stable")]

    def _joined(self, parts: Parts, of: Callable[[Quantised], NDArray[Any]]) -> NDArray[Any]:
        return np.hstack([of(parts.base), of(parts.density), of(parts.lobes).take(self._lobe_order(parts), axis=1)])

    def _tables(self, parts: Parts) -> Arrays:
        slot_of_term, terms = parts.kept.repeat(_GROUP).cumsum() - 1, [0, TERMS, 2 * TERMS, *self._lobe_order(parts)]
        return {
            "density_table": self._densities,
            "tints": self._space.tints.repeat(parts.kept.sum(axis=1), axis=0),
            "lobes": self._space.lobes.reshape(*parts.kept.shape, _GROUP, -1)[parts.kept],
            "mean": self._space.mean,
            "places": slot_of_term[terms].astype(np.uint8),
            "shifts": self._space.shifts.ravel()[terms],
        }


def _decoded(topology: Topology, values: NDArray[np.uint8], tables: Arrays, space: Space, about: About) -> Octree:
    """Build a tree from leaf values in the stream's channels: three of base colour, density, and the lobes."""
    terms = np.einsum("gc,gkb->gkcb", tables["tints"], tables["lobes"]).reshape(-1, tables["mean"].size)
    matrix = np.insert(terms[tables["places"]], 3, 0, axis=0)
    coefficients = transform(values, matrix, tables["mean"].ravel() - ZERO * matrix.sum(axis=0, dtype=np.float64))
    density = tables["density_table"].take(values[:, 3])
    return Octree(
        topology, density, coefficients.reshape(len(values), *tables["mean"].shape), space.box, about, ndc=space.ndc
    )


def read_compressed(section: Manifest, arrays: Arrays, about: About) -> Octree:
    """Decode a compressed tree from its file's manifest section and arrays."""
    topology = Topology(checked(arrays["nodes"], "nodes", np.uint8, -1, 2))
    groups = len(checked(arrays["tints"], "tints", np.float32, -1, 3))
    checked(
        arrays["lobes"],
        "lobes",
        np.float32,
        groups,
        _GROUP,
        checked(arrays["mean"], "mean", np.float32, 3, -1).shape[1],
    )
    slots = checked(arrays["places"], "places", np.uint8, -1)
    if (
        not 3 <= len(slots) <= 3 * TERMS
        or (checked(arrays["density_table"], "density_table", np.float32, 256) < 0).any()
    ):
        raise ValueError("its tables are out of range")
    shifts = checked(arrays["shifts"], "shifts", np.uint8, len(slots))
    frequencies = checked(arrays["frequencies"], "frequencies", np.uint16, entropy.CONTEXTS, SYMBOLS)
    stream = checked(arrays["stream"], "stream", np.uint8, -1)
    values = entropy.decode(Pyramid.of(topology), np.insert(shifts, 3, 0), stream, frequencies)[len(topology.nodes) :]
    tree = _decoded(topology, values, arrays, read_space(section), about)
    return replace(tree, encoded=(section, arrays))
