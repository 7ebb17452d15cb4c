// The range coder of compressed scenes. docs/formats.md specifies it.
//
// The state's low 12 bits are a *slot*, and each symbol of a context has a *span* of slots. A span is one word:
// (frequency − 1) << 20 | first slot << 8 | symbol.

import { damaged } from "../errors.js";

export const SYMBOLS = 256;
const SLOTS = 4096;
const MIN_STATE = 1 << 23;
const BUCKETS = 128; // for each context: few enough to stay in the cache
const SLOTS_PER_BUCKET = SLOTS / BUCKETS;

/** Reads symbols from an rANS stream with a fixed table for each context. */
export class RansDecoder {
  /** @param {Uint8Array} stream @param {Uint16Array} frequencies */
  constructor(stream, frequencies) {
    // A refill looks at two bytes whether or not it needs them.
    const padded = new Uint8Array(stream.length + 4);
    padded.set(stream);
    this.stream = new DataView(padded.buffer);
    this.length = stream.length;
    this.position = 4;
    // In an array, because an engine would keep a field of 31 bits as a float.
    this.state = Int32Array.of(this.stream.getInt32(0));
    /** The span of every 32nd slot, and the span that follows each symbol's. */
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
      this.bucketSpans.fill(span, bucket + Math.ceil(start / SLOTS_PER_BUCKET), bucket + Math.ceil((start + frequency) / SLOTS_PER_BUCKET));
      start += frequency;
      previous = symbol;
    }
    if (start !== SLOTS && start !== 0) throw damaged("Its stream's tables do not add up");
  }

  /** Its branches nearly always go the same way, which is what makes it quick. @param {number} context */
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

  checkEnd() {
    if (this.position !== this.length || this.state[0] !== MIN_STATE) throw damaged("Its stream does not end well");
  }
}

/** Symbols 0, 1, 2, 3… stand for 0, −1, 1, −2… @param {number} symbol */
export function zigzagDecode(symbol) {
  return (symbol >> 1) ^ -(symbol & 1);
}

/**
 * The smaller of two integers. Math.min is a branch, which residuals make unpredictable.
 * @param {number} a @param {number} b
 */
export function branchlessMin(a, b) {
  return (b + ((a - b) & ((a - b) >> 31))) | 0;
}
