// Builds what lookup.glsl reads: a dense grid in place of the tree's upper levels, and the nodes below it.
//
// A grid entry is one word.
//   Empty cell: its skip distances (gl/skip_distances.js).
//   Otherwise: index << 8 | levels above the grid << 5 | is a leaf << 4, and a lowest nibble of 0.
// A node is two words: first inner child << 8 | inner mask, and first leaf << 8 | leaf mask.

import { addSkipDistances } from "../gl/skip_distances.js";
import { allocateIntTexture, log2Width } from "../gl/texture_data.js";

const GRID_LEVEL = 7;
const IS_LEAF = 16;

/**
 * @typedef {import("./topology.js").Topology} Topology
 * @typedef {{x: number, y: number, z: number, side: number, entry: number}} CellRange a cube of grid cells that share an entry
 */

/** Returns the top grid's level and bounds, and a function that builds the lookup textures. @param {Topology} tree */
export function prepareLookup(tree) {
  const level = Math.min(GRID_LEVEL, tree.depth);
  const ranges = occupiedRanges(tree, level);
  const box = boundingBox(ranges);
  return {
    level,
    box,
    hasCoarseLeaves: ranges.some(({ side }) => side > 1),
    nodeLog2Width: log2Width(tree.firstInner.length),
    buildTextures: () => ({ grid: gridTexture(ranges, box), nodes: nodeTexture(tree) }),
  };
}

/** @param {CellRange[]} ranges @param {Box} box @returns {TextureData} */
function gridTexture(ranges, { low, high }) {
  const size = high.map((value, axis) => value - low[axis]);
  const entries = new Int32Array(size[0] * size[1] * size[2]);
  for (const { x, y, z, side, entry } of ranges) {
    for (let k = z - low[2]; k < z - low[2] + side; k++) {
      for (let j = y - low[1]; j < y - low[1] + side; j++) {
        const start = (k * size[1] + j) * size[0] + x - low[0];
        entries.fill(entry, start, start + side);
      }
    }
  }
  addSkipDistances(entries, size);
  return { format: "R32I", size, data: entries };
}

/**
 * Lists the leaves down to `gridLevel` and the inner nodes at that level.
 * @param {Topology} tree @param {number} gridLevel
 */
function occupiedRanges({ masks, firstInner, firstLeaf }, gridLevel) {
  /** @type {CellRange[]} */
  const ranges = [];
  /** @type {(node: number, levelsAbove: number, x0: number, y0: number, z0: number) => void} */
  const visit = (node, levelsAbove, x0, y0, z0) => {
    const side = 1 << levelsAbove;
    let inner = firstInner[node];
    let leaf = firstLeaf[node];
    for (let slot = 0; slot < 8; slot++) {
      const x = x0 + (slot >> 2) * side;
      const y = y0 + ((slot >> 1) & 1) * side;
      const z = z0 + (slot & 1) * side;
      if ((masks[2 * node + 1] >> slot) & 1) {
        ranges.push({ x, y, z, side, entry: (leaf++ << 8) | (levelsAbove << 5) | IS_LEAF });
      } else if ((masks[2 * node] >> slot) & 1) {
        if (levelsAbove > 0) visit(inner++, levelsAbove - 1, x, y, z);
        else ranges.push({ x, y, z, side, entry: inner++ << 8 });
      }
    }
  };
  visit(0, gridLevel - 1, 0, 0, 0);
  return ranges;
}

/** @param {CellRange[]} ranges @returns {Box} */
function boundingBox(ranges) {
  if (ranges.length === 0) return { low: [0, 0, 0], high: [1, 1, 1] };
  const axes = /** @type {const} */ (["x", "y", "z"]);
  return {
    low: axes.map((axis) => ranges.reduce((min, range) => Math.min(min, range[axis]), Infinity)),
    high: axes.map((axis) => ranges.reduce((max, range) => Math.max(max, range[axis] + range.side), 0)),
  };
}

/** @param {Topology} tree @returns {TextureData} */
function nodeTexture({ masks, firstInner, firstLeaf }) {
  const texture = allocateIntTexture(firstInner.length, 2);
  for (let node = 0; node < firstInner.length; node++) {
    texture.data[2 * node] = (firstInner[node] << 8) | masks[2 * node];
    texture.data[2 * node + 1] = (firstLeaf[node] << 8) | masks[2 * node + 1];
  }
  return texture;
}
