// Packs the octants that rays can sample into the 3D texture atlas that triplane_grid.glsl reads.
//
// An octant alone needs 5³ values. Neighbours are therefore merged into boxes, inside which they share their faces.
// A box stays within one *slab*, the blocks of one x, so that a compressed grid can be decoded slab by slab.
//
// Each brick of 4³ octants has a *page* of 64 indirection entries (16x + 4y + z), and all empty bricks share page 0.
// An entry is 0, or 1 << 31 | x << 20 | y << 10 | z for the octant's corner in the atlas. A texture's first axis is z.

import { allocateIntTexture } from "../gl/texture_data.js";
import { ShelfAllocator } from "./shelves.js";
import {
  ABSENT,
  BRICK_SIDE,
  OCTANT_SIDE,
  PADDED_BLOCK,
  brickIndex,
  forEachSampledOctant,
  indexInBrick,
  lowestBit,
} from "./triplane_grid.js";

const PADDED_OCTANT = OCTANT_SIDE + 1;
const MAX_BOX = [2, 2, 8]; // in octants; larger boxes save little, and leave larger gaps
const STRIDES = [2 * PADDED_BLOCK ** 2, 2 * PADDED_BLOCK, 2]; // in a block's words
const BLOCK_WORDS = 2 * PADDED_BLOCK ** 3;
const PAGE_ENTRIES = BRICK_SIDE ** 3;
export const INDIRECTION_WIDTH_BITS = 11;

/**
 * @typedef {import("./triplane_grid.js").TriplaneGrid} TriplaneGrid
 * @typedef {import("./triplane_grid.js").ValueWindow} ValueWindow
 */

/** Returns the number of values along a row of octants. @param {number} octants */
const valuesAlong = (octants) => OCTANT_SIDE * octants + 1;

/** Returns an octant's bit in its block's mask. @type {(x: number, y: number, z: number) => number} */
const octantBit = (x, y, z) => 1 << (4 * (x & 1) + 2 * (y & 1) + (z & 1));

/**
 * Builds the atlas and its indirection. `pages` has the index of each brick's first entry.
 * @param {TriplaneGrid} grid @param {ValueWindow} blocks
 * @returns {{pages: TextureData, textures: Textures}}
 */
export function buildAtlas(grid, blocks) {
  const builder = new AtlasBuilder(grid, blocks);
  for (let slab = 0; slab < grid.tableSide; slab++) builder.addSlab(slab);
  const { brickSide, pages, indirection, colours, features, allocator } = builder;
  const size = [allocator.side, allocator.side, Math.max(allocator.depth, 1)];
  /** @type {(texels: Int32Array) => TextureData} */
  const texture = ({ buffer }) => ({
    format: "RGBA8",
    size,
    data: new Uint8Array(buffer, 0, 4 * size[0] * size[1] * size[2]),
  });
  return {
    pages: { format: "R32I", size: [brickSide, brickSide, brickSide], data: pages },
    textures: { indirection, atlasColours: texture(colours), atlasFeatures: texture(features) },
  };
}

/** Merges octants into boxes and copies them to the atlas. An x, y and z count octants across the whole grid. */
class AtlasBuilder {
  /** Finds the octants to store, and allocates their pages. @param {TriplaneGrid} grid @param {ValueWindow} blocks */
  constructor(grid, blocks) {
    this.grid = grid;
    this.blocks = blocks;
    this.brickSide = Math.ceil((2 * grid.tableSide) / BRICK_SIDE);
    this.pages = new Int32Array(this.brickSide ** 3);
    /** For each block, a mask of the octants that are still to be stored. */
    this.pending = new Uint8Array(grid.count);
    let [octants, pageCount] = [0, 1];
    forEachSampledOctant(grid, (x, y, z) => {
      const block = this.blockAt(x, y, z);
      if (block === ABSENT || this.pending[block] & octantBit(x, y, z)) return;
      this.pending[block] |= octantBit(x, y, z);
      this.pages[brickIndex(x, y, z, this.brickSide)] ||= PAGE_ENTRIES * pageCount++;
      octants++;
    });
    this.indirection = allocateIntTexture(PAGE_ENTRIES * pageCount, 1, INDIRECTION_WIDTH_BITS);
    const boxSides = MAX_BOX.map((length) => Array.from({ length }, (_, index) => valuesAlong(index + 1)));
    this.allocator = new ShelfAllocator(octants * PADDED_OCTANT ** 3, boxSides);
    // The end of these arrays is never written, so the system gives it no memory.
    this.colours = new Int32Array(this.allocator.side ** 2 * this.allocator.maxDepth);
    this.features = new Int32Array(this.colours.length);
  }

  /** @param {number} slab */
  addSlab(slab) {
    const { table, tableSide, slabStarts } = this.grid;
    this.blocks.decodeUpTo(slabStarts[slab + 1]);
    for (let y = 0, entry = slab * tableSide ** 2; y < tableSide; y++) {
      for (let z = 0; z < tableSide; z++, entry++) {
        while (table[entry] !== ABSENT && this.pending[table[entry]]) {
          const octant = lowestBit(this.pending[table[entry]]);
          const low = [2 * slab + (octant >> 2), 2 * y + ((octant >> 1) & 1), 2 * z + (octant & 1)];
          this.storeBox(low, this.growBox(low));
        }
      }
    }
  }

  /** Grows a box from one octant, along each axis in turn, and returns its exclusive high corner. @param {Vec3} low */
  growBox(low) {
    const high = low.map((start) => start + 1);
    const limits = low.map((start, axis) => Math.min(start + MAX_BOX[axis], 2 * this.grid.tableSide));
    limits[0] = (low[0] | 1) + 1; // the end of the slab
    for (let grew = true; grew;) {
      grew = false;
      for (let axis = 0; axis < 3; axis++) {
        if (high[axis] === limits[axis]) continue;
        high[axis]++;
        if (this.canAddLayer(low, high, axis)) grew = true;
        else limits[axis] = --high[axis];
      }
    }
    return high;
  }

  /**
   * Whether the octants of a box's last layer along an axis are all pending, and agree with their neighbours in the
   * box. Two blocks may hold different values for the face between them, and each must then keep its own.
   * @param {Vec3} low @param {Vec3} high @param {number} axis
   */
  canAddLayer(low, high, axis) {
    for (let x = axis === 0 ? high[0] - 1 : low[0]; x < high[0]; x++) {
      for (let y = axis === 1 ? high[1] - 1 : low[1]; y < high[1]; y++) {
        for (let z = axis === 2 ? high[2] - 1 : low[2]; z < high[2]; z++) {
          const block = this.blockAt(x, y, z);
          if (block === ABSENT || !(this.pending[block] & octantBit(x, y, z))) return false;
          if (y > low[1] && !(y & 1) && !this.sameFace(this.firstWord(x, y - 1, z), this.firstWord(x, y, z), 1))
            return false;
          if (z > low[2] && !(z & 1) && !this.sameFace(this.firstWord(x, y, z - 1), this.firstWord(x, y, z), 2))
            return false;
        }
      }
    }
    return true;
  }

  /**
   * Whether one octant's last face along y or z equals another's first, given their first words.
   * @param {number} before @param {number} after @param {1 | 2} axis
   */
  sameFace(before, after, axis) {
    const { words } = this.blocks;
    const offset = before + OCTANT_SIDE * STRIDES[axis] - after;
    const stride = STRIDES[3 - axis];
    for (let x = 0; x < PADDED_OCTANT; x++) {
      for (let i = 0, word = after + x * STRIDES[0]; i < PADDED_OCTANT; i++, word += stride) {
        if (words[word] !== words[word + offset] || words[word + 1] !== words[word + offset + 1]) return false;
      }
    }
    return true;
  }

  /** @param {Vec3} low @param {Vec3} high */
  storeBox(low, high) {
    const corner = this.allocator.allocate(high.map((end, axis) => valuesAlong(end - low[axis])));
    for (let x = low[0], i = corner[0]; x < high[0]; x++, i += OCTANT_SIDE) {
      for (let y = low[1], j = corner[1]; y < high[1]; y++, j += OCTANT_SIDE) {
        for (let z = low[2], k = corner[2]; z < high[2]; z++, k += OCTANT_SIDE) {
          this.copyOctant(this.firstWord(x, y, z), i, j, k);
          const entry = this.pages[brickIndex(x, y, z, this.brickSide)] + indexInBrick(x, y, z);
          this.indirection.data[entry] = (1 << 31) | (i << 20) | (j << 10) | k;
          this.pending[this.blockAt(x, y, z)] &= ~octantBit(x, y, z);
        }
      }
    }
  }

  /** Copies an octant's values to a corner of the atlas. @type {(firstWord: number, ...corner: Vec3) => void} */
  copyOctant(firstWord, i, j, k) {
    const { colours, features } = this;
    const { words } = this.blocks;
    const { side } = this.allocator;
    for (let x = 0; x < PADDED_OCTANT; x++) {
      for (let y = 0; y < PADDED_OCTANT; y++) {
        const from = firstWord + x * STRIDES[0] + y * STRIDES[1];
        const to = ((i + x) * side + j + y) * side + k;
        for (let z = 0; z < PADDED_OCTANT; z++) {
          colours[to + z] = words[from + 2 * z];
          features[to + z] = words[from + 2 * z + 1];
        }
      }
    }
  }

  /** @param {number} x @param {number} y @param {number} z */
  blockAt(x, y, z) {
    const { table, tableSide } = this.grid;
    return table[((x >> 1) * tableSide + (y >> 1)) * tableSide + (z >> 1)];
  }

  /** Returns where an octant starts in the blocks' words. @param {number} x @param {number} y @param {number} z */
  firstWord(x, y, z) {
    const within = OCTANT_SIDE * ((x & 1) * STRIDES[0] + (y & 1) * STRIDES[1] + (z & 1) * STRIDES[2]);
    return (this.blockAt(x, y, z) % this.blocks.capacity) * BLOCK_WORDS + within;
  }
}
