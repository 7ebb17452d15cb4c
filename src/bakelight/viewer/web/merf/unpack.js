// From a packed file's streams to the bytes of its planes and blocks. docs/formats.md specifies the streams.

import { Reader, SYMBOLS } from "../loading/range.js";
import { ABSENT, BLOCK, CHANNELS, SIDE, blockLayout, planeLayout } from "./lattice.js";

const STEPS = [1, 2, 3, 4, 6, 8, 11, 16, 22, 32, 45, 64];
const [GRADES, LIVELINESS, SIZES] = [STEPS.length, 8, 3];
const EXTENT_CONTEXTS = CHANNELS * GRADES;
const TERM_CONTEXTS = EXTENT_CONTEXTS + LIVELINESS * (CHANNELS + 1);
const CONTEXTS = TERM_CONTEXTS + CHANNELS * LIVELINESS * SIZES * 2;
const [PULL, BASIS] = [CHANNELS, 2 * CHANNELS]; // where these start in a model, after the centre
const SHARES = [0, 256, 128, 85];

/** @typedef {import("./lattice.js").Layout} Layout */

/** @param {import("./lattice.js").Outline} outline @param {import("../loading/bake.js").Arrays} arrays */
export function unpackLattice(outline, arrays) {
  /** @type {(part: string, layout: Layout) => Uint8Array} */
  const unpack = (part, layout) => {
    const frequencies = arrays.get(`${part}_frequencies`, "uint16", [CONTEXTS, SYMBOLS]);
    const reader = new Reader(arrays.get(`${part}_stream`, "uint8", [null]), frequencies);
    return new Walk(layout, arrays.get(`${part}_model`, "int32", [CHANNELS + 2, CHANNELS]), reader).run();
  };
  return { planes: unpack("plane", planeLayout(outline)), blocks: unpack("block", blockLayout(outline)) };
}

class Walk {
  grades = new Int32Array(CHANNELS);
  steps = new Int32Array(CHANNELS);
  correction = new Int32Array(CHANNELS);
  extent = 0;

  /** @param {Layout} layout @param {Int32Array} model @param {Reader} reader */
  constructor(layout, model, reader) {
    this.layout = layout;
    this.model = model;
    this.reader = reader;
    // One value more, which stands for a missing neighbour.
    this.values = new Uint8ClampedArray((layout.used.length + 1) * CHANNELS);
    this.sizes = new Uint8ClampedArray(layout.used.length + 1);
  }

  run() {
    const { shape, tile } = this.layout;
    for (let box = 0; box < shape[0]; box++) {
      for (let top = 0; top < shape[2]; top += tile) {
        for (let left = 0; left < shape[3]; left += tile) this.readTile(box, top, left);
      }
    }
    this.reader.requireEnd();
    return new Uint8Array(this.values.buffer);
  }

  /** @param {number} box @param {number} top @param {number} left */
  readTile(box, top, left) {
    const { shape, tile, used, below } = this.layout;
    const [, depth, rows, columns] = shape;
    const missing = used.length;
    let graded = false;
    for (let x = 0; x < depth; x++) {
      for (let y = top; y < top + tile; y++) {
        for (let z = left, index = ((box * depth + x) * rows + y) * columns + left; z < left + tile; z++, index++) {
          if (!used[index]) continue;
          if (!graded) this.readSteps();
          graded = true;
          if (x === 0 && below[3 * box] !== ABSENT) this.repeat(index, below[3 * box] - box, SIDE * SIDE);
          else if (y === 0 && below[3 * box + 1] !== ABSENT) this.repeat(index, below[3 * box + 1] - box, SIDE);
          else if (z === 0 && below[3 * box + 2] !== ABSENT) this.repeat(index, below[3 * box + 2] - box, 1);
          else {
            const a = x > 0 && used[index - rows * columns] ? index - rows * columns : missing;
            const b = y > 0 && used[index - columns] ? index - columns : missing;
            const c = z > 0 && used[index - 1] ? index - 1 : missing;
            this.readValue(index, a, b, c, Number(a !== missing) + Number(b !== missing) + Number(c !== missing));
          }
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

  /** From the apron of the block so many further on. @param {number} index @param {number} blocks @param {number} stride */
  repeat(index, blocks, stride) {
    const earlier = index + blocks * SIDE ** 3 + BLOCK * stride;
    const { values } = this;
    for (let channel = 0; channel < CHANNELS; channel++) values[index * CHANNELS + channel] = values[earlier * CHANNELS + channel];
    this.sizes[index] = this.sizes[earlier];
  }

  /** @type {(index: number, a: number, b: number, c: number, neighbours: number) => void} */
  readValue(index, a, b, c, neighbours) {
    const { values, sizes, model, reader, correction, steps } = this;
    const share = SHARES[neighbours];
    const mean = ((sizes[a] + sizes[b] + sizes[c]) * share) >> 7;
    const lively = neighbours ? Math.min(mean < 7 ? (mean + 1) >> 1 : 3 + ((mean + 2) >> 3), LIVELINESS - 2) : LIVELINESS - 1;
    const extent = Math.min(reader.read(EXTENT_CONTEXTS + lively * (CHANNELS + 1) + this.extent), CHANNELS);
    let size = 0;
    for (let term = 0; term < extent; term++) {
      const context = ((term * LIVELINESS + lively) * SIZES + Math.min((size + 1) >> 1, SIZES - 1)) * 2;
      const multiple = reader.readSigned(TERM_CONTEXTS + context + Number(term === extent - 1));
      if (!multiple) continue;
      for (let channel = 0, row = BASIS + term * CHANNELS, length = multiple * steps[term]; channel < CHANNELS; channel++) {
        correction[channel] += Math.imul(model[row + channel], length);
      }
      size += Math.abs(multiple);
    }
    for (let channel = 0; channel < CHANNELS; channel++) {
      const summed = values[a * CHANNELS + channel] + values[b * CHANNELS + channel] + values[c * CHANNELS + channel];
      const pulled = Math.imul(Math.imul(summed - neighbours * model[channel], model[PULL + channel]), share);
      values[index * CHANNELS + channel] = model[channel] + ((pulled + (1 << 13)) >> 14) + ((correction[channel] + 32) >> 6);
      correction[channel] = 0;
    }
    sizes[index] = size;
    this.extent = extent;
  }
}
