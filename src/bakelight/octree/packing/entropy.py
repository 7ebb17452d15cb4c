"""The stream of a packed tree: its residuals, node by node, under a range coder (rANS) with fixed tables.

DEFLATE would be about a third larger, because it spends a whole bit on a likely symbol and knows no neighbours.
One walk over the tree both lists the symbols to write and reads them back, so the two cannot drift apart.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import Buffer, kernel, kernel_function
from bakelight.octree.packing.pyramid import STEPS, ZERO, Pyramid

BASE_CHANNELS = 4  # three of base colour, and density. The view-dependent ones follow, strongest first
SETS = 3  # each has its own grade: base colour, density, and the view-dependent channels
SYMBOLS = 256

_PRECISION = 12  # a context's frequencies add up to 2 to this power
_LEAST_STATE = 1 << 23
_GRADES = len(STEPS)
_KINDS, _NEIGHBOURS, _ACTIVITIES, _EXTENTS = 7, 4, 5, 5
_EXTENT_CONTEXTS = SETS * _GRADES
_RESIDUAL_CONTEXTS = _EXTENT_CONTEXTS + 2 * _GRADES * _EXTENTS * _ACTIVITIES
CONTEXTS = _RESIDUAL_CONTEXTS + 2 * _KINDS * (_GRADES // 2) * _NEIGHBOURS * _ACTIVITIES


class Residuals(NamedTuple):
    residuals: NDArray[np.int8]  # (rows, channels)
    grades: NDArray[np.int8]  # (nodes, SETS)


class _Coder(NamedTuple):
    reading: bool
    listed: NDArray[np.int32]  # when writing: context × SYMBOLS + symbol
    stream: NDArray[np.uint8]  # when reading
    ends: NDArray[np.int32]  # (CONTEXTS, SYMBOLS): running sums of the frequencies
    position: NDArray[np.int64]  # in `listed` or `stream`, and the coder's state


def encode(pyramid: Pyramid, given: Residuals) -> tuple[NDArray[np.uint8], NDArray[np.uint16]]:
    """The stream, and the frequencies (CONTEXTS, SYMBOLS) that it was written with."""
    rows, channels = given.residuals.shape
    room = rows * (channels + 1) + given.grades.size  # untouched pages cost nothing
    coder = _Coder(
        False, np.empty(room, np.int32), np.zeros(1, np.uint8), np.zeros((1, 1), np.int32), np.zeros(2, np.int64)
    )
    _walk(1, pyramid, given, coder, np.zeros((2, channels), np.int32))
    listed, counts = coder.listed[: coder.position[0]], np.zeros(CONTEXTS * SYMBOLS, np.int64)
    _count(1, listed, counts)
    frequencies = _normalised(counts.reshape(CONTEXTS, SYMBOLS))
    stream, start = np.empty(2 * len(listed) + 4, np.uint8), np.zeros(1, np.int64)
    _write(1, listed, frequencies.ravel(), frequencies.cumsum(axis=1, dtype=np.int32).ravel(), stream, start)
    return stream[start[0] :].copy(), frequencies


def decode(
    pyramid: Pyramid, shifts: NDArray[np.uint8], stream: NDArray[np.uint8], frequencies: NDArray[np.uint16]
) -> NDArray[np.uint8]:
    """The value of each row, as (rows, channels)."""
    ends = frequencies.cumsum(axis=1, dtype=np.int32)
    if len(stream) < 4 or not np.isin(ends[:, -1], (0, 1 << _PRECISION)).all():
        raise ValueError("its compressed stream is damaged")
    rows, nodes, channels = len(pyramid.children) + 1, len(pyramid.starts) - 1, len(shifts)
    read = Residuals(np.zeros((rows, channels), np.int8), np.zeros((nodes, SETS), np.int8))
    position = np.array([4, int.from_bytes(stream[:4].tobytes(), "big")], np.int64)
    _walk(
        1, pyramid, read, _Coder(True, np.zeros(1, np.int32), stream, ends, position), np.zeros((2, channels), np.int32)
    )
    if position.tolist() != [len(stream), _LEAST_STATE]:
        raise ValueError("its compressed stream is damaged")
    values = read.residuals.view(np.uint8)
    values[0] = ZERO
    _add_up(1, pyramid, read.grades, np.maximum(STEPS[:, None] >> shifts, 1).astype(np.uint8), values)
    return values


def _normalised(counts: NDArray[np.int64]) -> NDArray[np.uint16]:
    """Frequencies that add up to 2^PRECISION in each context that is used, and are 0 only for symbols that are not."""
    used, whole = counts > 0, 1 << _PRECISION
    share = (whole - used.sum(axis=1, keepdims=True)) / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    frequencies = used + (counts * share).astype(np.int64)
    frequencies[np.arange(len(counts)), counts.argmax(axis=1)] += (whole - frequencies.sum(axis=1)) * used.any(axis=1)
    return np.asarray(frequencies, np.uint16)


@kernel_function
def _code(coder: _Coder, context: int, symbol: Any) -> Any:
    """List this symbol, or read one in its place. A damaged stream gives wrong symbols, but no wrong access."""
    position, state = coder.position[0], coder.position[1]
    if not coder.reading:
        coder.listed[position], coder.position[0] = context * SYMBOLS + symbol, position + 1
        return symbol
    slot, symbol, start = state & ((1 << _PRECISION) - 1), 0, 0
    while coder.ends[context, symbol] <= slot and symbol < SYMBOLS - 1:
        start, symbol = coder.ends[context, symbol], symbol + 1
    state = (coder.ends[context, symbol] - start) * (state >> _PRECISION) + slot - start
    for _ in range(2):
        if state < _LEAST_STATE:
            state, position = state << 8 | coder.stream[min(position, len(coder.stream) - 1)], position + 1
    coder.position[0], coder.position[1] = position, state
    return symbol


@kernel(share=1)
def _walk(_: int, pyramid: Pyramid, tree: Residuals, coder: _Coder, recent: Buffer) -> None:
    """`recent` holds the sizes of each channel's last two residuals."""
    nodes, channels = len(tree.grades), tree.residuals.shape[1]
    last_grade = last_extent = 0
    for node in range(nodes):
        for set_ in range(SETS):
            grade = min(_code(coder, set_ * _GRADES + last_grade, np.int64(tree.grades[node, set_])), _GRADES - 1)
            tree.grades[node, set_], last_grade = grade, grade if set_ == 0 else last_grade
        for row in pyramid.children[pyramid.starts[node] : pyramid.starts[node + 1]]:
            residuals, is_leaf = tree.residuals[row], 1 if row >= nodes else 0
            activity, channel, end = 0, 0, BASE_CHANNELS
            while channel < end:
                set_ = 0 if channel < 3 else 1 if channel == 3 else 2
                kind = min(channel, 2) if channel < 3 else 3 if channel == 3 else min(4 + (channel - 4 >> 2), 6)
                context = (is_leaf * _KINDS + kind) * (_GRADES // 2) + (tree.grades[node, set_] >> 1)
                context = context * _NEIGHBOURS + min(recent[0, channel] + recent[1, channel], _NEIGHBOURS - 1)
                context = _RESIDUAL_CONTEXTS + context * _ACTIVITIES + min(activity + 1 >> 1, _ACTIVITIES - 1)
                value = np.int64(residuals[channel])
                symbol = _code(coder, context, value << 1 ^ value >> 63)
                residuals[channel], size = symbol >> 1 ^ -(symbol & 1), symbol + 1 >> 1
                recent[1, channel], recent[0, channel] = recent[0, channel], size
                activity, channel = (3 * activity >> 2) + 2 * size, channel + 1
                if channel == BASE_CHANNELS:  # the extent: how many fours of further channels are not all zero
                    last = channels
                    while not coder.reading and last > BASE_CHANNELS and residuals[last - 1] == 0:
                        last -= 1
                    context = (is_leaf * _GRADES + tree.grades[node, 2]) * _EXTENTS + min(last_extent, _EXTENTS - 1)
                    context = _EXTENT_CONTEXTS + context * _ACTIVITIES + min(activity + 1 >> 1, _ACTIVITIES - 1)
                    last_extent = _code(coder, context, last - BASE_CHANNELS + 3 >> 2)
                    end = min(BASE_CHANNELS + 4 * last_extent, channels)


@kernel(share=1)
def _count(_: int, listed: Buffer, counts: Buffer) -> None:
    for symbol in listed:
        counts[symbol] += 1


@kernel(share=1)
def _write(_: int, listed: Buffer, frequencies: Buffer, ends: Buffer, stream: Buffer, start: Buffer) -> None:
    """Last symbol first, from the end of `stream`, as rANS must."""
    state, position = _LEAST_STATE, len(stream)
    for index in range(len(listed) - 1, -1, -1):
        frequency = np.int64(frequencies[listed[index]])
        while state >= (_LEAST_STATE >> _PRECISION << 8) * frequency:
            position -= 1
            stream[position], state = state & 255, state >> 8
        state = (state // frequency << _PRECISION) + state % frequency + ends[listed[index]] - frequency
    for _ in range(4):
        position -= 1
        stream[position], state = state & 255, state >> 8
    start[0] = position


@kernel(share=1)
def _add_up(_: int, pyramid: Pyramid, grades: Buffer, steps: Buffer, values: Buffer) -> None:
    """Turn residuals into values, in place. `steps` is (grades, channels)."""
    for node in range(len(grades)):
        base, density, further = steps[grades[node, 0]], steps[grades[node, 1]], steps[grades[node, 2]]
        for row in pyramid.children[pyramid.starts[node] : pyramid.starts[node + 1]]:
            for channel in range(BASE_CHANNELS):
                values[row, channel] = (
                    values[node, channel] + values[row, channel] * (base if channel < 3 else density)[channel]
                )
            for channel in range(BASE_CHANNELS, values.shape[1]):
                values[row, channel] = values[node, channel] + values[row, channel] * further[channel]
