// The layout of MERF's three planes and sparse grid, and which values rays can read. Arrays are indexed [x][y][z].

import { clamp } from "../vector.js";

export const CHANNELS = 8;
export const BLOCK_SIDE = 8;
export const PADDED_BLOCK = BLOCK_SIDE + 1; // with the apron, a copy of the next block's first layer
export const CELL_SIDE = 8; // texels along a side of an occupancy cell
export const ABSENT = -1;

/**
 * @typedef {object} TriplaneGrid
 * @property {number} planeSide
 * @property {number} tableSide in blocks
 * @property {number} cells across the occupancy grid
 * @property {Uint8Array} occupancy one bit per cell
 * @property {Int32Array} table each block's number, or ABSENT
 * @property {number} count of blocks
 *
 * @typedef {object} ValueLayout planes or blocks, as boxes of values that are coded in square tiles
 * @property {number[]} shape boxes, x, y and z
 * @property {number} tile
 * @property {Uint16Array} used for each row of a tile, a bit for each z
 * @property {Int32Array} previousBlocks for each box and axis, the box whose apron its first layer repeats, or ABSENT
 *
 * @typedef {{cell: number, indices: number}[]} Footprints
 */

/** @param {Uint8Array} bits @param {number} index */
function bitAt(bits, index) {
  return (bits[index >> 3] >> (index & 7)) & 1;
}

/** Builds the block table from the `present` bits. @param {Uint8Array} present @param {number} side */
export function numberBlocks(present, side) {
  let count = 0;
  const table = new Int32Array(side ** 3).map((_, entry) => (bitAt(present, entry) ? count++ : ABSENT));
  return { table, count };
}

/**
 * For each tile along an axis, lists the occupancy cells whose samples read it, each with a mask of the indices read.
 * @param {number} side @param {number} cells @param {number} tile
 */
function axisFootprints(side, cells, tile) {
  const cellAt = (/** @type {number} */ edge) => clamp(Math.floor(edge / (2 * side)), 0, cells - 1);
  return Array.from({ length: side / BLOCK_SIDE }, (_, position) => {
    /** @type {Map<number, number>} */
    const footprints = new Map();
    for (let bit = 0, index = BLOCK_SIDE * position; bit < tile; bit++, index++) {
      for (let cell = cellAt((2 * index - 1) * cells); cell <= cellAt((2 * index + 3) * cells - 1); cell++) {
        footprints.set(cell, (footprints.get(cell) ?? 0) | (1 << bit));
      }
    }
    return Array.from(footprints, ([cell, indices]) => ({ cell, indices }));
  });
}

/**
 * Returns the mask of a tile's indices that the occupied cells of one line read.
 * @type {(footprints: Footprints, flags: Uint8Array, line: number) => number}
 */
function usedIndices(footprints, flags, line) {
  let mask = 0;
  for (const { cell, indices } of footprints) mask |= indices & -bitAt(flags, line + cell);
  return mask;
}

/** @param {number} bits */
export function lowestBit(bits) {
  return 31 - Math.clz32(bits & -bits);
}

/**
 * Calls `visit` with the x, y and z of each occupied cell.
 * @type {(grid: TriplaneGrid, visit: (...cell: Vec3) => void) => void}
 */
export function forEachOccupied({ occupancy, cells }, visit) {
  for (let byte = 0; byte < occupancy.length; byte++) {
    for (let bits = occupancy[byte]; bits; bits &= bits - 1) {
      const index = 8 * byte + lowestBit(bits);
      if (index < cells ** 3)
        visit(Math.floor(index / (cells * cells)), Math.floor(index / cells) % cells, index % cells);
    }
  }
}

/** Finds the plane texels that samples in occupied cells can read. @param {TriplaneGrid} grid @returns {ValueLayout} */
export function planeLayout(grid) {
  const { planeSide: side, cells } = grid;
  const projections = new Uint8Array(Math.ceil((3 * cells * cells) / 8));
  const setBit = (/** @type {number} */ index) => (projections[index >> 3] |= 1 << (index & 7));
  forEachOccupied(
    grid,
    (x, y, z) => (setBit(y * cells + z), setBit((cells + x) * cells + z), setBit((2 * cells + x) * cells + y)),
  );
  const footprints = axisFootprints(side, cells, BLOCK_SIDE);
  const tiles = footprints.length;
  const used = new Uint16Array(3 * side * tiles);
  for (let band = 0; band < 3 * tiles; band++) {
    for (const { cell, indices } of footprints[band % tiles]) {
      for (let tile = 0; tile < tiles; tile++) {
        const mask = usedIndices(footprints[tile], projections, (Math.floor(band / tiles) * cells + cell) * cells);
        for (let ys = indices; ys; ys &= ys - 1) used[(BLOCK_SIDE * band + lowestBit(ys)) * tiles + tile] |= mask;
      }
    }
  }
  return { shape: [3, 1, side, side], tile: BLOCK_SIDE, used, previousBlocks: new Int32Array(9).fill(ABSENT) };
}

/** Finds the block voxels that samples in occupied cells can read. @param {TriplaneGrid} grid @returns {ValueLayout} */
export function blockLayout({ table, tableSide, count, occupancy, cells }) {
  const footprints = axisFootprints(BLOCK_SIDE * tableSide, cells, PADDED_BLOCK);
  const used = new Uint16Array(count * PADDED_BLOCK * PADDED_BLOCK);
  const previousBlocks = new Int32Array(3 * count);
  const strides = [tableSide ** 2, tableSide, 1];
  table.forEach((block, entry) => {
    if (block === ABSENT) return;
    const [alongX, alongY, alongZ] = strides.map((stride, axis) => {
      const position = Math.floor(entry / stride) % tableSide;
      previousBlocks[3 * block + axis] = position ? table[entry - stride] : ABSENT;
      return footprints[position];
    });
    for (const x of alongX) {
      for (const y of alongY) {
        const mask = usedIndices(alongZ, occupancy, (x.cell * cells + y.cell) * cells);
        for (let xs = mask && x.indices; xs; xs &= xs - 1) {
          for (let ys = y.indices; ys; ys &= ys - 1)
            used[(block * PADDED_BLOCK + lowestBit(xs)) * PADDED_BLOCK + lowestBit(ys)] |= mask;
        }
      }
    }
  });
  return { shape: [count, PADDED_BLOCK, PADDED_BLOCK, PADDED_BLOCK], tile: PADDED_BLOCK, used, previousBlocks };
}
