"""Entropy coding of a compressed tree's residuals, node by node. docs/formats.md specifies the stream."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compression.rans import Coder, code, code_signed
from bakelight.compute import Buffer, kernel
from bakelight.octree.compression.pyramid import STEPS, ZERO, Pyramid

BASE_CHANNELS = 4  # three of base colour, and density. The view-dependent ones follow, strongest first
SETS = 3  # each has its own grade: base colour, density, and the view-dependent channels

_GRADES = len(STEPS)
_KINDS, _NEIGHBOURS, _ACTIVITIES, _EXTENTS = 7, 4, 5, 5
_EXTENT_CONTEXTS = SETS * _GRADES
_RESIDUAL_CONTEXTS = _EXTENT_CONTEXTS + 2 * _GRADES * _EXTENTS * _ACTIVITIES
CONTEXTS = _RESIDUAL_CONTEXTS + 2 * _KINDS * (_GRADES // 2) * _NEIGHBOURS * _ACTIVITIES


class LeafResiduals(NamedTuple):
    """What the stream holds: each row's steps from its parent, and each node's indices into `STEPS`."""

    residuals: NDArray[np.int8]  # (rows, channels)
    grades: NDArray[np.int8]  # (nodes, SETS)


def encode(pyramid: Pyramid, coded: LeafResiduals) -> tuple[NDArray[np.uint8], NDArray[np.uint16]]:
    """Encode the residuals. Returns the stream and its frequencies (CONTEXTS, SYMBOLS)."""
    rows, channels = coded.residuals.shape
    coder = Coder.writer(rows * (channels + 1) + coded.grades.size)
    _code_residuals(1, pyramid, coded, coder, np.zeros((2, channels), np.int32))
    return coder.finish_encoding(CONTEXTS)


def read_residuals(
    pyramid: Pyramid, channels: int, stream: NDArray[np.uint8], frequencies: NDArray[np.uint16]
) -> LeafResiduals:
    """Decode a stream as far as its residuals."""
    rows, nodes = len(pyramid.children) + 1, len(pyramid.starts) - 1
    coded = LeafResiduals(np.zeros((rows, channels), np.int8), np.zeros((nodes, SETS), np.int8))
    coder = Coder.reader(stream, frequencies)
    _code_residuals(1, pyramid, coded, coder, np.zeros((2, channels), np.int32))
    coder.require_end()
    return coded


def decode(
    pyramid: Pyramid, shifts: NDArray[np.uint8], stream: NDArray[np.uint8], frequencies: NDArray[np.uint16]
) -> NDArray[np.uint8]:
    """Decode a stream to the byte values of each row, as (rows, channels)."""
    coded = read_residuals(pyramid, len(shifts), stream, frequencies)
    values = coded.residuals.view(np.uint8)
    values[0] = ZERO
    _add_up(1, pyramid, coded.grades, np.maximum(STEPS[:, None] >> shifts, 1).astype(np.uint8), values)
    return values


@kernel(grain=1)
def _code_residuals(_: int, pyramid: Pyramid, coded: LeafResiduals, coder: Coder, recent: Buffer) -> None:
    """Encode or decode every grade and residual. `recent` holds the magnitudes of each channel's last two residuals."""
    nodes, channels = len(coded.grades), coded.residuals.shape[1]
    last_grade = last_extent = 0
    for node in range(nodes):
        for set_ in range(SETS):
            grade = min(code(coder, set_ * _GRADES + last_grade, np.int64(coded.grades[node, set_])), _GRADES - 1)
            coded.grades[node, set_], last_grade = grade, grade if set_ == 0 else last_grade
        for row in pyramid.children[pyramid.starts[node] : pyramid.starts[node + 1]]:
            residuals, is_leaf = coded.residuals[row], 1 if row >= nodes else 0
            activity, channel, end = 0, 0, BASE_CHANNELS
            while channel < end:
                set_ = 0 if channel < 3 else 1 if channel == 3 else 2
                kind = min(channel, 2) if channel < 3 else 3 if channel == 3 else min(4 + (channel - 4 >> 2), 6)
                context = (is_leaf * _KINDS + kind) * (_GRADES // 2) + (coded.grades[node, set_] >> 1)
                context = context * _NEIGHBOURS + min(recent[0, channel] + recent[1, channel], _NEIGHBOURS - 1)
                context = _RESIDUAL_CONTEXTS + context * _ACTIVITIES + min(activity + 1 >> 1, _ACTIVITIES - 1)
                value = code_signed(coder, context, np.int64(residuals[channel]))
                residuals[channel], size = value, abs(value)
                recent[1, channel], recent[0, channel] = recent[0, channel], size
                activity, channel = (3 * activity >> 2) + 2 * size, channel + 1
                if channel == BASE_CHANNELS:  # the extent: how many fours of further channels are not all zero
                    last = channels
                    while not coder.decoding and last > BASE_CHANNELS and residuals[last - 1] == 0:
                        last -= 1
                    context = (is_leaf * _GRADES + coded.grades[node, 2]) * _EXTENTS + min(last_extent, _EXTENTS - 1)
                    context = _EXTENT_CONTEXTS + context * _ACTIVITIES + min(activity + 1 >> 1, _ACTIVITIES - 1)
                    last_extent = code(coder, context, last - BASE_CHANNELS + 3 >> 2)
                    end = min(BASE_CHANNELS + 4 * last_extent, channels)


@kernel(grain=1)
def _add_up(_: int, pyramid: Pyramid, grades: Buffer, steps: Buffer, values: Buffer) -> None:
    """Turn residuals into values, in place. `steps` is (grades, channels)."""
    for node in range(len(grades)):
        base, density, lobes = steps[grades[node, 0]], steps[grades[node, 1]], steps[grades[node, 2]]
        for row in pyramid.children[pyramid.starts[node] : pyramid.starts[node + 1]]:
            for channel in range(BASE_CHANNELS):
                values[row, channel] = (
                    values[node, channel] + values[row, channel] * (base if channel < 3 else density)[channel]
                )
            for channel in range(BASE_CHANNELS, values.shape[1]):
                values[row, channel] = values[node, channel] + values[row, channel] * lobes[channel]
