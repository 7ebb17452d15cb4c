// Decodes a compressed MERF scene's rANS streams into its planes and blocks. docs/formats.md specifies the streams. A
// *grade* indexes the quantiser steps, and an *extent* counts a value's coded transform coefficients.

import { RansDecoder, SYMBOLS, branchlessMin, zigzagDecode } from "../loading/rans.js";
import { ABSENT, BLOCK_SIDE, CHANNELS, PADDED_BLOCK, lowestBit } from "./triplane_grid.js";

const STEPS = [1, 2, 3, 4, 6, 8, 11, 16, 22, 32, 45, 64];
const [GRADES, ACTIVITIES, MAGNITUDES] = [STEPS.length, 8, 3];
const EXTENT_CONTEXTS = CHANNELS * GRADES;
const TERM_CONTEXTS = EXTENT_CONTEXTS + ACTIVITIES * (CHANNELS + 1);
const CONTEXTS = TERM_CONTEXTS + CHANNELS * ACTIVITIES * MAGNITUDES * 2;
const [SLOPE, BASIS] = [CHANNELS, 2 * CHANNELS]; // offsets in a model, which starts with the centre
const RECIPROCALS = [0, 256, 128, 85];
const SUM_RANGE = 1024; // exceeds any sum of three bytes

/**
 * Maps the sum of three neighbours' tags to an activity context. A value's *tag* is SUM_RANGE + its magnitude, or 0 if
 * it is unused, so the sum also counts the neighbours.
 */
const ACTIVITY_TABLE = Uint8Array.from({ length: 4 * SUM_RANGE }, (_, tags) => {
  const mean = ((tags % SUM_RANGE) * RECIPROCALS[Math.floor(tags / SUM_RANGE)]) >> 7;
  return tags < SUM_RANGE
    ? ACTIVITIES - 1
    : Math.min(mean < 7 ? (mean + 1) >> 1 : 3 + ((mean + 2) >> 3), ACTIVITIES - 2);
});

/** @typedef {import("./triplane_grid.js").ValueLayout} ValueLayout */

/**
 * Returns a decoder of the planes or the blocks.
 * @param {"plane" | "block"} part
 * @param {ValueLayout} layout
 * @param {import("../loading/container.js").BakeArrays} arrays
 * @returns {import("./triplane_grid.js").ValueWindow}
 */
export function valueDecoder(part, layout, arrays) {
  const frequencies = arrays.get(`${part}_frequencies`, "uint16", [CONTEXTS, SYMBOLS]);
  const rans = new RansDecoder(arrays.get(`${part}_stream`, "uint8", [null]), frequencies);
  return new ValueDecoder(layout, arrays.get(`${part}_model`, "int32", [CHANNELS + 2, CHANNELS]), rans);
}

/** Tabulates the predicted byte, indexed [number of neighbours][channel][their sum]. @param {Int32Array} model */
function predictions(model) {
  return new Int16Array(4 * CHANNELS * SUM_RANGE).map((_, index) => {
    const [neighbours, channel, sum] = [
      Math.floor(index / (CHANNELS * SUM_RANGE)),
      Math.floor(index / SUM_RANGE) % CHANNELS,
      index % SUM_RANGE,
    ];
    const weighted = Math.imul(
      Math.imul(sum - neighbours * model[channel], model[SLOPE + channel]),
      RECIPROCALS[neighbours],
    );
    return model[channel] + ((weighted + (1 << 13)) >> 14);
  });
}

/**
 * Sums two channels of three words at once, in the two halves of the result.
 * @type {(words: Int32Array, ...indicesAndShift: number[]) => number}
 */
const sumChannelPairs = (words, a, b, c, shift) =>
  ((words[a] >> shift) & 0xff00ff) + ((words[b] >> shift) & 0xff00ff) + ((words[c] >> shift) & 0xff00ff);

/** Decodes values tile by tile, predicting each from up to three earlier neighbours. */
class ValueDecoder {
  grades = new Int32Array(CHANNELS);
  steps = new Int32Array(CHANNELS);
  extent = 0;
  nextBox = 0;

  /** @param {ValueLayout} layout @param {Int32Array} model @param {RansDecoder} rans */
  constructor(layout, model, rans) {
    this.capacity = layout.capacity;
    this.boxValues = layout.shape[1] * layout.shape[2] * layout.shape[3];
    const count = this.capacity * this.boxValues;
    this.layout = layout;
    this.rans = rans;
    this.basis = model.slice(BASIS);
    this.predictions = predictions(model);
    this.bytes = new Uint8ClampedArray(count * CHANNELS);
    this.words = new Int32Array(this.bytes.buffer);
    this.tags = new Uint16Array(count);
  }

  /** @param {number} end */
  decodeUpTo(end) {
    const { layout, boxValues } = this;
    const { shape, tile } = layout;
    for (; this.nextBox < end; this.nextBox++) {
      if (this.nextBox >= this.capacity) {
        const start = (this.nextBox % this.capacity) * boxValues;
        this.words.fill(0, 2 * start, 2 * (start + boxValues));
        this.tags.fill(0, start, start + boxValues);
      }
      for (let top = 0; top < shape[2]; top += tile) {
        for (let left = 0; left < shape[3]; left += tile) this.readTile(this.nextBox, top, left);
      }
    }
    if (end === shape[0]) this.rans.checkEnd();
  }

  /** @param {number} box @param {number} top @param {number} left */
  readTile(box, top, left) {
    const { shape, tile, used, previousBlocks } = this.layout;
    const [, depth, rows, columns] = shape;
    const slot = box % this.capacity;
    // For each axis, the index offset to the apron that this block's first layer repeats, or 0.
    const [xApron, yApron, zApron] = [PADDED_BLOCK * PADDED_BLOCK, PADDED_BLOCK, 1].map((stride, axis) => {
      const other = previousBlocks[3 * box + axis];
      return other === ABSENT ? 0 : (((other % this.capacity) - slot) * this.boxValues + BLOCK_SIDE * stride) | 0;
    });
    let hasSteps = false;
    for (let x = 0; x < depth; x++) {
      for (let y = top; y < top + tile; y++) {
        const start = ((slot * depth + x) * rows + y) * columns + left;
        const row = ((((box * depth + x) * rows + y) * columns + left) / tile) | 0;
        const rowApron = (x === 0 ? xApron : 0) || (y === 0 ? yApron : 0);
        for (let zs = used[row]; zs; zs &= zs - 1) {
          if (!hasSteps) this.readSteps();
          hasSteps = true;
          const z = lowestBit(zs);
          const index = start + z;
          const apron = rowApron || (z === 0 ? zApron : 0);
          // The current value is still zero, like an unused one, so it stands in for a neighbour beyond the edge.
          if (apron) this.copyValue(index, index + apron);
          else
            this.readValue(
              index,
              x ? index - rows * columns : index,
              y ? index - columns : index,
              left + z ? index - 1 : index,
            );
        }
      }
    }
  }

  readSteps() {
    for (let term = 0; term < CHANNELS; term++) {
      this.grades[term] = Math.min(this.rans.read(term * GRADES + this.grades[term]), GRADES - 1);
      this.steps[term] = STEPS[this.grades[term]];
    }
  }

  /** @param {number} index @param {number} source */
  copyValue(index, source) {
    const { words, tags } = this;
    words[2 * index] = words[2 * source];
    words[2 * index + 1] = words[2 * source + 1];
    tags[index] = tags[source] | SUM_RANGE;
  }

  /**
   * Decodes one value, given its neighbours a, b and c. The channels are unrolled so that they stay in registers.
   * @type {(index: number, a: number, b: number, c: number) => void}
   */
  readValue(index, a, b, c) {
    const { tags, basis, rans, steps } = this;
    const tagSum = tags[a] + tags[b] + tags[c];
    const activity = ACTIVITY_TABLE[tagSum];
    const extent = Math.min(rans.read(EXTENT_CONTEXTS + activity * (CHANNELS + 1) + this.extent), CHANNELS);
    let magnitude = 0,
      c0 = 32,
      c1 = 32,
      c2 = 32,
      c3 = 32,
      c4 = 32,
      c5 = 32,
      c6 = 32,
      c7 = 32;
    for (let term = 0, row = 0; term < extent; term++, row += CHANNELS) {
      const context =
        ((term * ACTIVITIES + activity) * MAGNITUDES + branchlessMin((magnitude + 1) >> 1, MAGNITUDES - 1)) * 2;
      const symbol = rans.read(TERM_CONTEXTS + context + (term === extent - 1 ? 1 : 0));
      const coefficient = Math.imul(zigzagDecode(symbol), steps[term]);
      magnitude += (symbol + 1) >> 1;
      c0 = (c0 + Math.imul(basis[row], coefficient)) | 0;
      c1 = (c1 + Math.imul(basis[row + 1], coefficient)) | 0;
      c2 = (c2 + Math.imul(basis[row + 2], coefficient)) | 0;
      c3 = (c3 + Math.imul(basis[row + 3], coefficient)) | 0;
      c4 = (c4 + Math.imul(basis[row + 4], coefficient)) | 0;
      c5 = (c5 + Math.imul(basis[row + 5], coefficient)) | 0;
      c6 = (c6 + Math.imul(basis[row + 6], coefficient)) | 0;
      c7 = (c7 + Math.imul(basis[row + 7], coefficient)) | 0;
    }
    const { words, bytes, predictions } = this;
    const table = (tagSum >> 10) * CHANNELS * SUM_RANGE;
    const offset = index * CHANNELS;
    const s02 = sumChannelPairs(words, 2 * a, 2 * b, 2 * c, 0);
    const s13 = sumChannelPairs(words, 2 * a, 2 * b, 2 * c, 8);
    const s46 = sumChannelPairs(words, 2 * a + 1, 2 * b + 1, 2 * c + 1, 0);
    const s57 = sumChannelPairs(words, 2 * a + 1, 2 * b + 1, 2 * c + 1, 8);
    bytes[offset] = predictions[table + (s02 & 0xffff)] + (c0 >> 6);
    bytes[offset + 1] = predictions[table + 1 * SUM_RANGE + (s13 & 0xffff)] + (c1 >> 6);
    bytes[offset + 2] = predictions[table + 2 * SUM_RANGE + (s02 >> 16)] + (c2 >> 6);
    bytes[offset + 3] = predictions[table + 3 * SUM_RANGE + (s13 >> 16)] + (c3 >> 6);
    bytes[offset + 4] = predictions[table + 4 * SUM_RANGE + (s46 & 0xffff)] + (c4 >> 6);
    bytes[offset + 5] = predictions[table + 5 * SUM_RANGE + (s57 & 0xffff)] + (c5 >> 6);
    bytes[offset + 6] = predictions[table + 6 * SUM_RANGE + (s46 >> 16)] + (c6 >> 6);
    bytes[offset + 7] = predictions[table + 7 * SUM_RANGE + (s57 >> 16)] + (c7 >> 6);
    tags[index] = SUM_RANGE + Math.min(magnitude, 255);
    this.extent = extent;
  }
}
