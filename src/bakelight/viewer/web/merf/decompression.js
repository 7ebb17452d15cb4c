// From a packed file's streams to the bytes of its planes and blocks. docs/formats.md specifies the streams.

import { RansDecoder, SYMBOLS, branchlessMin, zigzagDecode } from "../loading/rans.js";
import { ABSENT, BLOCK, CHANNELS, SIDE, lowestBit } from "./triplane_grid.js";

const STEPS = [1, 2, 3, 4, 6, 8, 11, 16, 22, 32, 45, 64];
const [GRADES, LIVELINESS, SIZES] = [STEPS.length, 8, 3];
const EXTENT_CONTEXTS = CHANNELS * GRADES;
const TERM_CONTEXTS = EXTENT_CONTEXTS + LIVELINESS * (CHANNELS + 1);
const CONTEXTS = TERM_CONTEXTS + CHANNELS * LIVELINESS * SIZES * 2;
const [PULL, BASIS] = [CHANNELS, 2 * CHANNELS]; // where these start in a model, after the centre
const SHARES = [0, 256, 128, 85];
const SUMS = 1024; // more than three bytes add up to

/** A value's *mark* is SUMS + its size, or 0 if it is not in use. This is `lively` for each sum of three marks. */
const LIVELY = Uint8Array.from({ length: 4 * SUMS }, (_, marks) => {
  const mean = ((marks % SUMS) * SHARES[Math.floor(marks / SUMS)]) >> 7;
  return marks < SUMS ? LIVELINESS - 1 : Math.min(mean < 7 ? (mean + 1) >> 1 : 3 + ((mean + 2) >> 3), LIVELINESS - 2);
});

/** @typedef {import("./triplane_grid.js").Layout} Layout */

/** @param {"plane" | "block"} part @param {Layout} layout @param {import("../loading/container.js").BakeArrays} arrays */
export function unpackValues(part, layout, arrays) {
  const frequencies = arrays.get(`${part}_frequencies`, "uint16", [CONTEXTS, SYMBOLS]);
  const reader = new RansDecoder(arrays.get(`${part}_stream`, "uint8", [null]), frequencies);
  return new Walk(layout, arrays.get(`${part}_model`, "int32", [CHANNELS + 2, CHANNELS]), reader).run();
}

/** The byte that is predicted, by [number of neighbours][channel][their sum]. @param {Int32Array} model */
function predictions(model) {
  return new Int16Array(4 * CHANNELS * SUMS).map((_, index) => {
    const [neighbours, channel, sum] = [Math.floor(index / (CHANNELS * SUMS)), Math.floor(index / SUMS) % CHANNELS, index % SUMS];
    const pulled = Math.imul(Math.imul(sum - neighbours * model[channel], model[PULL + channel]), SHARES[neighbours]);
    return model[channel] + ((pulled + (1 << 13)) >> 14);
  });
}

/**
 * Two channels of three words, added up in the halves of one.
 * @type {(words: Int32Array, ...indicesAndShift: number[]) => number}
 */
const summed = (words, a, b, c, shift) =>
  ((words[a] >> shift) & 0xff00ff) + ((words[b] >> shift) & 0xff00ff) + ((words[c] >> shift) & 0xff00ff);

class Walk {
  grades = new Int32Array(CHANNELS);
  steps = new Int32Array(CHANNELS);
  extent = 0;

  /** @param {Layout} layout @param {Int32Array} model @param {RansDecoder} reader */
  constructor(layout, model, reader) {
    const count = layout.used.length * layout.tile;
    this.layout = layout;
    this.reader = reader;
    this.basis = model.slice(BASIS);
    this.predictions = predictions(model);
    this.bytes = new Uint8ClampedArray(count * CHANNELS);
    this.words = new Int32Array(this.bytes.buffer);
    this.marks = new Uint16Array(count);
  }

  run() {
    const { shape, tile } = this.layout;
    for (let box = 0; box < shape[0]; box++) {
      for (let top = 0; top < shape[2]; top += tile) {
        for (let left = 0; left < shape[3]; left += tile) this.readTile(box, top, left);
      }
    }
    this.reader.checkEnd();
    return new Uint8Array(this.bytes.buffer);
  }

  /** @param {number} box @param {number} top @param {number} left */
  readTile(box, top, left) {
    const { shape, tile, used, below } = this.layout;
    const [, depth, rows, columns] = shape;
    // How far away the apron is that each first layer repeats, or 0.
    const [xApron, yApron, zApron] = [SIDE * SIDE, SIDE, 1].map((stride, axis) => {
      const other = below[3 * box + axis];
      return other === ABSENT ? 0 : ((other - box) * SIDE * SIDE * SIDE + BLOCK * stride) | 0;
    });
    let graded = false;
    for (let x = 0; x < depth; x++) {
      for (let y = top; y < top + tile; y++) {
        const start = ((box * depth + x) * rows + y) * columns + left;
        const rowApron = (x === 0 ? xApron : 0) || (y === 0 ? yApron : 0);
        for (let zs = used[(start / tile) | 0]; zs; zs &= zs - 1) {
          if (!graded) this.readSteps();
          graded = true;
          const z = lowestBit(zs);
          const index = start + z;
          const apron = rowApron || (z === 0 ? zApron : 0);
          // A value is still zeros, like those not in use, so it can stand for a neighbour beyond the edge.
          if (apron) this.repeat(index, index + apron);
          else this.readValue(index, x ? index - rows * columns : index, y ? index - columns : index, left + z ? index - 1 : index);
        }
      }
    }
  }

  readSteps() {
    for (let term = 0; term < CHANNELS; term++) {
      this.grades[term] = Math.min(this.reader.read(term * GRADES + this.grades[term]), GRADES - 1);
      this.steps[term] = STEPS[this.grades[term]];
    }
  }

  /** @param {number} index @param {number} earlier */
  repeat(index, earlier) {
    const { words, marks } = this;
    words[2 * index] = words[2 * earlier];
    words[2 * index + 1] = words[2 * earlier + 1];
    marks[index] = marks[earlier] | SUMS;
  }

  /**
   * The channels are written out, so that they stay in registers.
   * @type {(index: number, a: number, b: number, c: number) => void}
   */
  readValue(index, a, b, c) {
    const { marks, basis, reader, steps } = this;
    const around = marks[a] + marks[b] + marks[c];
    const lively = LIVELY[around];
    const extent = Math.min(reader.read(EXTENT_CONTEXTS + lively * (CHANNELS + 1) + this.extent), CHANNELS);
    let size = 0, c0 = 32, c1 = 32, c2 = 32, c3 = 32, c4 = 32, c5 = 32, c6 = 32, c7 = 32;
    for (let term = 0, row = 0; term < extent; term++, row += CHANNELS) {
      const context = ((term * LIVELINESS + lively) * SIZES + branchlessMin((size + 1) >> 1, SIZES - 1)) * 2;
      const symbol = reader.read(TERM_CONTEXTS + context + (term === extent - 1 ? 1 : 0));
      const length = Math.imul(zigzagDecode(symbol), steps[term]);
      size += (symbol + 1) >> 1;
      c0 = (c0 + Math.imul(basis[row], length)) | 0;
      c1 = (c1 + Math.imul(basis[row + 1], length)) | 0;
      c2 = (c2 + Math.imul(basis[row + 2], length)) | 0;
      c3 = (c3 + Math.imul(basis[row + 3], length)) | 0;
      c4 = (c4 + Math.imul(basis[row + 4], length)) | 0;
      c5 = (c5 + Math.imul(basis[row + 5], length)) | 0;
      c6 = (c6 + Math.imul(basis[row + 6], length)) | 0;
      c7 = (c7 + Math.imul(basis[row + 7], length)) | 0;
    }
    const { words, bytes, predictions } = this;
    const table = (around >> 10) * CHANNELS * SUMS;
    const at = index * CHANNELS;
    const s02 = summed(words, 2 * a, 2 * b, 2 * c, 0);
    const s13 = summed(words, 2 * a, 2 * b, 2 * c, 8);
    const s46 = summed(words, 2 * a + 1, 2 * b + 1, 2 * c + 1, 0);
    const s57 = summed(words, 2 * a + 1, 2 * b + 1, 2 * c + 1, 8);
    bytes[at] = predictions[table + (s02 & 0xffff)] + (c0 >> 6);
    bytes[at + 1] = predictions[table + 1 * SUMS + (s13 & 0xffff)] + (c1 >> 6);
    bytes[at + 2] = predictions[table + 2 * SUMS + (s02 >> 16)] + (c2 >> 6);
    bytes[at + 3] = predictions[table + 3 * SUMS + (s13 >> 16)] + (c3 >> 6);
    bytes[at + 4] = predictions[table + 4 * SUMS + (s46 & 0xffff)] + (c4 >> 6);
    bytes[at + 5] = predictions[table + 5 * SUMS + (s57 & 0xffff)] + (c5 >> 6);
    bytes[at + 6] = predictions[table + 6 * SUMS + (s46 >> 16)] + (c6 >> 6);
    bytes[at + 7] = predictions[table + 7 * SUMS + (s57 >> 16)] + (c7 >> 6);
    marks[index] = SUMS + Math.min(size, 255);
    this.extent = extent;
  }
}
