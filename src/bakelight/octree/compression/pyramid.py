"""Quantising values on a tree: each node or leaf is its parent plus a whole number of steps.

Nodes hold the mean of what lies below them, so smooth regions cost next to nothing. Each node picks the step for
its children from `STEPS`, by an index called its *grade*, coarser where they matter less. A channel with a wide range
needs a larger unit to fit in a byte. Its *shift* is the log₂ of that, and shrinks its steps to match.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bakelight.compute import (
    Buffer,
    Channels,
    Width,
    broadcast,
    clamp,
    for_kernel,
    kernel,
    kernel_function,
    length_of,
    load,
    maximum,
    static_width,
    store,
    to_float,
    to_int,
    where,
)
from bakelight.octree.tree.topology import Topology, slot_bits

STEPS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64], np.int32)
ZERO = 128  # the byte that the root holds
_DEAD_ZONE = np.float32(0.2)  # what a bit costs, as a fraction of the squared step that rd_lambda calls for
_NODE_DISCOUNT = np.float32(0.5)  # a node's error is paid for again by each child


class Pyramid(NamedTuple):
    """A tree as *rows*: first its nodes, then its leaves."""

    starts: NDArray[np.int32]  # where each node's children start in `children`, and then their count
    children: NDArray[np.int32]  # rows

    @classmethod
    def of(cls, topology: Topology) -> "Pyramid":
        nodes, both = topology.nodes, topology.nodes[:, 0] | topology.nodes[:, 1]
        is_leaf = slot_bits(nodes[:, 1])[slot_bits(both)]
        children = np.empty(len(is_leaf), np.int32)
        children[~is_leaf] = np.arange(1, len(nodes))
        children[is_leaf] = np.arange(len(nodes), len(is_leaf) + 1)
        return cls(np.concatenate([[0], np.bitwise_count(both).cumsum(dtype=np.int64)]).astype(np.int32), children)


class Quantised(NamedTuple):
    values: NDArray[np.uint8]  # (rows, channels)
    residuals: NDArray[np.int8]  # (rows, channels): in steps, modulo 256
    grades: NDArray[np.int8]  # (nodes,): indices into STEPS


class Targets(NamedTuple):
    """The values to quantise and their importance, for each row of a `Pyramid`."""

    values: NDArray[Any]
    importance: NDArray[np.float32]
    shifts: NDArray[np.uint8]
    width: Width


class Quantiser:
    """Quantises any leaf values on one topology."""

    def __init__(self, topology: Topology) -> None:
        self.pyramid, self.nodes = Pyramid.of(topology), len(topology.nodes)
        self.levels = list(pairwise(topology.level_starts))

    def averaged(self, values: NDArray[np.float16], importance: NDArray[np.float32], shifts: ArrayLike = 0) -> Targets:
        """Extend the leaves' values, which lie within ±127, to the nodes, as importance-weighted means.

        `importance` is the image error for each squared unit of error in a leaf's unshifted channels.
        """
        channels = values.shape[1]
        rows = np.concatenate([np.zeros((self.nodes, channels), np.float16), values])
        weights = np.concatenate([np.zeros(self.nodes, np.float32), importance])
        targets = Targets(for_kernel(rows), weights, np.full(channels, shifts, np.uint8), static_width(channels))
        for start, end in reversed(self.levels):
            _average(end - start, start, self.pyramid, targets)
        return targets

    def blank(self, targets: Targets) -> Quantised:
        """Allocate a result, with only the root filled in."""
        shape = targets.values.shape
        result = Quantised(np.empty(shape, np.uint8), np.empty(shape, np.int8), np.zeros(self.nodes, np.int8))
        result.values[0], result.residuals[0] = ZERO, 0
        return result

    def quantise(self, targets: Targets, rd_lambda: float) -> Quantised:
        """Quantise each row against its parent, from the root down."""
        result = self.blank(targets)
        for start, end in self.levels:
            _quantise(end - start, start, self.pyramid, targets, STEPS, np.float32(rd_lambda), result)
        return result


@kernel_function
def grade_for(pyramid: Pyramid, targets: Targets, node: int, steps: Buffer, rd_lambda: Any) -> int:
    """The grade at which importance × step² is about `rd_lambda`, for a typical child of the node."""
    typical = 0.0
    for row in pyramid.children[pyramid.starts[node] : pyramid.starts[node + 1]]:
        typical += targets.importance[row] * (targets.importance[row] / targets.importance[node])
    grade = 0
    while grade + 1 < len(steps) and typical * to_float(steps[grade] * steps[grade + 1]) < rd_lambda:
        grade += 1
    return grade


@kernel_function
def residual_range(parent: Channels, step: Channels) -> tuple[Channels, Channels]:
    """The lowest and the highest residual that keep a child within a byte."""
    return -to_int((parent + 0.5) / step), to_int((255.5 - parent) / step)


@kernel(grain=1024)
def _average(index: int, first: int, pyramid: Pyramid, targets: Targets) -> None:
    node, n = first + index, length_of(targets.width)
    summed, importance = broadcast(0.0, targets.width), 1e-30
    for row in pyramid.children[pyramid.starts[node] : pyramid.starts[node + 1]]:
        summed += load(targets.values, row * n, targets.width) * targets.importance[row]
        importance += targets.importance[row]
    store(targets.values, node * n, summed / importance)
    targets.importance[node] = importance


@kernel(grain=1024)
def _quantise(
    index: int, first: int, pyramid: Pyramid, targets: Targets, steps: Buffer, rd_lambda: float, result: Quantised
) -> None:
    node, n = first + index, length_of(targets.width)
    grade = result.grades[node] = grade_for(pyramid, targets, node, steps, rd_lambda)
    shifts, parent = load(targets.shifts, 0, targets.width), load(result.values, node * n, targets.width)
    step = maximum(steps[grade] >> shifts, 1)
    lowest, highest = residual_range(parent, step)
    for row in pyramid.children[pyramid.starts[node] : pyramid.starts[node + 1]]:
        exact = (load(targets.values, row * n, targets.width) + ZERO - parent) / step
        size = maximum(exact, -exact)
        count = to_int(size + 0.5)
        # Round towards zero, or drop the residual, wherever the bits saved are worth more than the error.
        bit_cost = (
            _DEAD_ZONE
            * rd_lambda
            / (maximum(targets.importance[row], 1e-30) * to_float((step << shifts) * (step << shifts)))
        )
        bit_cost *= _NODE_DISCOUNT if row < len(result.grades) else 1.0
        count -= to_int(2.0 * (size - count) + 1.0 < bit_cost * where(count == 1, 1.0, 0.4))
        count = where((size * size < bit_cost) | (count < 0), 0, count)
        residual = clamp(where(exact < 0.0, -count, count), lowest, highest)
        store(result.residuals, row * n, residual)
        store(result.values, row * n, parent + residual * step)
