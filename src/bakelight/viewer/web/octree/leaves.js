// The leaves of each encoding as the textures and constants that plain.glsl and packed.glsl read.

import { damaged } from "../errors.js";
import { scalarTexels, splitIntoPlanes } from "../gl/texels.js";
import { isPositive } from "../shell/vector.js";
import { unpackLeaves } from "./unpack.js";

const MAX_GROUPS = 12;

/**
 * @typedef {import("../loading/bake.js").Arrays} Arrays
 * @typedef {import("./topology.js").Topology} Topology
 * @typedef {{density: Texels, planes: Texels[], groups: number, constants: Float32Array}} Leaves
 */
/** @typedef {(manifest: Manifest, arrays: Arrays, tree: Topology, functions: number) => Leaves} LeafReader */

/** @type {LeafReader} */
export const readPlainLeaves = (manifest, arrays, { leaves: count }, functions) => {
  const unit = manifest.octree.density_unit ?? 1;
  if (!isPositive(unit)) throw damaged("Its density has no valid unit");
  return {
    density: scalarTexels(arrays.get("density", "float16", [count])),
    planes: splitIntoPlanes(arrays.get("coefficients", "float16", [count, 3, functions]), count, 3 * functions),
    groups: 0,
    constants: new Float32Array(4).fill(unit),
  };
};

/** @type {LeafReader} */
export const readPackedLeaves = (_, arrays, tree, functions) => {
  const groups = arrays.get("tints", "float32", [null, 3]).length / 3;
  if (groups < 1 || groups > MAX_GROUPS) throw damaged(`It has ${groups} groups of terms, not 1 to ${MAX_GROUPS}`);
  const { density, terms } = unpackLeaves(arrays, tree, groups);
  const planes = splitIntoPlanes(new Uint16Array(terms.buffer), tree.leaves, 2 * groups);
  // The top byte of a word is read as signed, and flipping its high bit subtracts 128.
  for (const { data } of planes) for (let i = 0; i < data.length; i++) data[i] ^= 1 << 31;
  return { density: scalarTexels(density), planes, groups, constants: codebook(arrays, groups, functions) };
};

/**
 * The Codebook block of packed.glsl, as rows of four floats.
 * @param {Arrays} arrays @param {number} groups @param {number} functions
 */
function codebook(arrays, groups, functions) {
  const table = arrays.get("density_table", "float32", [256]);
  const tints = arrays.get("tints", "float32", [groups, 3]);
  const lobes = arrays.get("lobes", "float32", [groups, 4, functions]);
  const mean = arrays.get("mean", "float32", [3, functions]);
  /** @type {(count: number, value: (row: number, column: number) => number) => number[]} */
  const rows = (count, value) => Array.from({ length: 4 * count }, (_, i) => value(i >> 2, i & 3));
  /** @type {(group: number, term: number, b: number) => number} */
  const lobe = (group, term, b) => lobes[(4 * group + term) * functions + b];
  // The shader masks bytes without shifting or centring them; both are made up for here, once.
  const centred = (/** @type {number} */ b, /** @type {number} */ channel) => {
    let value = mean[channel * functions + b];
    for (let g = 0; g < groups; g++) value -= 128 * tints[3 * g + channel] * (lobe(g, 0, b) + lobe(g, 1, b) + lobe(g, 2, b));
    return value;
  };
  return Float32Array.from([
    ...rows(256, (byte) => table[byte]),
    ...rows(groups, (group, channel) => (channel < 3 ? tints[3 * group + channel] : 0)),
    ...rows(functions, (b, channel) => (channel < 3 ? centred(b, channel) : 0)),
    ...rows(groups * functions, (row, term) => lobe(Math.floor(row / functions), term, row % functions) / 256 ** term),
  ]);
}
