// Packs the sparse grid's blocks into the 3D texture atlas that triplane_grid.glsl samples.
//
// The atlas is a stack of *shelves*, each 9 × 9 texels across and long in z, which is a texture's first axis. A block
// keeps only its layers of z that rays read, and shares a layer with the block before it on the shelf where they agree.
// An indirection entry is one word: 1 << 31 | shelf's slice << 22 | shelf's row << 13 | 8 + where its layer 0 would be.

import { ABSENT, BLOCK_SIDE, PADDED_BLOCK, lowestBit } from "./triplane_grid.js";

const ROWS = PADDED_BLOCK * PADDED_BLOCK;
const PORTABLE_TEXTURE_SIDE = 256; // every WebGL 2 device allows 3D textures of this size

/**
 * Builds the atlas and its indirection texture.
 * @param {Uint8Array} blocks
 * @param {import("./triplane_grid.js").TriplaneGrid} grid
 * @param {Uint16Array} used as in ValueLayout
 * @returns {Textures}
 */
export function atlasTextures(blocks, { table, tableSide, count }, used) {
  const words = new Int32Array(blocks.buffer);
  const layerRanges = Array.from({ length: count }, (_, block) => usedLayers(used, block));
  const sharesLayer = layerRanges.map(
    ({ first }, block) => block > 0 && sameLayer(words, block - 1, layerRanges[block - 1].last, block, first),
  );
  const layers = layerRanges.reduce(
    (sum, { first, last }, block) => sum + last - first + (sharesLayer[block] ? 0 : 1),
    0,
  );
  // Aim for a cube. Near the portable limit, use the longest portable shelves so the other sides stay within it.
  const side = Math.max(Math.ceil(Math.cbrt(layers * ROWS)), PADDED_BLOCK);
  const length = side > 0.9 * PORTABLE_TEXTURE_SIDE ? Math.max(side, PORTABLE_TEXTURE_SIDE) : side;

  let [shelf, shelfEnd] = [0, 0];
  const allocations = layerRanges.map(({ first, last }, block) => {
    let start = sharesLayer[block] ? shelfEnd - 1 : shelfEnd;
    if (start + last - first >= length) [shelf, start] = [shelf + 1, 0];
    shelfEnd = start + last - first + 1;
    return { shelf, origin: start - first };
  });
  const shelvesPerSlice = Math.ceil(Math.sqrt(shelf + 1));
  const size = [length, PADDED_BLOCK * shelvesPerSlice, PADDED_BLOCK * Math.ceil((shelf + 1) / shelvesPerSlice)];
  const [colours, features] = [0, 1].map(() => new Int32Array(size[0] * size[1] * size[2]));
  const entries = table.map((block) => {
    if (block === ABSENT) return 0;
    const [{ first, last }, { shelf, origin }] = [layerRanges[block], allocations[block]];
    const [row, slice] = [shelf % shelvesPerSlice, Math.floor(shelf / shelvesPerSlice)];
    for (let x = 0, from = block * ROWS * PADDED_BLOCK; x < PADDED_BLOCK; x++) {
      let to = ((PADDED_BLOCK * slice + x) * size[1] + PADDED_BLOCK * row) * length + origin;
      for (let y = 0; y < PADDED_BLOCK; y++, from += PADDED_BLOCK, to += length) {
        for (let z = first; z <= last; z++) {
          colours[to + z] = words[2 * (from + z)];
          features[to + z] = words[2 * (from + z) + 1];
        }
      }
    }
    return (1 << 31) | (slice << 22) | (row << 13) | (BLOCK_SIDE + origin);
  });
  return {
    indirection: { format: "R32I", size: [tableSide, tableSide, tableSide], data: entries },
    atlasColours: { format: "RGBA8", size, data: new Uint8Array(colours.buffer) },
    atlasFeatures: { format: "RGBA8", size, data: new Uint8Array(features.buffer) },
  };
}

/** Returns the first and last z layer of a block that rays can read. @param {Uint16Array} used @param {number} block */
function usedLayers(used, block) {
  let layers = 0;
  for (let row = 0; row < ROWS; row++) layers |= used[block * ROWS + row];
  return layers ? { first: lowestBit(layers), last: 31 - Math.clz32(layers) } : { first: 0, last: 0 };
}

/** @type {(words: Int32Array, block: number, z: number, otherBlock: number, otherZ: number) => boolean} */
function sameLayer(words, block, z, otherBlock, otherZ) {
  const [start, otherStart] = [2 * (block * ROWS * PADDED_BLOCK + z), 2 * (otherBlock * ROWS * PADDED_BLOCK + otherZ)];
  for (let offset = 0; offset < 2 * ROWS * PADDED_BLOCK; offset += 2 * PADDED_BLOCK) {
    if (
      words[start + offset] !== words[otherStart + offset] ||
      words[start + offset + 1] !== words[otherStart + offset + 1]
    )
      return false;
  }
  return true;
}
