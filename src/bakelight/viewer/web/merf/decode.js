// The worker's half of MERF: from a file's arrays to textures. docs/formats.md describes the arrays.

import { ViewerError, damaged } from "../errors.js";
import { addSkipDistances } from "../gl/skipping.js";
import { isNumber, isPositive, isRotation, isVector } from "../shell/vector.js";
import { ABSENT, BLOCK, CELL, CHANNELS, SIDE, flagAt, numberBlocks } from "./lattice.js";
import { unpackLattice } from "./unpack.js";

const MOST_RESOLUTION = 4096;
const DEFERRED_SHAPE = [56, 16];
const BRICK = 4;

/**
 * @typedef {ReturnType<typeof decodeMerf>} Merf
 * @typedef {import("./lattice.js").Outline} Outline
 */

/** @param {Manifest} manifest @param {import("../loading/bake.js").Arrays} arrays */
export function decodeMerf(manifest, arrays) {
  const { rotation, centre, radius, step, near, encoding, plane_resolution, grid_resolution } = manifest.merf ?? {};
  if (typeof encoding !== "string") throw damaged("Its lattice has no encoding");
  if (encoding !== "plain" && encoding !== "packed") {
    throw new ViewerError("unsupported", `This viewer cannot draw a lattice with the encoding “${encoding}”.`);
  }
  const placed = isRotation(rotation) && isVector(centre) && isPositive(radius);
  const sampled = [step, near].every(isNumber) && step >= 0.1 && near >= 0;
  if (!placed || !sampled) throw damaged("Its lattice has no valid place or step");
  const outline = readOutline(plane_resolution, grid_resolution, arrays);
  const { planes, blocks } = encoding === "packed" ? unpackLattice(outline, arrays) : readPlain(outline, arrays);
  return {
    /** @type {{rotation: Vec3[], centre: Vec3, radius: number, step: number, near: number}} */
    placement: { rotation, centre, radius, step, near },
    background: manifest.background,
    sizes: { planes: outline.planeSide, grid: BLOCK * outline.tableSide, cells: outline.cells, blocks: outline.count },
    deferred: arrays.get("deferred", "float32", DEFERRED_SHAPE),
    textures: {
      bricks: brickTexels(outline),
      ...(outline.planeSide ? planeTexels(planes, outline.planeSide) : {}),
      ...(outline.tableSide ? atlasTexels(blocks, outline) : {}),
    },
  };
}

/** @param {number} planeSide @param {number} gridSide @param {import("../loading/bake.js").Arrays} arrays */
function readOutline(planeSide, gridSide, arrays) {
  const valid = [planeSide, gridSide].every((side) => isNumber(side) && side >= 0 && side <= MOST_RESOLUTION && side % BLOCK === 0);
  if (!valid || !(planeSide || gridSide)) throw damaged("Its lattice has no valid resolution");
  const [cells, tableSide] = [Math.max(planeSide, gridSide) / CELL, gridSide / BLOCK];
  /** @type {(name: string, side: number) => Uint8Array} */
  const flags = (name, side) => arrays.get(name, "uint8", [Math.ceil(side ** 3 / 8)]);
  const occupancy = flags("occupancy", cells);
  return { planeSide, tableSide, cells, occupancy, ...numberBlocks(flags("present", tableSide), tableSide) };
}

/** @param {Outline} outline @param {import("../loading/bake.js").Arrays} arrays */
function readPlain({ planeSide, count }, arrays) {
  return {
    planes: arrays.get("planes", "uint8", [3, planeSide, planeSide, CHANNELS]),
    blocks: arrays.get("blocks", "uint8", [count, SIDE, SIDE, SIDE, CHANNELS]),
  };
}

/**
 * A texel for each 4³ cells, indexed [z][y][x]: the skip distances, and two words of occupancy bits (16x + 4y + z).
 * @param {Outline} outline @returns {Texels}
 */
function brickTexels({ occupancy, cells }) {
  const side = Math.ceil(cells / BRICK);
  const data = new Int32Array(4 * side ** 3);
  const skips = new Int32Array(side ** 3);
  for (let index = 0; index < cells ** 3; index++) {
    if (!flagAt(occupancy, index)) continue;
    const [x, y, z] = [Math.floor(index / cells ** 2), Math.floor(index / cells) % cells, index % cells];
    const brick = ((z >> 2) * side + (y >> 2)) * side + (x >> 2);
    data[4 * brick + 1 + ((x >> 1) & 1)] |= 1 << (16 * (x & 1) + 4 * (y & 3) + (z & 3));
    skips[brick] = 1;
  }
  addSkipDistances(skips, [side, side, side]);
  skips.forEach((word, brick) => (data[4 * brick] = word));
  return { format: "RGBA32I", size: [side, side, side], data };
}

/** Colour with density, and features, as one word a texel each. @param {number[]} size @param {boolean} layers */
function halves(size, layers) {
  const half = () => {
    const data = new Uint8Array(4 * size[0] * size[1] * size[2]);
    return { words: new Int32Array(data.buffer), texels: /** @type {Texels} */ ({ format: "RGBA8", size, layers, data }) };
  };
  return [half(), half()];
}

/** @param {Uint8Array} planes @param {number} side */
function planeTexels(planes, side) {
  const words = new Int32Array(planes.buffer);
  const [colours, features] = halves([side, side, 3], true);
  for (let texel = 0; texel < 3 * side * side; texel++) {
    colours.words[texel] = words[2 * texel];
    features.words[texel] = words[2 * texel + 1];
  }
  return { planeColours: colours.texels, planeFeatures: features.texels };
}

/** The blocks side by side in a near cube, and where each one is. Textures run along z fastest. */
function atlasTexels(/** @type {Uint8Array} */ blocks, /** @type {Outline} */ { table, tableSide, count }) {
  const across = Math.max(Math.ceil(Math.cbrt(count)), 1);
  const size = [across, across, Math.max(Math.ceil(count / across ** 2), 1)].map((side) => SIDE * side);
  const words = new Int32Array(blocks.buffer);
  const [colours, features] = halves(size, false);
  const places = new Uint8Array(4 * table.length);
  table.forEach((block, entry) => {
    if (block === ABSENT) return;
    const place = [block % across, Math.floor(block / across) % across, Math.floor(block / across ** 2)];
    places.set([...place, 1], 4 * entry);
    for (let row = 0, from = 2 * block * SIDE ** 3; row < SIDE * SIDE; row++) {
      const slice = SIDE * place[2] + Math.floor(row / SIDE);
      const to = (slice * size[1] + SIDE * place[1] + (row % SIDE)) * size[0] + SIDE * place[0];
      for (let z = 0; z < SIDE; z++) {
        colours.words[to + z] = words[from++];
        features.words[to + z] = words[from++];
      }
    }
  });
  const blockPlaces = /** @type {Texels} */ ({ format: "RGBA8UI", size: [tableSide, tableSide, tableSide], data: places });
  return { blockPlaces, atlasColours: colours.texels, atlasFeatures: features.texels };
}
