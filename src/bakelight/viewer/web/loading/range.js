// The range coder of compressed scenes. docs/formats.md specifies it.

import { damaged } from "../errors.js";

export const SYMBOLS = 256;
const [PRECISION, LEAST_STATE] = [12, 1 << 23];

/** Reads symbols from an rANS stream with a fixed table for each context. */
export class Reader {
  /** @param {Uint8Array} stream @param {Uint16Array} frequencies */
  constructor(stream, frequencies) {
    this.stream = stream;
    this.frequencies = frequencies;
    this.position = 4;
    this.state = (stream[0] << 24) | (stream[1] << 16) | (stream[2] << 8) | stream[3];
  }

  /** Small symbols are the likely ones, so a linear search is quick. @param {number} context */
  read(context) {
    const first = context * SYMBOLS;
    let rest = this.state & ((1 << PRECISION) - 1);
    let entry = first;
    let frequency = this.frequencies[entry];
    while (rest >= frequency) {
      if (++entry === first + SYMBOLS) throw damaged("Its stream does not match its tables");
      rest -= frequency;
      frequency = this.frequencies[entry];
    }
    let state = (Math.imul(frequency, this.state >> PRECISION) + rest) | 0;
    if (state < LEAST_STATE) state = (state << 8) | this.stream[this.position++];
    if (state < LEAST_STATE) state = (state << 8) | this.stream[this.position++];
    this.state = state;
    return entry - first;
  }

  /** Symbols 0, 1, 2, 3… stand for 0, −1, 1, −2… @param {number} context */
  readSigned(context) {
    const symbol = this.read(context);
    return (symbol >> 1) ^ -(symbol & 1);
  }

  requireEnd() {
    if (this.position !== this.stream.length || this.state !== LEAST_STATE) throw damaged("Its stream does not end well");
  }
}
