"""Predictive coding of a MERF scene's planes or blocks. docs/formats.md specifies the stream.

Each value is predicted from its decoded neighbours, and corrected by up to eight *terms*: whole multiples of a step
along the rows of a basis. A *grade* is an index into `STEPS`. The encoder predicts from decoded values too, so that
errors never add up, and drops a term wherever the rendered images would gain less by it than its bits cost.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compression.rans import Coder, code, code_signed
from bakelight.compute import (
    Buffer,
    Channels,
    abs,
    broadcast,
    clamp,
    element,
    kernel,
    kernel_function,
    load,
    log,
    scratch_ints,
    store,
    to_float,
    to_int,
    where,
)
from bakelight.merf.grid.triplane_grid import ABSENT, BLOCK, CHANNELS

STEPS = np.array([1, 2, 3, 4, 6, 8, 11, 16, 22, 32, 45, 64], np.int32)
UNIT_BITS = 6  # the basis and the pull are in 64ths
_GRADES, _LIVELINESS, _SIZES = len(STEPS), 8, 3
_EXTENT_CONTEXTS = CHANNELS * _GRADES
_TERM_CONTEXTS = _EXTENT_CONTEXTS + _LIVELINESS * (CHANNELS + 1)
CONTEXTS = _TERM_CONTEXTS + CHANNELS * _LIVELINESS * _SIZES * 2
_BITS_OF_ONE, _BITS_PER_STEP = np.float32(3.2), np.float32(1.3)  # roughly what a term costs, over one of 0


class Model(NamedTuple):
    """The predictor and the residual basis, which are stored with a stream."""

    centre: NDArray[np.int32]  # by channel
    pull: NDArray[np.int32]  # by channel: how far a value follows its neighbours from the centre
    basis: NDArray[np.int32]  # (terms, channels)


class Layout(NamedTuple):
    """The planes or the blocks, as boxes of values that are coded in square tiles."""

    used: NDArray[np.bool_]  # (boxes, x, y, z)
    below: NDArray[np.int32]  # (boxes, 3): the box whose apron this one's first layer repeats, or ABSENT
    tile: int


class EncoderTargets(NamedTuple):
    """The values to encode, and what an error in each costs. A decoder's are empty."""

    values: NDArray[np.uint8]
    sensitivity: NDArray[np.float32]  # like `values`: the image error for each squared byte of error
    inverse_basis: NDArray[np.float32]  # (channels, terms): takes a residual to terms
    basis_squared: NDArray[np.float32]  # (channels, terms): the squares of the basis
    floor: NDArray[np.float32]  # by channel: added to each sensitivity
    rd_lambda: Any  # the error that one bit is worth, as a float32

    @classmethod
    def none(cls) -> "EncoderTargets":
        square = np.zeros((CHANNELS, CHANNELS), np.float32)
        return cls(np.zeros(0, np.uint8), np.zeros(0, np.float32), square, square, square[0], np.float32(0))


def code_values(layout: Layout, model: Model, targets: EncoderTargets, coder: Coder) -> NDArray[np.uint8]:
    """Encode or decode every value with `coder`. Returns the decoded values, with 0 for those that are not used."""
    values = np.zeros((*layout.used.shape, CHANNELS), np.uint8)
    _code_values(1, layout, model, targets, coder, STEPS, values, np.zeros(layout.used.size, np.uint8))
    return values


@kernel_function
def _vector_times_matrix(vector: Channels, matrix: Buffer) -> Channels:
    product = broadcast(0.0, CHANNELS)
    for row in range(CHANNELS):
        product += load(matrix, row * CHANNELS, CHANNELS) * element(vector, row)
    return product


@kernel_function
def _tile_sensitivity(
    layout: Layout, targets: EncoderTargets, box: int, top: int, left: int, decoding: bool
) -> tuple[Channels, int]:
    """The mean sensitivity of each term over a tile's values in use, and the number of those values."""
    _, depth, rows, columns = layout.used.shape
    summed, count = broadcast(0.0, CHANNELS), 0
    for x in range(depth):
        for y in range(top, top + layout.tile):
            for z in range(left, left + layout.tile):
                if layout.used[box, x, y, z]:
                    count += 1
                    if not decoding:
                        summed += load(
                            targets.sensitivity, (((box * depth + x) * rows + y) * columns + z) * CHANNELS, CHANNELS
                        )
    return _vector_times_matrix(
        summed / to_float(max(count, 1)) + load(targets.floor, 0, CHANNELS), targets.basis_squared
    ), count


@kernel_function
def _code_steps(
    coder: Coder, sensitivity: Channels, rd_lambda: float, table: Buffer, grades: Buffer, steps: Buffer
) -> None:
    """Code a tile's quantisation steps.

    A step of √(6·rd_lambda/(ln 2·sensitivity)) balances error and bits. The table grows by about √2 a grade.
    """
    ideal = clamp(
        to_int(log(6.0 * rd_lambda / (0.693 * sensitivity + 1e-30) + 1e-9) * (1 / 0.693) - 0.5), 0, _GRADES - 1
    )
    for term in range(CHANNELS):
        grades[term] = min(code(coder, term * _GRADES + grades[term], np.int64(element(ideal, term))), _GRADES - 1)
        steps[term] = table[grades[term]]


@kernel_function
def _best_terms(targets: EncoderTargets, index: int, predicted: Channels, steps: Channels) -> Channels:
    """Quantise a value's residual, rounding towards zero wherever the bits saved are worth more than the error."""
    exact = (
        _vector_times_matrix(
            to_float(load(targets.values, index * CHANNELS, CHANNELS) - predicted), targets.inverse_basis
        )
        / steps
    )
    sensitivity = load(targets.sensitivity, index * CHANNELS, CHANNELS) + load(targets.floor, 0, CHANNELS)
    weight = _vector_times_matrix(sensitivity, targets.basis_squared) * steps * steps
    size = abs(exact)
    nearest = to_int(clamp(size + 0.5, 0.0, 127.0))
    gain = weight * (2.0 * (size - nearest) + 1.0)  # over the next smaller one
    size = where(
        (nearest > 0) & (gain < targets.rd_lambda * where(nearest == 1, _BITS_OF_ONE, _BITS_PER_STEP)),
        nearest - 1,
        nearest,
    )
    gain = weight * size * (2.0 * abs(exact) - size)  # over 0
    size = where(gain < targets.rd_lambda * (_BITS_OF_ONE + _BITS_PER_STEP * log(size + 0.001) * 1.44), 0, size)
    return where(exact < 0.0, -size, size)


@kernel_function
def _code_terms(
    coder: Coder, model: Model, terms: Channels, steps: Buffer, lively: int, last_extent: int
) -> tuple[Channels, int, int]:
    """Code a value's terms. Returns the correction, the sum of the terms' magnitudes, and the extent.

    The extent is the number of terms up to the last that is not 0.
    """
    extent = 0
    for term in range(CHANNELS * (not coder.decoding)):
        extent = term + 1 if element(terms, term) else extent
    extent = min(code(coder, _EXTENT_CONTEXTS + lively * (CHANNELS + 1) + last_extent, extent), CHANNELS)
    correction, sizes = broadcast(1 << UNIT_BITS - 1, CHANNELS), 0
    for term in range(extent):
        context = ((term * _LIVELINESS + lively) * _SIZES + min(sizes + 1 >> 1, _SIZES - 1)) * 2 + (term == extent - 1)
        multiple = code_signed(coder, _TERM_CONTEXTS + context, np.int64(element(terms, term)))
        correction += load(model.basis, term * CHANNELS, CHANNELS) * (multiple * steps[term])
        sizes += max(multiple, -multiple)
    return correction >> UNIT_BITS, sizes, extent


@kernel_function
def _earlier_copy(layout: Layout, box: int, x: int, y: int, z: int) -> int:
    """The index of an earlier copy of a block's value, or ABSENT."""
    side = BLOCK + 1
    if x == 0 and layout.below[box, 0] != ABSENT:
        return int(((layout.below[box, 0] * side + BLOCK) * side + y) * side + z)
    if y == 0 and layout.below[box, 1] != ABSENT:
        return int(((layout.below[box, 1] * side + x) * side + BLOCK) * side + z)
    if z == 0 and layout.below[box, 2] != ABSENT:
        return int(((layout.below[box, 2] * side + x) * side + y) * side + BLOCK)
    return ABSENT


@kernel_function
def _predict(
    layout: Layout, model: Model, values: Buffer, sizes: Buffer, box: int, x: int, y: int, z: int
) -> tuple[Channels, int]:
    """Predict a value from its predecessor on each axis. Also returns `lively`, a context for their terms' sizes."""
    _, depth, rows, columns = layout.used.shape
    index, centre = ((box * depth + x) * rows + y) * columns + z, load(model.centre, 0, CHANNELS)
    summed, size, count = broadcast(0, CHANNELS), 0, 0
    for exists, stride in (
        (x > 0 and layout.used[box, x - 1, y, z], rows * columns),
        (y > 0 and layout.used[box, x, y - 1, z], columns),
        (z > 0 and layout.used[box, x, y, z - 1], 1),
    ):
        if exists:
            summed += load(values, (index - stride) * CHANNELS, CHANNELS) - centre
            size, count = size + sizes[index - stride], count + 1
    inverse_count = 256 if count == 1 else 128 if count == 2 else 85
    mean = size * inverse_count >> 7  # twice the mean
    lively = min(mean + 1 >> 1 if mean < 7 else 3 + (mean + 2 >> 3), _LIVELINESS - 2) if count else _LIVELINESS - 1
    return centre + (summed * load(model.pull, 0, CHANNELS) * inverse_count + (1 << 13) >> 14), lively


@kernel(grain=1)
def _code_values(
    _: int,
    layout: Layout,
    model: Model,
    targets: EncoderTargets,
    coder: Coder,
    table: Buffer,
    values: Buffer,
    sizes: Buffer,
) -> None:
    boxes, depth, rows, columns = layout.used.shape
    grades, steps, tile, extent = scratch_ints(CHANNELS, 1), scratch_ints(CHANNELS, 1), layout.tile, 0
    store(grades, 0, broadcast(0, CHANNELS))
    for tile_index in range(boxes * (rows // tile) * (columns // tile)):
        box, within = divmod(tile_index, (rows // tile) * (columns // tile))
        top, left = within // (columns // tile) * tile, within % (columns // tile) * tile
        sensitivity, count = _tile_sensitivity(layout, targets, box, top, left, coder.decoding)
        if not count:
            continue
        _code_steps(coder, sensitivity, targets.rd_lambda, table, grades, steps)
        for x in range(depth):
            for y in range(top, top + tile):
                for z in range(left, left + tile):
                    if not layout.used[box, x, y, z]:
                        continue
                    index, earlier = ((box * depth + x) * rows + y) * columns + z, _earlier_copy(layout, box, x, y, z)
                    if earlier != ABSENT:
                        store(values, index * CHANNELS, load(values, earlier * CHANNELS, CHANNELS))
                        sizes[index] = sizes[earlier]
                        continue
                    predicted, lively = _predict(layout, model, values, sizes, box, x, y, z)
                    terms = broadcast(0, CHANNELS)
                    if not coder.decoding:
                        terms = _best_terms(targets, index, predicted, to_float(load(steps, 0, CHANNELS)))
                    correction, size, extent = _code_terms(coder, model, terms, steps, lively, extent)
                    store(values, index * CHANNELS, clamp(predicted + correction, 0, 255))
                    sizes[index] = min(size, 255)
