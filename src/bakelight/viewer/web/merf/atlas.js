// Packs the grid's blocks into the 3D textures that triplane_grid.glsl interpolates.
//
// The atlas is a stack of *shelves*, each 9 × 9 texels across and long in z, which is a texture's first axis. A block
// keeps only its layers of z that rays read, and shares a layer with the block before it on the shelf where they agree.
// A block's *place* is one word: 1 << 31 | shelf's slice << 22 | shelf's row << 13 | 8 + where its layer 0 would be.

import { ABSENT, BLOCK, SIDE, lowestBit } from "./triplane_grid.js";

const ROWS = SIDE * SIDE;
const PORTABLE_SIDE = 256; // every graphics card allows 3D textures of this size

/**
 * @param {Uint8Array} blocks @param {import("./triplane_grid.js").Outline} outline @param {Uint16Array} used as in a Layout
 * @returns {Textures}
 */
export function atlasTexels(blocks, { table, tableSide, count }, used) {
  const words = new Int32Array(blocks.buffer);
  const spans = Array.from({ length: count }, (_, block) => layersRead(used, block));
  const joins = spans.map(({ first }, block) => block > 0 && sameLayer(words, block - 1, spans[block - 1].last, block, first));
  const layers = spans.reduce((sum, { first, last }, block) => sum + last - first + (joins[block] ? 0 : 1), 0);
  // A cube, but with the longest shelves that every card allows where its other sides would come close to that.
  const side = Math.max(Math.ceil(Math.cbrt(layers * ROWS)), SIDE);
  const length = side > 0.9 * PORTABLE_SIDE ? Math.max(side, PORTABLE_SIDE) : side;

  let [shelf, filled] = [0, 0];
  const spots = spans.map(({ first, last }, block) => {
    let start = joins[block] ? filled - 1 : filled;
    if (start + last - first >= length) [shelf, start] = [shelf + 1, 0];
    filled = start + last - first + 1;
    return { shelf, origin: start - first };
  });
  const across = Math.ceil(Math.sqrt(shelf + 1));
  const size = [length, SIDE * across, SIDE * Math.ceil((shelf + 1) / across)];
  const [colours, features] = [0, 1].map(() => new Int32Array(size[0] * size[1] * size[2]));
  const places = table.map((block) => {
    if (block === ABSENT) return 0;
    const [{ first, last }, { shelf, origin }] = [spans[block], spots[block]];
    const [row, slice] = [shelf % across, Math.floor(shelf / across)];
    for (let x = 0, from = block * ROWS * SIDE; x < SIDE; x++) {
      let to = ((SIDE * slice + x) * size[1] + SIDE * row) * length + origin;
      for (let y = 0; y < SIDE; y++, from += SIDE, to += length) {
        for (let z = first; z <= last; z++) {
          colours[to + z] = words[2 * (from + z)];
          features[to + z] = words[2 * (from + z) + 1];
        }
      }
    }
    return (1 << 31) | (slice << 22) | (row << 13) | (BLOCK + origin);
  });
  return {
    blockPlaces: { format: "R32I", size: [tableSide, tableSide, tableSide], data: places },
    atlasColours: { format: "RGBA8", size, data: new Uint8Array(colours.buffer) },
    atlasFeatures: { format: "RGBA8", size, data: new Uint8Array(features.buffer) },
  };
}

/** @param {Uint16Array} used @param {number} block */
function layersRead(used, block) {
  let layers = 0;
  for (let row = 0; row < ROWS; row++) layers |= used[block * ROWS + row];
  return layers ? { first: lowestBit(layers), last: 31 - Math.clz32(layers) } : { first: 0, last: 0 };
}

/** @type {(words: Int32Array, block: number, z: number, otherBlock: number, otherZ: number) => boolean} */
function sameLayer(words, block, z, otherBlock, otherZ) {
  const [start, otherStart] = [2 * (block * ROWS * SIDE + z), 2 * (otherBlock * ROWS * SIDE + otherZ)];
  for (let at = 0; at < 2 * ROWS * SIDE; at += 2 * SIDE) {
    if (words[start + at] !== words[otherStart + at] || words[start + at + 1] !== words[otherStart + at + 1]) return false;
  }
  return true;
}
