"""Quantising values on a tree: each node or leaf is its parent plus a whole number of steps.

Nodes hold the mean of what lies below them, so smooth regions cost next to nothing. Each node picks the step for
its children from `STEPS`, coarser where they matter less. A channel with a wide range needs a larger unit to
fit in a byte. Its *shift* is the log₂ of that, and shrinks its steps to match.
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
_DEAD_ZONE = np.float32(0.2)  # the price of a bit, against the squared step that the price calls for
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


class Wanted(NamedTuple):
    """By row."""

    values: NDArray[Any]
    importance: NDArray[np.float32]
    shifts: NDArray[np.uint8]
    width: Width


class Quantiser:
    """For any values on one tree."""

    def __init__(self, topology: Topology) -> None:
        self.pyramid, self.nodes = Pyramid.of(topology), len(topology.nodes)
        self.levels = list(pairwise(topology.level_starts))

    def averaged(self, values: NDArray[np.float16], importance: NDArray[np.float32], shifts: ArrayLike = 0) -> Wanted:
        """From the leaves' values, which are scaled to the range ±127.

        `importance` is the error in the picture for each squared unit of error in a leaf's unshifted channels.
        """
        channels = values.shape[1]
        rows = np.concatenate([np.zeros((self.nodes, channels), np.float16), values])
        weights = np.concatenate([np.zeros(self.nodes, np.float32), importance])
        wanted = Wanted(for_kernel(rows), weights, np.full(channels, shifts, np.uint8), static_width(channels))
        for start, end in reversed(self.levels):
            _average(end - start, start, self.pyramid, wanted)
        return wanted

    def blank(self, wanted: Wanted) -> Quantised:
        """With only the root filled in."""
        shape = wanted.values.shape
        result = Quantised(np.empty(shape, np.uint8), np.empty(shape, np.int8), np.zeros(self.nodes, np.int8))
        result.values[0], result.residuals[0] = ZERO, 0
        return result

    def quantise(self, wanted: Wanted, rd_lambda: float) -> Quantised:
        result = self.blank(wanted)
        for start, end in self.levels:
            _quantise(end - start, start, self.pyramid, wanted, STEPS, np.float32(rd_lambda), result)
        return result


@kernel_function
def grade_for(pyramid: Pyramid, wanted: Wanted, node: int, steps: Buffer, rd_lambda: Any) -> int:
    """That at which importance × step² is about `rd_lambda`, for a typical child."""
    typical = 0.0
    for row in pyramid.children[pyramid.starts[node] : pyramid.starts[node + 1]]:
        typical += wanted.importance[row] * (wanted.importance[row] / wanted.importance[node])
    grade = 0
    while grade + 1 < len(steps) and typical * to_float(steps[grade] * steps[grade + 1]) < rd_lambda:
        grade += 1
    return grade


@kernel_function
def residual_range(parent: Channels, step: Channels) -> tuple[Channels, Channels]:
    """The least and the most that keep a child within a byte."""
    return -to_int((parent + 0.5) / step), to_int((255.5 - parent) / step)


@kernel(share=1024)
def _average(index: int, first: int, pyramid: Pyramid, wanted: Wanted) -> None:
    node, n = first + index, length_of(wanted.width)
    summed, importance = broadcast(0.0, wanted.width), 1e-30
    for row in pyramid.children[pyramid.starts[node] : pyramid.starts[node + 1]]:
        summed += load(wanted.values, row * n, wanted.width) * wanted.importance[row]
        importance += wanted.importance[row]
    store(wanted.values, node * n, summed / importance)
    wanted.importance[node] = importance


@kernel(share=1024)
def _quantise(
    index: int, first: int, pyramid: Pyramid, wanted: Wanted, steps: Buffer, rd_lambda: float, result: Quantised
) -> None:
    node, n = first + index, length_of(wanted.width)
    grade = result.grades[node] = grade_for(pyramid, wanted, node, steps, rd_lambda)
    shifts, parent = load(wanted.shifts, 0, wanted.width), load(result.values, node * n, wanted.width)
    step = maximum(steps[grade] >> shifts, 1)
    lowest, highest = residual_range(parent, step)
    for row in pyramid.children[pyramid.starts[node] : pyramid.starts[node + 1]]:
        exact = (load(wanted.values, row * n, wanted.width) + ZERO - parent) / step
        size = maximum(exact, -exact)
        count = to_int(size + 0.5)
        # Round towards zero, or drop the residual, wherever the bits saved are worth more than the error.
        a_bit = (
            _DEAD_ZONE
            * rd_lambda
            / (maximum(wanted.importance[row], 1e-30) * to_float((step << shifts) * (step << shifts)))
        )
        a_bit *= _NODE_DISCOUNT if row < len(result.grades) else 1.0
        count -= to_int(2.0 * (size - count) + 1.0 < a_bit * where(count == 1, 1.0, 0.4))
        count = where((size * size < a_bit) | (count < 0), 0, count)
        residual = clamp(where(exact < 0.0, -count, count), lowest, highest)
        store(result.residuals, row * n, residual)
        store(result.values, row * n, parent + residual * step)
