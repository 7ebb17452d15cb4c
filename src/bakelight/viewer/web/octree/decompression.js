// From a packed file's stream to the records that compressed_leaves.glsl reads. docs/formats.md specifies the stream.
//
// Most children differ from their parent in the first few channels only, and share the records of the others.
//   A leaf is two words:    density's exponent << 24 | three channels, and its strong record << 8 | density's mantissa.
//   A strong record, four:  the next twelve channels, and its faint record.
//   A faint record:         the rest, in whole texels.

import { damaged, tooLarge } from "../errors.js";
import { allocateIntTexture, truncateTexture } from "../gl/texture_data.js";
import { RansDecoder, SYMBOLS, branchlessMin, zigzagDecode } from "../loading/rans.js";
import { MAX_COUNT } from "./topology.js";

const STEPS = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64];
const [GRADES, KINDS, NEIGHBOURS, ACTIVITIES, EXTENTS] = [STEPS.length, 7, 4, 5, 5];
const EXTENT_CONTEXTS = 3 * GRADES;
const RESIDUAL_CONTEXTS = EXTENT_CONTEXTS + 2 * GRADES * EXTENTS * ACTIVITIES;
const CONTEXTS = RESIDUAL_CONTEXTS + 2 * KINDS * (GRADES / 2) * NEIGHBOURS * ACTIVITIES;
export const DENSITY = 3; // the channel
export const FIRST_STRONG = 4;
export const FIRST_FAINT = 16;
export const faintTexels = (/** @type {number} */ channels) => Math.max(Math.ceil((channels - FIRST_FAINT) / 16), 0);
const ROOT_BASE = 0x80808080 | 0;
const ROOT_LOBES = 0x00808080; // the shader reads a word's top byte as signed

/**
 * @param {import("../loading/container.js").BakeArrays} arrays @param {import("./topology.js").Topology} tree
 * @param {number} channels @param {number} log2Width of all three textures
 */
export function unpackLeaves(arrays, tree, channels, log2Width) {
  const given = arrays.get("shifts", "uint8", [channels - 1]);
  const shifts = [...given.subarray(0, DENSITY), 0, ...given.subarray(DENSITY)];
  const densities = densityBits(arrays.get("density_table", "float32", [256]));
  const reader = new RansDecoder(arrays.get("stream", "uint8", [null]), arrays.get("frequencies", "uint16", [CONTEXTS, SYMBOLS]));
  const walk = new Walk(tree, reader, shifts, densities, log2Width);
  for (let node = 0; node < tree.firstLeaf.length; node++) walk.readChildren(node);
  reader.checkEnd();
  if (walk.strongCount > MAX_COUNT) throw tooLarge(`It has ${tree.leaves.toLocaleString("en")} leaves`);
  return {
    leaves: walk.leaves,
    strong: truncateTexture(walk.strong, walk.strongCount),
    faint: truncateTexture(walk.faint, (walk.faintCount * walk.faintWords) / 4),
  };
}

/** Each density's exponent and the top byte of its mantissa. @param {Float32Array} table */
function densityBits(table) {
  if (!table.every((density) => density >= 0 && density < 2 ** 127)) throw damaged("Its tables are out of range");
  return new Int32Array(table.buffer).map((bits) => ((bits + (1 << 14)) >> 15) & 0xffff);
}

class Walk {
  grades = new Int32Array(3);
  extent = 0;
  activity = 0;
  strongCount = 1;
  faintCount = 1;

  /**
   * @param {import("./topology.js").Topology} tree @param {RansDecoder} reader @param {number[]} shifts
   * @param {Int32Array} densities @param {number} log2Width
   */
  constructor(tree, reader, shifts, densities, log2Width) {
    this.tree = tree;
    this.reader = reader;
    this.densities = densities;
    this.channels = shifts.length;
    /** By 64 · grade + channel. */
    this.steps = Uint8Array.from({ length: 64 * GRADES }, (_, i) => STEPS[i >> 6] >> Math.min(shifts[i & 63] ?? 0, 7) || 1);
    /** For each channel: the size of its last residual << 8 | the sum of the sizes of its last two, up to 3. */
    this.history = new Int32Array(this.channels);
    this.faintWords = 4 * Math.max(faintTexels(this.channels), 1);
    // Room for a record each. What is never written takes no memory.
    const rows = tree.firstLeaf.length + tree.leaves;
    this.leaves = allocateIntTexture(tree.leaves, 2, log2Width);
    this.strong = allocateIntTexture(rows, 4, log2Width);
    this.faint = allocateIntTexture((rows * this.faintWords) / 4, 4, log2Width);
    this.strongBytes = new Uint8Array(this.strong.data.buffer);
    this.faintBytes = new Uint8Array(this.faint.data.buffer);
    /** Each node's first four channels, and its strong record. */
    this.nodes = new Int32Array(2 * tree.firstLeaf.length);
    this.nodes[0] = ROOT_BASE;
    this.strong.data.fill(ROOT_LOBES, 0, 3);
    this.faint.data.fill(ROOT_LOBES, 0, this.faintWords);
  }

  /** @param {number} node */
  readChildren(node) {
    const { reader, grades, nodes, densities } = this;
    const { masks, firstInner, firstLeaf } = this.tree;
    const leaves = this.leaves.data;
    for (let set = 0; set < 3; set++) grades[set] = Math.min(reader.read(set * GRADES + grades[0]), GRADES - 1);
    const parent = nodes[2 * node];
    let inner = firstInner[node];
    let leaf = firstLeaf[node];
    for (let slots = masks[2 * node] | masks[2 * node + 1]; slots; slots &= slots - 1) {
      const isLeaf = masks[2 * node + 1] & slots & -slots ? 1 : 0;
      let base = 0;
      this.activity = 0;
      for (let channel = 0; channel < FIRST_STRONG; channel++) {
        const change = this.readChange(channel, isLeaf * KINDS + channel, grades[(channel + 1) >> 2]);
        base |= (((parent >> (8 * channel)) + change) & 255) << (8 * channel);
      }
      const context = (isLeaf * GRADES + grades[2]) * EXTENTS + branchlessMin(this.extent, EXTENTS - 1);
      this.extent = reader.read(EXTENT_CONTEXTS + context * ACTIVITIES + branchlessMin((this.activity + 1) >> 1, ACTIVITIES - 1));
      const record = this.extent ? this.readLobes(nodes[2 * node + 1], isLeaf) : nodes[2 * node + 1];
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

  /** Adds a strong record, and a faint one if the extent reaches that far. @param {number} inherited @param {number} isLeaf */
  readLobes(inherited, isLeaf) {
    const { faintWords } = this;
    const strong = this.strong.data;
    const faint = this.faint.data;
    const record = this.strongCount++;
    const end = Math.min(FIRST_STRONG + 4 * this.extent, this.channels);
    for (let word = 0; word < 4; word++) strong[4 * record + word] = strong[4 * inherited + word];
    let bytes = this.strongBytes;
    for (let channel = FIRST_STRONG, at = 16 * record; channel < end; channel++) {
      if (channel === FIRST_FAINT) {
        const to = faintWords * this.faintCount;
        const from = faintWords * strong[4 * record + 3];
        for (let word = 0; word < faintWords; word++) faint[to + word] = faint[from + word];
        strong[4 * record + 3] = this.faintCount++;
        bytes = this.faintBytes;
        at = 4 * to;
      }
      bytes[at++] += this.readChange(channel, isLeaf * KINDS + branchlessMin(3 + (channel >> 2), KINDS - 1), this.grades[2]);
    }
    return record;
  }

  /** @param {number} channel @param {number} kind @param {number} grade */
  readChange(channel, kind, grade) {
    const { history, activity } = this;
    const context = (kind * (GRADES / 2) + (grade >> 1)) * NEIGHBOURS + (history[channel] & 255);
    const symbol = this.reader.read(RESIDUAL_CONTEXTS + context * ACTIVITIES + branchlessMin((activity + 1) >> 1, ACTIVITIES - 1));
    const size = (symbol + 1) >> 1;
    history[channel] = (size << 8) | branchlessMin((history[channel] >> 8) + size, NEIGHBOURS - 1);
    this.activity = ((3 * activity) >> 2) + 2 * size;
    return Math.imul(zigzagDecode(symbol), this.steps[(grade << 6) | channel]);
  }
}
