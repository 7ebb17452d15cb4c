// The layout of a MERF lattice, and which of its values rays can read. Arrays are indexed [x][y][z].

import { clamp } from "../vector.js";

export const CHANNELS = 8;
export const BLOCK = 8;
export const SIDE = BLOCK + 1; // with its apron
export const CELL = 8; // texels along a side of an occupancy cell
export const ABSENT = -1;

/**
 * @typedef {object} Outline
 * @property {number} planeSide
 * @property {number} tableSide in blocks
 * @property {number} cells across the occupancy grid
 * @property {Uint8Array} occupancy a bit a cell
 * @property {Int32Array} table each block's number, or ABSENT
 * @property {number} count of blocks
 *
 * @typedef {object} Layout planes and blocks alike, as boxes of values that are walked in square tiles
 * @property {number[]} shape boxes, x, y and z
 * @property {number} tile
 * @property {Uint16Array} used for each row of a tile, a bit for each z
 * @property {Int32Array} below for each box and axis, the box whose apron its first layer repeats, or ABSENT
 *
 * @typedef {{cell: number, indices: number}[]} Readers
 */

/** @param {Uint8Array} bits @param {number} index */
function flagAt(bits, index) {
  return (bits[index >> 3] >> (index & 7)) & 1;
}

/** @param {Uint8Array} present @param {number} side */
export function numberBlocks(present, side) {
  let count = 0;
  const table = new Int32Array(side ** 3).map((_, entry) => (flagAt(present, entry) ? count++ : ABSENT));
  return { table, count };
}

/**
 * For a tile of each place along an axis: the occupancy cells from which it is read, each with a bit for the indices
 * that it reads.
 * @param {number} side @param {number} cells @param {number} tile
 */
function readersAlong(side, cells, tile) {
  const cellAt = (/** @type {number} */ edge) => clamp(Math.floor(edge / (2 * side)), 0, cells - 1);
  return Array.from({ length: side / BLOCK }, (_, place) => {
    /** @type {Map<number, number>} */
    const readers = new Map();
    for (let bit = 0, index = BLOCK * place; bit < tile; bit++, index++) {
      for (let cell = cellAt((2 * index - 1) * cells); cell <= cellAt((2 * index + 3) * cells - 1); cell++) {
        readers.set(cell, (readers.get(cell) ?? 0) | (1 << bit));
      }
    }
    return Array.from(readers, ([cell, indices]) => ({ cell, indices }));
  });
}

/**
 * The indices that are read from occupied cells of one line.
 * @type {(readers: Readers, flags: Uint8Array, line: number) => number}
 */
function readIn(readers, flags, line) {
  let read = 0;
  for (const { cell, indices } of readers) read |= indices & -flagAt(flags, line + cell);
  return read;
}

/** @param {number} bits */
export function lowestBit(bits) {
  return 31 - Math.clz32(bits & -bits);
}

/**
 * Calls `visit` with the x, y and z of each occupied cell.
 * @type {(outline: Outline, visit: (...cell: Vec3) => void) => void}
 */
export function eachOccupied({ occupancy, cells }, visit) {
  for (let byte = 0; byte < occupancy.length; byte++) {
    for (let bits = occupancy[byte]; bits; bits &= bits - 1) {
      const index = 8 * byte + lowestBit(bits);
      if (index < cells ** 3) visit(Math.floor(index / (cells * cells)), Math.floor(index / cells) % cells, index % cells);
    }
  }
}

/** @param {Outline} outline @returns {Layout} */
export function planeLayout(outline) {
  const { planeSide: side, cells } = outline;
  const shadows = new Uint8Array(Math.ceil((3 * cells * cells) / 8));
  const shade = (/** @type {number} */ index) => (shadows[index >> 3] |= 1 << (index & 7));
  eachOccupied(outline, (x, y, z) => (shade(y * cells + z), shade((cells + x) * cells + z), shade((2 * cells + x) * cells + y)));
  const readers = readersAlong(side, cells, BLOCK);
  const tiles = readers.length;
  const used = new Uint16Array(3 * side * tiles);
  for (let band = 0; band < 3 * tiles; band++) {
    for (const { cell, indices } of readers[band % tiles]) {
      for (let tile = 0; tile < tiles; tile++) {
        const read = readIn(readers[tile], shadows, (Math.floor(band / tiles) * cells + cell) * cells);
        for (let ys = indices; ys; ys &= ys - 1) used[(BLOCK * band + lowestBit(ys)) * tiles + tile] |= read;
      }
    }
  }
  return { shape: [3, 1, side, side], tile: BLOCK, used, below: new Int32Array(9).fill(ABSENT) };
}

/** @param {Outline} outline @returns {Layout} */
export function blockLayout({ table, tableSide, count, occupancy, cells }) {
  const readers = readersAlong(BLOCK * tableSide, cells, SIDE);
  const used = new Uint16Array(count * SIDE * SIDE);
  const below = new Int32Array(3 * count);
  const strides = [tableSide ** 2, tableSide, 1];
  table.forEach((block, entry) => {
    if (block === ABSENT) return;
    const [alongX, alongY, alongZ] = strides.map((stride, axis) => {
      const place = Math.floor(entry / stride) % tableSide;
      below[3 * block + axis] = place ? table[entry - stride] : ABSENT;
      return readers[place];
    });
    for (const x of alongX) {
      for (const y of alongY) {
        const read = readIn(alongZ, occupancy, (x.cell * cells + y.cell) * cells);
        for (let xs = read && x.indices; xs; xs &= xs - 1) {
          for (let ys = y.indices; ys; ys &= ys - 1) used[(block * SIDE + lowestBit(xs)) * SIDE + lowestBit(ys)] |= read;
        }
      }
    }
  });
  return { shape: [count, SIDE, SIDE, SIDE], tile: SIDE, used, below };
}
