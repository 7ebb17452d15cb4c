// How far a ray can leap through a grid. An empty cell gets eight nibbles, one for each octant of directions: the
// side of the largest empty cube that has this cell as its corner and opens towards that octant. It is never 0.

const MAX_SKIP = 15;

/**
 * Fills the entries that are 0. The cube at a cell is one larger than the smallest at its seven neighbours ahead, so
 * one sweep against each octant's direction finds them all. Octant bits (4x + 2y + z) are set for negative axes.
 * @param {Int32Array} entries @param {number[]} size
 */
export function addSkipDistances(entries, [width, height, depth]) {
  const empty = entries.map((entry) => (entry === 0 ? -1 : 0));
  // A border of one cell stands for the emptiness outside the grid.
  const row = width + 2;
  const slab = row * (height + 2);
  const sides = new Uint8Array(slab * (depth + 2)).fill(MAX_SKIP);
  for (let octant = 0; octant < 8; octant++) {
    const [dx, dy, dz] = [octant & 4 ? -1 : 1, octant & 2 ? -row : row, octant & 1 ? -slab : slab];
    for (let k = 0; k < depth; k++) {
      const z = dz < 0 ? k : depth - 1 - k;
      for (let j = 0; j < height; j++) {
        const y = dy < 0 ? j : height - 1 - j;
        const x = dx < 0 ? 0 : width - 1;
        let cell = (z * height + y) * width + x;
        let at = (z + 1) * slab + (y + 1) * row + x + 1;
        let ahead = MAX_SKIP; // the smallest of the four neighbours that are one step along x
        for (let i = 0; i < width; i++, cell -= dx, at -= dx) {
          const beside = Math.min(sides[at + dy], sides[at + dz], sides[at + dy + dz]);
          const side = Math.min(1 + Math.min(ahead, beside), MAX_SKIP) & empty[cell];
          sides[at] = side;
          entries[cell] |= side << (4 * octant);
          ahead = Math.min(side, beside);
        }
      }
    }
  }
}
