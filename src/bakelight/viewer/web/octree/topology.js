// Numbers the nodes and leaves of a tree given as child masks in breadth-first order.
//
// Node n has masks[2n] (its inner slots) and masks[2n + 1] (its leaves); slot s = 4x + 2y + z.

import { damaged, tooLarge } from "../errors.js";

// The lookup structure keeps an index in 24 bits of a word.
export const MAX_COUNT = 2 ** 24;
// Below this level float32 rays no longer resolve a cell.
const MAX_DEPTH = 14;

const POPCOUNT = Uint8Array.from({ length: 256 }, (_, byte) => byte.toString(2).replaceAll("0", "").length);

/**
 * @typedef {object} Topology
 * @property {Uint8Array} masks
 * @property {Int32Array} firstInner the number of each node's first inner child
 * @property {Int32Array} firstLeaf the number of each node's first leaf
 * @property {number} leaves
 * @property {number} depth the deepest level; the root's slots are level 1
 */

/** Validates the masks, and numbers each node's children. @param {Uint8Array} masks @returns {Topology} */
export function readTopology(masks) {
  const count = masks.length / 2;
  const firstInner = new Int32Array(count);
  const firstLeaf = new Int32Array(count);
  let [nodes, leaves, depth, levelEnd] = [1, 0, 0, 0];
  for (let node = 0; node < count; node++) {
    const inner = masks[2 * node];
    const leaf = masks[2 * node + 1];
    if (node >= nodes || inner & leaf) throw damaged("Its nodes do not form a tree");
    if (node === levelEnd) [depth, levelEnd] = [depth + 1, nodes];
    firstInner[node] = nodes;
    firstLeaf[node] = leaves;
    nodes += POPCOUNT[inner];
    leaves += POPCOUNT[leaf];
  }
  if (nodes !== count) throw damaged("Its nodes do not form a tree");
  if (depth > MAX_DEPTH) throw damaged(`Its tree is ${depth} levels deep, and ${MAX_DEPTH} is the most`);
  if (Math.max(nodes, leaves) > MAX_COUNT) throw tooLarge(`It has ${leaves.toLocaleString("en")} leaves`);
  return { masks, firstInner, firstLeaf, leaves, depth };
}
