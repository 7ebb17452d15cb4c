// Skip distances for empty-space skipping. Each empty cell gets eight nibbles, one per direction octant: the side of
// the largest empty cube that has this cell as its corner and extends into that octant. It is never 0.

// Sides are computed in unary, as that many set bits, so the minimum of several is their bitwise AND.
const MAX_SIDE_UNARY = 2 ** 15 - 1;

/**
 * Writes skip distances into the entries that are 0. A cell's cube is one larger than the smallest of its seven
 * neighbours ahead, so one sweep per octant finds them all. Octant bits (4x + 2y + z) are set for negative axes.
 * @param {Int32Array} entries @param {number[]} size
 */
export function addSkipDistances(entries, [width, height, depth]) {
  const emptyMask = new Uint16Array(entries.length);
  for (let cell = 0; cell < entries.length; cell++) emptyMask[cell] = entries[cell] ? 0 : MAX_SIDE_UNARY;
  for (let octant = 0; octant < 8; octant++) {
    // `line` holds the sides one step along y, and `slab` the minimum of those one step along z and along both.
    const slab = new Uint16Array(width * height).fill(MAX_SIDE_UNARY);
    const line = new Uint16Array(width);
    for (let k = 0; k < depth; k++) {
      line.fill(MAX_SIDE_UNARY);
      for (let j = 0; j < height; j++) {
        const [y, z] = [octant & 2 ? j : height - 1 - j, octant & 1 ? k : depth - 1 - k];
        const dx = octant & 4 ? 1 : -1;
        let minAlongX = MAX_SIDE_UNARY; // the minimum of the four neighbours that are one step along x
        for (
          let i = 0, rowStart = j * width, cell = (z * height + y) * width + (dx > 0 ? 0 : width - 1);
          i < width;
          i++, cell += dx
        ) {
          const minAlongYZ = line[i] & slab[rowStart + i];
          const side = (((minAlongX & minAlongYZ) << 1) | 1) & emptyMask[cell];
          slab[rowStart + i] = side & line[i];
          line[i] = side;
          entries[cell] |= (32 - Math.clz32(side)) << (4 * octant);
          minAlongX = side & minAlongYZ;
        }
      }
    }
  }
}
