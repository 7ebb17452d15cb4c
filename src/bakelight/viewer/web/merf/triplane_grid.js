// The layout of MERF's three planes and sparse grid, and which values rays can read. Arrays are indexed [x][y][z].

import { clamp } from "../vector.js";

export const CHANNELS = 8;
export const BLOCK_SIDE = 8;
export const PADDED_BLOCK = BLOCK_SIDE + 1; // with the apron, a copy of the next block's first layer
export const CELL_SIDE = 8; // texels along a side of an occupancy cell
export const OCTANT_SIDE = BLOCK_SIDE / 2;
export const BRICK_SIDE = 4;
export const ABSENT = -1;

/**
 * @typedef {object} TriplaneGrid
 * @property {number} planeSide
 * @property {number} tableSide in blocks
 * @property {number} cells across the occupancy grid
 * @property {boolean} octants whether those cells are the blocks' octants, which start half a voxel later
 * @property {Uint8Array} occupancy one bit per cell
 * @property {Int32Array} table each block's number, or ABSENT
 * @property {number} count of blocks
 * @property {Int32Array} slabStarts for each x of the table, the number of its first block; and then `count`
 *
 * @typedef {object} ValueLayout planes or blocks, as boxes of values that are coded in square tiles
 * @property {number[]} shape boxes, x, y and z
 * @property {number} tile
 * @property {Uint16Array} used for each row of a tile, a bit for each z
 * @property {Int32Array} previousBlocks for each box and axis, the box whose apron its first layer repeats, or ABSENT
 * @property {number} capacity how many of the latest boxes must be held while decoding
 *
 * @typedef {object} ValueWindow the latest boxes that have been decoded
 * @property {Int32Array} words two for each value. A box is at its number modulo `capacity`
 * @property {number} capacity
 * @property {(end: number) => void} decodeUpTo decodes the remaining boxes before `end`
 *
 * @typedef {{cell: number, indices: number}[]} Footprints
 */

/** @param {Uint8Array} bits @param {number} index */
function bitAt(bits, index) {
  return (bits[index >> 3] >> (index & 7)) & 1;
}

/** Returns the index of a cell's brick, in a texture indexed [z][y][x]. @type {(...cellAndSide: number[]) => number} */
export const brickIndex = (x, y, z, side) => ((z >> 2) * side + (y >> 2)) * side + (x >> 2);

/** @type {(...cell: Vec3) => number} */
export const indexInBrick = (x, y, z) => 16 * (x & 3) + 4 * (y & 3) + (z & 3);

/** Builds the block table from the `present` bits. @param {Uint8Array} present @param {number} side */
export function numberBlocks(present, side) {
  const table = new Int32Array(side ** 3);
  const slabStarts = new Int32Array(side + 1);
  let count = 0;
  for (let x = 0, entry = 0; x < side; x++) {
    for (const end = entry + side * side; entry < end; entry++) table[entry] = bitAt(present, entry) ? count++ : ABSENT;
    slabStarts[x + 1] = count;
  }
  return { table, count, slabStarts };
}

/**
 * For each tile along an axis, lists the occupancy cells whose samples read it, each with a mask of the indices read.
 * @param {number} side @param {TriplaneGrid} grid @param {number} tile
 */
function axisFootprints(side, { cells, octants }, tile) {
  const shift = octants ? cells : 0; // half a voxel, in the units of `edge`
  const cellAt = (/** @type {number} */ edge) => clamp(Math.floor((edge - shift) / (2 * side)), 0, cells - 1);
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

/**
 * Calls `visit`, perhaps repeatedly, with each octant in which a sample in an occupied cell can fall.
 * @type {(grid: TriplaneGrid, visit: (...octant: Vec3) => void) => void}
 */
export function forEachSampledOctant(grid, visit) {
  const { cells, tableSide, octants } = grid;
  if (octants) return forEachOccupied(grid, visit);
  // Where each cell starts, in octants. Those start half a voxel after the cube does.
  const edges = Array.from({ length: cells + 1 }, (_, cell) => (2 * tableSide * cell) / cells - 0.5 / OCTANT_SIDE);
  const first = edges.map((edge) => Math.max(Math.floor(edge), 0));
  const end = edges.slice(1).map((edge) => Math.max(Math.ceil(edge), 1));
  forEachOccupied(grid, (i, j, k) => {
    for (let x = first[i]; x < end[i]; x++) {
      for (let y = first[j]; y < end[j]; y++) {
        for (let z = first[k]; z < end[k]; z++) visit(x, y, z);
      }
    }
  });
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
  const footprints = axisFootprints(side, grid, BLOCK_SIDE);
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
  const previousBlocks = new Int32Array(9).fill(ABSENT);
  return { shape: [3, 1, side, side], tile: BLOCK_SIDE, used, previousBlocks, capacity: 3 };
}

/** Finds the block voxels that samples in occupied cells can read. @param {TriplaneGrid} grid @returns {ValueLayout} */
export function blockLayout(grid) {
  const { table, tableSide, count, slabStarts, occupancy, cells } = grid;
  const footprints = axisFootprints(BLOCK_SIDE * tableSide, grid, PADDED_BLOCK);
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
  // A block repeats values of its own slab and of the one before.
  const capacity = Math.max(...slabStarts.map((end, x) => end - slabStarts[Math.max(x - 2, 0)]));
  const shape = [count, PADDED_BLOCK, PADDED_BLOCK, PADDED_BLOCK];
  return { shape, tile: PADDED_BLOCK, used, previousBlocks, capacity };
}
