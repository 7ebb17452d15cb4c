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
    Wanted,
    grade_for,
    residual_range,
)
from bakelight.octree.compression.view_directions import BEARINGS, Sight

_ANYWHERE = 0.04  # the weight of the directions from which a leaf is not seen
_COARSER = np.float32(2)  # squared steps, since a lobe varies less over a part of the sphere
# What a residual costs, in prices: for not being 0, for each term before it, and for the log of its size.
_FIRST_COST, _PLACE_COST, _SIZE_COST = np.float32(0.5), np.float32(0.04), np.float32(0.15)
_NODE_DISCOUNT = np.float32(0.7)
_ROUNDING = np.float32(0.42)
_MAX_MOVES = 40


class _Seen(NamedTuple):
    shares: Buffer  # (rows, BEARINGS)
    means: NDArray[np.float32]  # (3, BEARINGS, TERMS): of each lobe, for one step of its byte
    moments: NDArray[np.float32]  # (3, TERMS, BEARINGS, TERMS): the same of their products


class LobeQuantiser:
    """Takes all the terms (leaves, 3, TERMS), and leaves the bases to `plain`."""

    def __init__(
        self,
        plain: Quantiser,
        terms: NDArray[np.float16],
        importance: NDArray[np.float32],
        space: ColourSpace,
        sight: Sight,
    ) -> None:
        self._plain = plain
        self._wanted = plain.averaged(terms.reshape(-1, ALL_TERMS), importance, space.shifts.ravel())
        basis = basis_at(sight.directions.reshape(-1, 3), space.mean.shape[1]).reshape(*sight.directions.shape[:2], -1)
        is_lobe = np.arange(TERMS) > 0
        lobes = basis @ space.lobes.transpose(0, 2, 1)[:, None] * is_lobe / UNIT  # (3, BEARINGS, n, TERMS)
        moments = (lobes.transpose(0, 1, 3, 2) @ lobes / basis.shape[1]).transpose(0, 2, 1, 3)
        moments += _ANYWHERE * (4.0**space.shifts * is_lobe)[:, :, None, None] * np.eye(TERMS)[:, None]
        shares = plain.averaged(sight.shares, importance).values
        self._seen = _Seen(shares, *(np.ascontiguousarray(a, np.float32) for a in (lobes.mean(axis=2), moments)))

    def quantise(self, rd_lambda: float) -> tuple[Quantised, NDArray[np.float16]]:
        """The lobes, and the bases (leaves, 3) that go best with them."""
        plain, result = self._plain, self._plain.blank(self._wanted)
        bases, narrow = np.empty((len(result.values), 3), np.float32), np.float32(rd_lambda)
        for start, end in plain.levels:
            _pursue(end - start, start, plain.pyramid, self._wanted, self._seen, STEPS, narrow, result, bases)
        return result, bases[plain.nodes :].astype(np.float16)


@kernel_function
def _mixed(shares: Channels, rows: Buffer, first: int) -> Channels:
    summed = broadcast(0.0, TERMS)
    for bearing in range(BEARINGS):
        summed += load(rows, (first + bearing) * TERMS, TERMS) * element(shares, bearing)
    return summed


@kernel_function
def _cost(residual: Channels) -> Channels:
    return where(residual == 0, 0.0, _FIRST_COST + _PLACE_COST * iota(TERMS) + _SIZE_COST * log(abs(residual) + 1e-3))


@kernel_function
def _residuals(
    error: Channels, covariance: Buffer, variance: Channels, parent: Channels, step: Channels, rd_lambda: float
) -> Channels:
    """Change one at a time, whichever gains most. `pull` is H·e, which is half the slope of the error."""
    pull, residual = broadcast(0.0, TERMS), broadcast(0, TERMS)
    for term in range(1, TERMS):
        pull += load(covariance, term * TERMS, TERMS) * element(error, term)
    (lowest, highest), curvature = residual_range(parent, step), variance * (step * step)
    for _ in range(_MAX_MOVES):
        slope, paid = pull * step, rd_lambda * _cost(residual)
        ideal = clamp(residual + slope / curvature, -256.0, 256.0)
        nearest = clamp(to_int(ideal + where(ideal < 0.0, -_ROUNDING, _ROUNDING)), lowest, highest)
        move = nearest - residual
        by_moving = move * (2.0 * slope - move * curvature) + paid - rd_lambda * _cost(nearest)
        by_dropping = paid - residual * (2.0 * slope + residual * curvature)
        move, gain = where(by_dropping > by_moving, -residual, move), maximum(by_moving, by_dropping)
        if not any_of((gain > 0.0) & (move != 0)):
            break
        best = 0
        for term in range(1, TERMS):
            best = term if element(gain, term) > element(gain, best) else best
        pull -= load(covariance, best * TERMS, TERMS) * element(move * step, best)
        residual += where(iota(TERMS) == best, move, 0)
    return residual


@kernel(share=256)
def _pursue(
    index: int,
    first: int,
    pyramid: Pyramid,
    wanted: Wanted,
    seen: _Seen,
    steps: Buffer,
    rd_lambda: float,
    result: Quantised,
    bases: Buffer,
) -> None:
    """Siblings are taken to be seen from the same directions."""
    node, covariance = first + index, scratch_floats(TERMS, TERMS)
    grade = result.grades[node] = grade_for(pyramid, wanted, node, steps, rd_lambda * _COARSER)
    shares = load(seen.shares, node * BEARINGS, BEARINGS)
    for tint in range(3):
        mean, variance = _mixed(shares, seen.means, tint * BEARINGS), broadcast(1e-9, TERMS)
        for term in range(1, TERMS):
            products = _mixed(shares, seen.moments, (tint * TERMS + term) * BEARINGS) - mean * element(mean, term)
            store(covariance, term * TERMS, products)
            variance += where(iota(TERMS) == term, products, 0.0)
        shifts = load(wanted.shifts, tint * TERMS, TERMS)
        parent, step = load(result.values, node * ALL_TERMS + tint * TERMS, TERMS), maximum(steps[grade] >> shifts, 1)
        for row in pyramid.children[pyramid.starts[node] : pyramid.starts[node + 1]]:
            at = row * ALL_TERMS + tint * TERMS
            terms = load(wanted.values, at, TERMS)
            own_price = rd_lambda / maximum(wanted.importance[row], 1e-30)
            own_price *= _NODE_DISCOUNT if row < len(result.grades) else 1.0
            residual = _residuals(terms + ZERO - parent, covariance, variance, parent, step, own_price)
            store(result.residuals, at, residual)
            store(result.values, at, parent + residual * step)
            lost = reduce_sum(mean * (terms + ZERO - parent - residual * step))
            bases[row, tint] = clamp(element(terms, 0) + lost / to_float(1 << element(shifts, 0)), -127.0, 127.0)
