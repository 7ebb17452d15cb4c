// The rANS decoder for compressed scenes. docs/formats.md specifies the stream.
//
// The state's low 12 bits are a *slot*, and each symbol of a context has a *span* of slots. A span is one word:
// (frequency − 1) << 20 | first slot << 8 | symbol.

import { damaged } from "../errors.js";

export const SYMBOLS = 256;
const SLOTS = 4096;
const MIN_STATE = 1 << 23;
const BUCKETS = 128; // per context; few enough to stay in the CPU cache
const SLOTS_PER_BUCKET = SLOTS / BUCKETS;

/** Reads symbols from an rANS stream with a fixed table for each context. */
export class RansDecoder {
  /** @param {Uint8Array} stream @param {Uint16Array} frequencies */
  constructor(stream, frequencies) {
    // Pad the stream, because renormalisation always reads two bytes.
    const padded = new Uint8Array(stream.length + 4);
    padded.set(stream);
    this.stream = new DataView(padded.buffer);
    this.length = stream.length;
    this.position = 4;
    // The state is in a typed array, because JavaScript engines would store a 31-bit field as a float.
    this.state = Int32Array.of(this.stream.getInt32(0));
    /** `bucketSpans` has the span at every 32nd slot. A search goes on from there through `nextSpans`. */
    this.bucketSpans = new Int32Array((frequencies.length / SYMBOLS) * BUCKETS).fill((SLOTS - 1) << 20);
    this.nextSpans = new Int32Array(frequencies.length);
    for (let row = 0; row < frequencies.length; row += SYMBOLS) this.#buildTables(frequencies, row);
  }

  /** @param {Uint16Array} frequencies @param {number} row */
  #buildTables(frequencies, row) {
    let start = 0;
    for (let symbol = 0, previous = -1, bucket = (row / SYMBOLS) * BUCKETS; symbol < SYMBOLS; symbol++) {
      const frequency = frequencies[row + symbol];
      if (!frequency) continue;
      const span = ((frequency - 1) << 20) | (start << 8) | symbol;
      if (previous >= 0) this.nextSpans[row + previous] = span;
      this.bucketSpans.fill(
        span,
        bucket + Math.ceil(start / SLOTS_PER_BUCKET),
        bucket + Math.ceil((start + frequency) / SLOTS_PER_BUCKET),
      );
      start += frequency;
      previous = symbol;
    }
    if (start !== SLOTS && start !== 0) throw damaged("Its stream's tables do not add up");
  }

  /** Decodes one symbol. Its branches are kept predictable, for speed. @param {number} context */
  read(context) {
    const state = this.state[0];
    const slot = state & 4095;
    let span = this.bucketSpans[(context << 7) | (slot >> 5)];
    while (slot - ((span >> 8) & 4095) > span >>> 20) span = this.nextSpans[(context << 8) | (span & 255)];
    const decoded = (Math.imul((span >>> 20) + 1, state >> 12) + slot - ((span >> 8) & 4095)) | 0;
    const refillBits = (Math.clz32(decoded) - 1) & 24;
    if (this.position > this.length) throw damaged("Its stream ends too soon");
    this.state[0] = (decoded << refillBits) | (this.stream.getUint16(this.position) >> (16 - refillBits));
    this.position += refillBits >> 3;
    return span & 255;
  }

  /** Throws unless the whole stream was consumed and the state is back at its initial value. */
  checkEnd() {
    if (this.position !== this.length || this.state[0] !== MIN_STATE) throw damaged("Its stream does not end well");
  }
}

/** Maps the symbols 0, 1, 2, 3… to 0, −1, 1, −2… @param {number} symbol */
export function zigzagDecode(symbol) {
  return (symbol >> 1) ^ -(symbol & 1);
}

/**
 * Returns the smaller of two integers. Math.min compiles to a branch, which mispredicts on residuals.
 * @param {number} a @param {number} b
 */
export function branchlessMin(a, b) {
  return (b + ((a - b) & ((a - b) >> 31))) | 0;
}
