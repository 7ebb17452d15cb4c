// Packed leaves, as the textures, constants and macros that compressed_leaves.glsl reads.

import { damaged } from "../errors.js";
import { unrolledMacro } from "../gl/shader_source.js";
import { log2Width } from "../gl/texture_data.js";
import { DENSITY, FIRST_FAINT, FIRST_STRONG, faintTexels, unpackLeaves } from "./decompression.js";

const MAX_GROUPS = 12;

/** @typedef {{channel: number, tint: number, lobe: Float32Array}} Term */

/** @type {import("./decoder.js").LeafReader} */
export const readPackedLeaves = (_, arrays, tree, functions) => {
  const { terms, tints } = readTerms(arrays, functions);
  const mean = arrays.get("mean", "float32", [3, functions]);
  const bits = log2Width(tree.firstLeaf.length + tree.leaves);
  /** @type {(first: number, end: number) => string} */
  const eachTerm = (first, end) =>
    terms
      .map(({ channel, tint }, term) => (first <= channel && channel < end ? `F(${term}, ${channel - first}, ${tint})` : ""))
      .join("");
  const fours = Math.ceil(terms.length / 4);
  return {
    buildTextures: () => unpackLeaves(arrays, tree, terms.length + 1, bits),
    uniformBlock: codebook(terms, tints, mean),
    defines: {
      LEAF_LOG2_WIDTH: bits,
      FAINT_TEXELS: faintTexels(terms.length + 1),
      FOURS: fours,
      TINTS: tints.length,
      "EACH_FOUR(F)": unrolledMacro(fours),
      "EACH_TINT(F)": unrolledMacro(tints.length),
      "EACH_BASE_TERM(F)": eachTerm(0, DENSITY),
      "EACH_STRONG_TERM(F)": eachTerm(FIRST_STRONG, FIRST_FAINT),
      "EACH_FAINT_TERM(F)": eachTerm(FIRST_FAINT, Infinity),
    },
  };
};

/**
 * The terms in the stream's order, and their distinct tints.
 * @param {import("../loading/container.js").BakeArrays} arrays @param {number} functions
 */
function readTerms(arrays, functions) {
  const given = arrays.get("tints", "float32", [null, 3]);
  const groups = given.length / 3;
  if (groups < 1 || groups > MAX_GROUPS) throw damaged(`It has ${groups} groups of terms, not 1 to ${MAX_GROUPS}`);
  const lobes = arrays.get("lobes", "float32", [groups, 4, functions]);
  const places = arrays.get("places", "uint8", [null]);
  const fits = places.length >= 3 && places.length <= 4 * groups && places.every((place) => place < 4 * groups);
  if (!fits) throw damaged("Its tables are out of range");
  const names = Array.from({ length: groups }, (_, group) => given.subarray(3 * group, 3 * group + 3).join());
  const distinct = [...new Set(names)];
  const terms = Array.from(places, (place, term) => ({
    channel: term < DENSITY ? term : term + 1,
    tint: distinct.indexOf(names[place >> 2]),
    lobe: lobes.subarray(place * functions, (place + 1) * functions),
  }));
  return { terms, tints: distinct.map((name) => name.split(",").map(Number)) };
}

/** The Codebook block, as rows of four floats. @param {Term[]} terms @param {Vec3[]} tints @param {Float32Array} mean */
function codebook(terms, tints, mean) {
  const functions = mean.length / 3;
  /** @type {(count: number, value: (row: number, column: number) => number) => number[]} */
  const rows = (count, value) => Array.from({ length: 4 * count }, (_, i) => value(i >> 2, i & 3));
  // The shader masks bytes without shifting them, and only a word's top one is centred. Both are made up for here.
  const unsigned = terms.filter(({ channel }) => channel % 4 < 3);
  /** @type {(b: number, colour: number) => number} */
  const centred = (b, colour) =>
    unsigned.reduce((sum, { tint, lobe }) => sum - 128 * tints[tint][colour] * lobe[b], mean[colour * functions + b]);
  /** @type {(row: number, column: number) => number} */
  const scaledLobe = (row, column) => {
    const term = terms[4 * Math.floor(row / functions) + column];
    return term ? term.lobe[row % functions] / 256 ** (term.channel % 4) : 0;
  };
  return Float32Array.from([
    ...rows(tints.length, (tint, colour) => tints[tint][colour] ?? 0),
    ...rows(functions, (b, colour) => (colour < 3 ? centred(b, colour) : 0)),
    ...rows(Math.ceil(terms.length / 4) * functions, scaledLobe),
  ]);
}
