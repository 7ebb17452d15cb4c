// Allocates boxes of texels in a 3D texture, one at a time. Sizes and positions are [x, y, z].
//
// The texture is square in y and z, and grows along x by *racks*. A rack is divided along y into *shelves* that are as
// thick as it is, and a shelf along z into boxes of its own cross-section. Each takes the first gap that it fits.

const PORTABLE_SIDE = 256; // every WebGL 2 device allows 3D textures of this size
const COMMON_SIDE = 2048; // and nearly every device allows this

/** @typedef {Map<number, Vec3[]>} Gaps where the free part of each rack or shelf starts, by its cross-section */

export class ShelfAllocator {
  /** The extent along x that is in use. */
  depth = 0;
  /** @type {Gaps} */
  #racks = new Map();
  /** @type {Gaps} */
  #shelves = new Map();
  #minSide;

  /**
   * Chooses the texture's `side`, and a `maxDepth` that the boxes cannot exceed.
   * @param {number} texels at least the boxes' total volume
   * @param {number[][]} sides for each axis, the sides that a box may have, in rising order
   */
  constructor(texels, sides) {
    const [sumX, sumY] = sides.map((each) => each.reduce((a, b) => a + b));
    const [, maxY, maxZ] = sides.map((each) => Math.max(...each));
    // A new rack or shelf is started only when the gaps in all others of its kind are too small. That leaves the newest
    // of each kind, which may be nearly empty: for each thickness, one rack, and shelves that fill at most another.
    const spare = 2 * sumX;
    const sideFor = (/** @type {number} */ depth) => Math.floor(Math.sqrt(texels / (depth - spare))) + 1 + maxZ;
    this.side = Math.max(Math.min(sideFor(PORTABLE_SIDE), PORTABLE_SIDE), sideFor(COMMON_SIDE), sumY + maxY);
    this.maxDepth = Math.ceil(texels / ((this.side - maxY) * (this.side - maxZ))) + spare;
    this.#minSide = Math.min(...sides.flat());
  }

  /** Returns the low corner of a free box. @param {Vec3} size */
  allocate([x, y, z]) {
    const newRack = () => [(this.depth += x) - x, 0, 0];
    const newShelf = () => this.#firstFit(this.#racks, x, 1, y, newRack);
    return this.#firstFit(this.#shelves, x * this.side + y, 2, z, newShelf);
  }

  /**
   * Takes `length` texels along an axis from the first gap of a kind that has them, or else from a new one.
   * @param {Gaps} gapsByKind @param {number} kind @param {number} axis @param {number} length
   * @param {() => Vec3} newGap
   */
  #firstFit(gapsByKind, kind, axis, length, newGap) {
    const gaps = gapsByKind.get(kind) ?? [];
    gapsByKind.set(kind, gaps);
    let index = gaps.findIndex((gap) => gap[axis] + length <= this.side);
    if (index < 0) index = gaps.push(newGap()) - 1;
    const corner = [...gaps[index]];
    gaps[index][axis] += length;
    if (gaps[index][axis] + this.#minSide > this.side) gaps.splice(index, 1);
    return corner;
  }
}
