"""Quantising the view-dependent terms, for the directions from which they are seen.

A surface is seen from a part of the sphere, where its lobes are far from independent: a few can stand in for the
rest, and the base colour for their mean. So the error e of a tint's lobes costs eᵀHe, where H is their covariance over
those directions. Residuals are chosen greedily, for as long as one is worth its bits (matching pursuit).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import (
    Buffer,
    Channels,
    abs,
    any_of,
    broadcast,
    clamp,
    element,
    iota,
    kernel,
    kernel_function,
    load,
    log,
    maximum,
    reduce_sum,
    scratch_floats,
    store,
    to_float,
    to_int,
    where,
)
from bakelight.geometry.harmonics import basis_at
from bakelight.octree.compression.colour_space import ALL_TERMS, TERMS, UNIT, ColourSpace
from bakelight.octree.compression.pyramid import (
    STEPS,
    ZERO,
    Pyramid,
    Quantised,
    Quantiser,
    Targets,
    grade_for,
    residual_range,
)
from bakelight.octree.compression.view_directions import CLUSTERS, ViewDirections

_UNSEEN_WEIGHT = 0.04  # the weight of the directions from which a leaf is not seen
_COARSER = np.float32(2)  # squared steps, since a lobe varies less over a part of the sphere
# What a residual costs, in units of rd_lambda: for not being 0, for each term before it, and for the log of its size.
_FIRST_COST, _INDEX_COST, _SIZE_COST = np.float32(0.5), np.float32(0.04), np.float32(0.15)
_NODE_DISCOUNT = np.float32(0.7)
_ROUNDING = np.float32(0.42)
_MAX_MOVES = 40


class _LobeMoments(NamedTuple):
    fractions: Buffer  # (rows, CLUSTERS)
    means: NDArray[np.float32]  # (3, CLUSTERS, TERMS): of each lobe, for one step of its byte
    moments: NDArray[np.float32]  # (3, TERMS, CLUSTERS, TERMS): the same of their products


class LobeQuantiser:
    """Quantises the lobes among a tree's terms (leaves, 3, TERMS). The base colours are left to `quantiser`."""

    def __init__(
        self,
        quantiser: Quantiser,
        terms: NDArray[np.float16],
        importance: NDArray[np.float32],
        space: ColourSpace,
        views: ViewDirections,
    ) -> None:
        self._quantiser = quantiser
        self._targets = quantiser.averaged(terms.reshape(-1, ALL_TERMS), importance, space.shifts.ravel())
        basis = basis_at(views.directions.reshape(-1, 3), space.mean.shape[1]).reshape(*views.directions.shape[:2], -1)
        is_lobe = np.arange(TERMS) > 0
        lobes = basis @ space.lobes.transpose(0, 2, 1)[:, None] * is_lobe / UNIT  # (3, CLUSTERS, n, TERMS)
        moments = (lobes.transpose(0, 1, 3, 2) @ lobes / basis.shape[1]).transpose(0, 2, 1, 3)
        moments += _UNSEEN_WEIGHT * (4.0**space.shifts * is_lobe)[:, :, None, None] * np.eye(TERMS)[:, None]
        fractions = quantiser.averaged(views.fractions, importance).values
        self._statistics = _LobeMoments(
            fractions, *(np.ascontiguousarray(a, np.float32) for a in (lobes.mean(axis=2), moments))
        )

    def quantise(self, rd_lambda: float) -> tuple[Quantised, NDArray[np.float16]]:
        """Returns the quantised lobes, and the base colours (leaves, 3) that best make up for their error."""
        quantiser, result = self._quantiser, self._quantiser.blank(self._targets)
        bases, lambda32 = np.empty((len(result.values), 3), np.float32), np.float32(rd_lambda)
        for start, end in quantiser.levels:
            _quantise_lobes(
                end - start, start, quantiser.pyramid, self._targets, self._statistics, STEPS, lambda32, result, bases
            )
        return result, bases[quantiser.nodes :].astype(np.float16)


@kernel_function
def _mixed(fractions: Channels, rows: Buffer, first: int) -> Channels:
    """The mean of the clusters' rows, weighted by `fractions`."""
    summed = broadcast(0.0, TERMS)
    for cluster in range(CLUSTERS):
        summed += load(rows, (first + cluster) * TERMS, TERMS) * element(fractions, cluster)
    return summed


@kernel_function
def _cost(residual: Channels) -> Channels:
    return where(residual == 0, 0.0, _FIRST_COST + _INDEX_COST * iota(TERMS) + _SIZE_COST * log(abs(residual) + 1e-3))


@kernel_function
def _residuals(
    error: Channels, covariance: Buffer, variance: Channels, parent: Channels, step: Channels, rd_lambda: float
) -> Channels:
    """Choose residuals greedily, changing whichever gains most. `gradient` is H·e, half that of the error."""
    gradient, residual = broadcast(0.0, TERMS), broadcast(0, TERMS)
    for term in range(1, TERMS):
        gradient += load(covariance, term * TERMS, TERMS) * element(error, term)
    (lowest, highest), curvature = residual_range(parent, step), variance * (step * step)
    for _ in range(_MAX_MOVES):
        slope, current_cost = gradient * step, rd_lambda * _cost(residual)
        ideal = clamp(residual + slope / curvature, -256.0, 256.0)
        nearest = clamp(to_int(ideal + where(ideal < 0.0, -_ROUNDING, _ROUNDING)), lowest, highest)
        move = nearest - residual
        gain_moving = move * (2.0 * slope - move * curvature) + current_cost - rd_lambda * _cost(nearest)
        gain_dropping = current_cost - residual * (2.0 * slope + residual * curvature)
        move, gain = where(gain_dropping > gain_moving, -residual, move), maximum(gain_moving, gain_dropping)
        if not any_of((gain > 0.0) & (move != 0)):
            break
        best = 0
        for term in range(1, TERMS):
            best = term if element(gain, term) > element(gain, best) else best
        gradient -= load(covariance, best * TERMS, TERMS) * element(move * step, best)
        residual += where(iota(TERMS) == best, move, 0)
    return residual


@kernel(grain=256)
def _quantise_lobes(
    index: int,
    first: int,
    pyramid: Pyramid,
    targets: Targets,
    statistics: _LobeMoments,
    steps: Buffer,
    rd_lambda: float,
    result: Quantised,
    bases: Buffer,
) -> None:
    """Quantise the lobes of one node's children, which are taken to be seen from the same directions."""
    node, covariance = first + index, scratch_floats(TERMS, TERMS)
    grade = result.grades[node] = grade_for(pyramid, targets, node, steps, rd_lambda * _COARSER)
    fractions = load(statistics.fractions, node * CLUSTERS, CLUSTERS)
    for tint in range(3):
        mean, variance = _mixed(fractions, statistics.means, tint * CLUSTERS), broadcast(1e-9, TERMS)
        for term in range(1, TERMS):
            products = _mixed(fractions, statistics.moments, (tint * TERMS + term) * CLUSTERS) - mean * element(
                mean, term
            )
            store(covariance, term * TERMS, products)
            variance += where(iota(TERMS) == term, products, 0.0)
        shifts = load(targets.shifts, tint * TERMS, TERMS)
        parent, step = load(result.values, node * ALL_TERMS + tint * TERMS, TERMS), maximum(steps[grade] >> shifts, 1)
        for row in pyramid.children[pyramid.starts[node] : pyramid.starts[node + 1]]:
            at = row * ALL_TERMS + tint * TERMS
            terms = load(targets.values, at, TERMS)
            row_lambda = rd_lambda / maximum(targets.importance[row], 1e-30)
            row_lambda *= _NODE_DISCOUNT if row < len(result.grades) else 1.0
            residual = _residuals(terms + ZERO - parent, covariance, variance, parent, step, row_lambda)
            store(result.residuals, at, residual)
            store(result.values, at, parent + residual * step)
            lost = reduce_sum(mean * (terms + ZERO - parent - residual * step))
            bases[row, tint] = clamp(element(terms, 0) + lost / to_float(1 << element(shifts, 0)), -127.0, 127.0)
