// How far a ray can leap through a grid. An empty cell gets eight nibbles, one for each octant of directions: the
// side of the largest empty cube that has this cell as its corner and opens towards that octant. It is never 0.

// Sides are worked out in unary, as that many set bits, so that the least of several is their AND.
const WIDEST = 2 ** 15 - 1;

/**
 * Fills the entries that are 0. The cube at a cell is one larger than the smallest at its seven neighbours ahead, so
 * one sweep against each octant's direction finds them all. Octant bits (4x + 2y + z) are set for negative axes.
 * @param {Int32Array} entries @param {number[]} size
 */
export function addSkipDistances(entries, [width, height, depth]) {
  const room = new Uint16Array(entries.length);
  for (let cell = 0; cell < entries.length; cell++) room[cell] = entries[cell] ? 0 : WIDEST;
  for (let octant = 0; octant < 8; octant++) {
    // `line` holds the sides one step along y, and `slab` the lesser of those one step along z and along both.
    const slab = new Uint16Array(width * height).fill(WIDEST);
    const line = new Uint16Array(width);
    for (let k = 0; k < depth; k++) {
      line.fill(WIDEST);
      for (let j = 0; j < height; j++) {
        const [y, z] = [octant & 2 ? j : height - 1 - j, octant & 1 ? k : depth - 1 - k];
        const dx = octant & 4 ? 1 : -1;
        let ahead = WIDEST; // the least of the four neighbours that are one step along x
        for (let i = 0, at = j * width, cell = (z * height + y) * width + (dx > 0 ? 0 : width - 1); i < width; i++, cell += dx) {
          const beside = line[i] & slab[at + i];
          const side = (((ahead & beside) << 1) | 1) & room[cell];
          slab[at + i] = side & line[i];
          line[i] = side;
          entries[cell] |= (32 - Math.clz32(side)) << (4 * octant);
          ahead = side & beside;
        }
      }
    }
  }
}
