// Decodes a compressed octree's rANS stream into the records that compressed_leaves.glsl reads. docs/formats.md
// specifies the stream. A *grade* indexes the quantiser steps, and an *extent* counts the coded groups of four
// channels.
//
// Most children differ from their parent in the first few channels only, and share the records of the others.
//   A leaf is two words:    density's exponent << 24 | three channels, and its primary record << 8 | density's mantissa.
//   A primary record, four: the next twelve channels, and its secondary record.
//   A secondary record:     the rest, in whole texels.

import { damaged, tooLarge } from "../errors.js";
import { allocateIntTexture, truncateTexture } from "../gl/texture_data.js";
import { RansDecoder, SYMBOLS, branchlessMin, zigzagDecode } from "../loading/rans.js";
import { MAX_COUNT } from "./topology.js";

const STEPS = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64];
const [GRADES, KINDS, NEIGHBOURS, ACTIVITIES, EXTENTS] = [STEPS.length, 7, 4, 5, 5];
const EXTENT_CONTEXTS = 3 * GRADES;
const RESIDUAL_CONTEXTS = EXTENT_CONTEXTS + 2 * GRADES * EXTENTS * ACTIVITIES;
const CONTEXTS = RESIDUAL_CONTEXTS + 2 * KINDS * (GRADES / 2) * NEIGHBOURS * ACTIVITIES;
export const DENSITY_CHANNEL = 3; // the channel
export const FIRST_PRIMARY = 4;
export const FIRST_SECONDARY = 16;
export const secondaryTexels = (/** @type {number} */ channels) =>
  Math.max(Math.ceil((channels - FIRST_SECONDARY) / 16), 0);
const ROOT_BASE_WORD = 0x80808080 | 0;
const ROOT_TERMS_WORD = 0x00808080; // the shader reads a word's top byte as signed

/**
 * Decodes all leaves into the textures `leaves`, `primary` and `secondary`.
 * @param {import("../loading/container.js").BakeArrays} arrays @param {import("./topology.js").Topology} tree
 * @param {number} channels @param {number} log2Width of all three textures
 */
export function decompressLeaves(arrays, tree, channels, log2Width) {
  const termShifts = arrays.get("shifts", "uint8", [channels - 1]);
  const shifts = [...termShifts.subarray(0, DENSITY_CHANNEL), 0, ...termShifts.subarray(DENSITY_CHANNEL)];
  const densities = densityBits(arrays.get("density_table", "float32", [256]));
  const rans = new RansDecoder(
    arrays.get("stream", "uint8", [null]),
    arrays.get("frequencies", "uint16", [CONTEXTS, SYMBOLS]),
  );
  const decoder = new LeafDecoder(tree, rans, shifts, densities, log2Width);
  for (let node = 0; node < tree.firstLeaf.length; node++) decoder.readChildren(node);
  rans.checkEnd();
  if (decoder.primaryCount > MAX_COUNT) throw tooLarge(`It has ${tree.leaves.toLocaleString("en")} leaves`);
  return {
    leaves: decoder.leaves,
    primary: truncateTexture(decoder.primary, decoder.primaryCount),
    secondary: truncateTexture(decoder.secondary, (decoder.secondaryCount * decoder.secondaryWords) / 4),
  };
}

/** Returns each density's exponent and top mantissa byte. @param {Float32Array} table */
function densityBits(table) {
  if (!table.every((density) => density >= 0 && density < 2 ** 127)) throw damaged("Its tables are out of range");
  return new Int32Array(table.buffer).map((bits) => ((bits + (1 << 14)) >> 15) & 0xffff);
}

/** Decodes nodes in breadth-first order, predicting each child from its parent. */
class LeafDecoder {
  grades = new Int32Array(3);
  extent = 0;
  activity = 0;
  primaryCount = 1;
  secondaryCount = 1;

  /**
   * @param {import("./topology.js").Topology} tree @param {RansDecoder} rans @param {number[]} shifts
   * @param {Int32Array} densities @param {number} log2Width
   */
  constructor(tree, rans, shifts, densities, log2Width) {
    this.tree = tree;
    this.rans = rans;
    this.densities = densities;
    this.channels = shifts.length;
    /** Quantiser steps, indexed by 64 · grade + channel. */
    this.steps = Uint8Array.from(
      { length: 64 * GRADES },
      (_, i) => STEPS[i >> 6] >> Math.min(shifts[i & 63] ?? 0, 7) || 1,
    );
    /** For each channel: its last residual's magnitude << 8 | the sum of its last two magnitudes, up to 3. */
    this.history = new Int32Array(this.channels);
    this.secondaryWords = 4 * Math.max(secondaryTexels(this.channels), 1);
    // Reserve a record for every node and leaf. Pages that are never written use no memory.
    const rows = tree.firstLeaf.length + tree.leaves;
    this.leaves = allocateIntTexture(tree.leaves, 2, log2Width);
    this.primary = allocateIntTexture(rows, 4, log2Width);
    this.secondary = allocateIntTexture((rows * this.secondaryWords) / 4, 4, log2Width);
    this.primaryBytes = new Uint8Array(this.primary.data.buffer);
    this.secondaryBytes = new Uint8Array(this.secondary.data.buffer);
    /** Each node's first four channels, and its primary record. */
    this.nodes = new Int32Array(2 * tree.firstLeaf.length);
    this.nodes[0] = ROOT_BASE_WORD;
    this.primary.data.fill(ROOT_TERMS_WORD, 0, 3);
    this.secondary.data.fill(ROOT_TERMS_WORD, 0, this.secondaryWords);
  }

  /** @param {number} node */
  readChildren(node) {
    const { rans, grades, nodes, densities } = this;
    const { masks, firstInner, firstLeaf } = this.tree;
    const leaves = this.leaves.data;
    for (let set = 0; set < 3; set++) grades[set] = Math.min(rans.read(set * GRADES + grades[0]), GRADES - 1);
    const parent = nodes[2 * node];
    let inner = firstInner[node];
    let leaf = firstLeaf[node];
    for (let slots = masks[2 * node] | masks[2 * node + 1]; slots; slots &= slots - 1) {
      const isLeaf = masks[2 * node + 1] & slots & -slots ? 1 : 0;
      let base = 0;
      this.activity = 0;
      for (let channel = 0; channel < FIRST_PRIMARY; channel++) {
        const residual = this.readResidual(channel, isLeaf * KINDS + channel, grades[(channel + 1) >> 2]);
        base |= (((parent >> (8 * channel)) + residual) & 255) << (8 * channel);
      }
      const context = (isLeaf * GRADES + grades[2]) * EXTENTS + branchlessMin(this.extent, EXTENTS - 1);
      this.extent = rans.read(
        EXTENT_CONTEXTS + context * ACTIVITIES + branchlessMin((this.activity + 1) >> 1, ACTIVITIES - 1),
      );
      const record = this.extent ? this.readTerms(nodes[2 * node + 1], isLeaf) : nodes[2 * node + 1];
      if (isLeaf) {
        const density = densities[base >>> 24];
        leaves[2 * leaf] = ((density >> 8) << 24) | (base & 0xffffff);
        leaves[2 * leaf++ + 1] = (record << 8) | (density & 255);
      } else {
        nodes[2 * inner] = base;
        nodes[2 * inner++ + 1] = record;
      }
    }
  }

  /**
   * Decodes view-dependent terms into a new primary record, and a new secondary one if needed.
   * @param {number} inherited @param {number} isLeaf
   */
  readTerms(inherited, isLeaf) {
    const { secondaryWords } = this;
    const primary = this.primary.data;
    const secondary = this.secondary.data;
    const record = this.primaryCount++;
    const end = Math.min(FIRST_PRIMARY + 4 * this.extent, this.channels);
    for (let word = 0; word < 4; word++) primary[4 * record + word] = primary[4 * inherited + word];
    let bytes = this.primaryBytes;
    for (let channel = FIRST_PRIMARY, offset = 16 * record; channel < end; channel++) {
      if (channel === FIRST_SECONDARY) {
        const to = secondaryWords * this.secondaryCount;
        const from = secondaryWords * primary[4 * record + 3];
        for (let word = 0; word < secondaryWords; word++) secondary[to + word] = secondary[from + word];
        primary[4 * record + 3] = this.secondaryCount++;
        bytes = this.secondaryBytes;
        offset = 4 * to;
      }
      bytes[offset++] += this.readResidual(
        channel,
        isLeaf * KINDS + branchlessMin(3 + (channel >> 2), KINDS - 1),
        this.grades[2],
      );
    }
    return record;
  }

  /** Decodes and dequantises one residual. @param {number} channel @param {number} kind @param {number} grade */
  readResidual(channel, kind, grade) {
    const { history, activity } = this;
    const context = (kind * (GRADES / 2) + (grade >> 1)) * NEIGHBOURS + (history[channel] & 255);
    const symbol = this.rans.read(
      RESIDUAL_CONTEXTS + context * ACTIVITIES + branchlessMin((activity + 1) >> 1, ACTIVITIES - 1),
    );
    const magnitude = (symbol + 1) >> 1;
    history[channel] = (magnitude << 8) | branchlessMin((history[channel] >> 8) + magnitude, NEIGHBOURS - 1);
    this.activity = ((3 * activity) >> 2) + 2 * magnitude;
    return Math.imul(zigzagDecode(symbol), this.steps[(grade << 6) | channel]);
  }
}
