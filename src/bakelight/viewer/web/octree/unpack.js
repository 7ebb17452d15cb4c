// From a packed file's arrays to each leaf's bytes.

/**
 * @param {Manifest} manifest @param {import("../loading/bake.js").Arrays} arrays
 * @returns {{density: Uint8Array, terms: Uint8Array}} one byte a leaf, and four a leaf for each group of terms
 */
export function unpackLeaves(manifest, arrays) {
  return { density: arrays.get("density", "uint8", [null]), terms: arrays.get("terms", "uint8", [null, null]) };
}
