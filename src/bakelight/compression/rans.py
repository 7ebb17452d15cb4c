"""An entropy coder (byte-wise rANS) with a fixed frequency table for each context.

DEFLATE would be about a third larger, because it spends a whole bit on a likely symbol and has no contexts. One
traversal of a scene serves both encoding and decoding, so the two cannot drift apart.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import Buffer, kernel, kernel_function

SYMBOLS = 256

_PRECISION = 12  # a context's frequencies add up to 2 to this power
_MIN_STATE = 1 << 23


class Coder(NamedTuple):
    """The state of an encoder, which collects symbols, or of a decoder, which reads them from a stream."""

    decoding: bool
    symbols: NDArray[np.int32]  # when encoding: context × SYMBOLS + symbol
    stream: NDArray[np.uint8]  # when decoding
    ends: NDArray[np.int32]  # (CONTEXTS, SYMBOLS): running sums of the frequencies
    position: NDArray[np.int64]  # in `symbols` or `stream`, and the coder's state

    @classmethod
    def writer(cls, max_symbols: int) -> "Coder":
        """An encoder with room for this many symbols."""
        symbols = np.empty(max_symbols, np.int32)  # untouched pages cost nothing
        return cls(False, symbols, np.zeros(1, np.uint8), np.zeros((1, 1), np.int32), np.zeros(2, np.int64))

    @classmethod
    def reader(cls, stream: NDArray[np.uint8], frequencies: NDArray[np.uint16]) -> "Coder":
        """A decoder of a stream that was encoded with these frequencies (contexts, SYMBOLS)."""
        ends = frequencies.cumsum(axis=1, dtype=np.int32)
        if len(stream) < 4 or not np.isin(ends[:, -1], (0, 1 << _PRECISION)).all():
            raise ValueError("its compressed stream is damaged")
        position = np.array([4, int.from_bytes(stream[:4].tobytes(), "big")], np.int64)
        return cls(True, np.zeros(1, np.int32), stream, ends, position)

    def finish_encoding(self, contexts: int) -> tuple[NDArray[np.uint8], NDArray[np.uint16]]:
        """Encode the collected symbols. Returns the stream and its frequencies (contexts, SYMBOLS)."""
        symbols, counts = self.symbols[: self.position[0]], np.zeros(contexts * SYMBOLS, np.int64)
        _count(1, symbols, counts)
        frequencies = _normalised(counts.reshape(contexts, SYMBOLS))
        stream, start = np.empty(2 * len(symbols) + 4, np.uint8), np.zeros(1, np.int64)
        _write(1, symbols, frequencies.ravel(), frequencies.cumsum(axis=1, dtype=np.int32).ravel(), stream, start)
        return stream[start[0] :].copy(), frequencies

    def require_end(self) -> None:
        """Raise ValueError unless decoding has used up exactly the whole stream."""
        if self.position.tolist() != [len(self.stream), _MIN_STATE]:
            raise ValueError("its compressed stream is damaged")


def _normalised(counts: NDArray[np.int64]) -> NDArray[np.uint16]:
    """Frequencies that add up to 2^PRECISION in each context that is used, and are 0 only for symbols that are not."""
    used, total = counts > 0, 1 << _PRECISION
    scale = (total - used.sum(axis=1, keepdims=True)) / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    frequencies = used + (counts * scale).astype(np.int64)
    frequencies[np.arange(len(counts)), counts.argmax(axis=1)] += (total - frequencies.sum(axis=1)) * used.any(axis=1)
    return np.asarray(frequencies, np.uint16)


@kernel_function
def code(coder: Coder, context: int, symbol: Any) -> Any:
    """Collect `symbol` when encoding, or decode the next one, and return it.

    A damaged stream gives wrong symbols, but no access out of bounds.
    """
    position, state = coder.position[0], coder.position[1]
    if not coder.decoding:
        coder.symbols[position], coder.position[0] = context * SYMBOLS + symbol, position + 1
        return symbol
    slot, symbol, start = state & ((1 << _PRECISION) - 1), 0, 0
    while coder.ends[context, symbol] <= slot and symbol < SYMBOLS - 1:
        start, symbol = coder.ends[context, symbol], symbol + 1
    state = (coder.ends[context, symbol] - start) * (state >> _PRECISION) + slot - start
    for _ in range(2):
        if state < _MIN_STATE:
            state, position = state << 8 | coder.stream[min(position, len(coder.stream) - 1)], position + 1
    coder.position[0], coder.position[1] = position, state
    return symbol


@kernel_function
def code_signed(coder: Coder, context: int, value: Any) -> Any:
    """`code` for a signed value, in zigzag order: symbols 0, 1, 2, 3… stand for 0, −1, 1, −2…"""
    symbol = code(coder, context, value << 1 ^ value >> 63)
    return symbol >> 1 ^ -(symbol & 1)


@kernel(grain=1)
def _count(_: int, symbols: Buffer, counts: Buffer) -> None:
    for symbol in symbols:
        counts[symbol] += 1


@kernel(grain=1)
def _write(_: int, symbols: Buffer, frequencies: Buffer, ends: Buffer, stream: Buffer, start: Buffer) -> None:
    """Encode the symbols last to first, from the end of `stream`, as rANS requires."""
    state, position = _MIN_STATE, len(stream)
    for index in range(len(symbols) - 1, -1, -1):
        frequency = np.int64(frequencies[symbols[index]])
        while state >= (_MIN_STATE >> _PRECISION << 8) * frequency:
            position -= 1
            stream[position], state = state & 255, state >> 8
        state = (state // frequency << _PRECISION) + state % frequency + ends[symbols[index]] - frequency
    for _ in range(4):
        position -= 1
        stream[position], state = state & 255, state >> 8
    start[0] = position
