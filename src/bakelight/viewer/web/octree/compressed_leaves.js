// Builds the textures, uniform block and macros that compressed_leaves.glsl reads.

import { damaged } from "../errors.js";
import { unrolledMacro } from "../gl/shader_source.js";
import { log2Width } from "../gl/texture_data.js";
import { DENSITY_CHANNEL, FIRST_PRIMARY, FIRST_SECONDARY, decompressLeaves, secondaryTexels } from "./decompression.js";

const MAX_GROUPS = 12;

/** @typedef {{channel: number, tint: number, lobe: Float32Array}} Term */

/** @type {import("./decoder.js").LeafReader} */
export const readCompressedLeaves = (_, arrays, tree, basisSize) => {
  const { terms, tints } = readTerms(arrays, basisSize);
  const mean = arrays.get("mean", "float32", [3, basisSize]);
  const widthBits = log2Width(tree.firstLeaf.length + tree.leaves);
  /** @type {(first: number, end: number) => string} */
  const eachTerm = (first, end) =>
    terms
      .map(({ channel, tint }, term) =>
        first <= channel && channel < end ? `F(${term}, ${channel - first}, ${tint})` : "",
      )
      .join("");
  const termVectors = Math.ceil(terms.length / 4);
  return {
    buildTextures: () => decompressLeaves(arrays, tree, terms.length + 1, widthBits),
    uniformBlock: codebook(terms, tints, mean),
    defines: {
      LEAF_LOG2_WIDTH: widthBits,
      SECONDARY_TEXELS: secondaryTexels(terms.length + 1),
      TERM_VECTORS: termVectors,
      TINTS: tints.length,
      "EACH_TERM_VECTOR(F)": unrolledMacro(termVectors),
      "EACH_TINT(F)": unrolledMacro(tints.length),
      "EACH_BASE_TERM(F)": eachTerm(0, DENSITY_CHANNEL),
      "EACH_PRIMARY_TERM(F)": eachTerm(FIRST_PRIMARY, FIRST_SECONDARY),
      "EACH_SECONDARY_TERM(F)": eachTerm(FIRST_SECONDARY, Infinity),
    },
  };
};

/**
 * Returns the terms in stream order, and their distinct tints.
 * @param {import("../loading/container.js").BakeArrays} arrays @param {number} basisSize
 */
function readTerms(arrays, basisSize) {
  const groupTints = arrays.get("tints", "float32", [null, 3]);
  const groups = groupTints.length / 3;
  if (groups < 1 || groups > MAX_GROUPS) throw damaged(`It has ${groups} groups of terms, not 1 to ${MAX_GROUPS}`);
  const lobes = arrays.get("lobes", "float32", [groups, 4, basisSize]);
  const termIndices = arrays.get("places", "uint8", [null]);
  const valid =
    termIndices.length >= 3 &&
    termIndices.length <= 4 * groups &&
    termIndices.every((termIndex) => termIndex < 4 * groups);
  if (!valid) throw damaged("Its tables are out of range");
  const tintKeys = Array.from({ length: groups }, (_, group) => groupTints.subarray(3 * group, 3 * group + 3).join());
  const distinct = [...new Set(tintKeys)];
  const terms = Array.from(termIndices, (termIndex, term) => ({
    channel: term < DENSITY_CHANNEL ? term : term + 1,
    tint: distinct.indexOf(tintKeys[termIndex >> 2]),
    lobe: lobes.subarray(termIndex * basisSize, (termIndex + 1) * basisSize),
  }));
  return { terms, tints: distinct.map((key) => key.split(",").map(Number)) };
}

/**
 * Builds the Codebook uniform block, as rows of four floats.
 * @param {Term[]} terms @param {Vec3[]} tints @param {Float32Array} mean
 */
function codebook(terms, tints, mean) {
  const basisSize = mean.length / 3;
  /** @type {(count: number, value: (row: number, column: number) => number) => number[]} */
  const rows = (count, value) => Array.from({ length: 4 * count }, (_, i) => value(i >> 2, i & 3));
  // The shader masks bytes without shifting them, and reads only a word's top byte as signed. Compensate for both here.
  const unsigned = terms.filter(({ channel }) => channel % 4 < 3);
  /** @type {(b: number, colour: number) => number} */
  const centred = (b, colour) =>
    unsigned.reduce((sum, { tint, lobe }) => sum - 128 * tints[tint][colour] * lobe[b], mean[colour * basisSize + b]);
  /** @type {(row: number, column: number) => number} */
  const scaledLobe = (row, column) => {
    const term = terms[4 * Math.floor(row / basisSize) + column];
    return term ? term.lobe[row % basisSize] / 256 ** (term.channel % 4) : 0;
  };
  return Float32Array.from([
    ...rows(tints.length, (tint, colour) => tints[tint][colour] ?? 0),
    ...rows(basisSize, (b, colour) => (colour < 3 ? centred(b, colour) : 0)),
    ...rows(Math.ceil(terms.length / 4) * basisSize, scaledLobe),
  ]);
}
