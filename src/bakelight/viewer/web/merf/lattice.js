// The layout of a MERF lattice, and which of its values rays can read. Arrays are indexed [x][y][z].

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
 * @property {Uint8Array} used
 * @property {Int32Array} below for each box and axis, the box whose apron its first layer repeats, or ABSENT
 */

/** @param {Uint8Array} bits @param {number} index */
export function flagAt(bits, index) {
  return (bits[index >> 3] >> (index & 7)) & 1;
}

/** @param {Uint8Array} present @param {number} side */
export function numberBlocks(present, side) {
  let count = 0;
  const table = new Int32Array(side ** 3).map((_, entry) => (flagAt(present, entry) ? count++ : ABSENT));
  return { table, count };
}

/** The first and the last occupancy cell from which each index is read. @param {number} side @param {number} cells */
function cellsReading(side, cells) {
  const cell = (/** @type {number} */ edge) => Math.min(Math.max(Math.floor(edge / (2 * side)), 0), cells - 1);
  const indices = Int32Array.from({ length: side + 1 }, (_, index) => index);
  return [indices.map((index) => cell((2 * index - 1) * cells)), indices.map((index) => cell((2 * index + 3) * cells - 1))];
}

/** @param {Outline} outline @returns {Layout} */
export function planeLayout({ planeSide: side, occupancy, cells }) {
  const shadows = new Uint8Array(3 * cells * cells);
  for (let x = 0, index = 0; x < cells; x++) {
    for (let y = 0; y < cells; y++) {
      for (let z = 0; z < cells; z++, index++) {
        if (flagAt(occupancy, index)) shadows[y * cells + z] = shadows[(cells + x) * cells + z] = shadows[(2 * cells + x) * cells + y] = 1;
      }
    }
  }
  const [first, last] = cellsReading(side, cells);
  const used = new Uint8Array(3 * side * side);
  for (let row = 0; row < 3 * side; row++) {
    const plane = Math.floor(row / side);
    for (let i = first[row % side]; i <= last[row % side]; i++) {
      for (let column = 0, start = (plane * cells + i) * cells; column < side; column++) {
        for (let j = first[column]; j <= last[column]; j++) used[row * side + column] |= shadows[start + j];
      }
    }
  }
  return { shape: [3, 1, side, side], tile: BLOCK, used, below: new Int32Array(9).fill(ABSENT) };
}

/** @param {Outline} outline @returns {Layout} */
export function blockLayout({ table, tableSide, count, occupancy, cells }) {
  const [first, last] = cellsReading(BLOCK * tableSide, cells);
  const used = new Uint8Array(count * SIDE ** 3);
  const below = new Int32Array(3 * count);
  const strides = [tableSide ** 2, tableSide, 1];
  table.forEach((block, entry) => {
    if (block === ABSENT) return;
    const [x0, y0, z0] = strides.map((stride, axis) => {
      const place = Math.floor(entry / stride) % tableSide;
      below[3 * block + axis] = place ? table[entry - stride] : ABSENT;
      return BLOCK * place;
    });
    for (let row = 0; row < SIDE * SIDE; row++) {
      const [x, y, start] = [x0 + Math.floor(row / SIDE), y0 + (row % SIDE), (block * SIDE * SIDE + row) * SIDE];
      for (let i = first[x]; i <= last[x]; i++) {
        for (let j = first[y]; j <= last[y]; j++) {
          for (let z = 0, line = (i * cells + j) * cells; z < SIDE; z++) {
            for (let k = first[z0 + z]; k <= last[z0 + z]; k++) used[start + z] |= flagAt(occupancy, line + k);
          }
        }
      }
    }
  });
  return { shape: [count, SIDE, SIDE, SIDE], tile: SIDE, used, below };
}
