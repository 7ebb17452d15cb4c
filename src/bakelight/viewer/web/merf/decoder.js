// The worker's half of MERF: from a file's arrays to textures. docs/formats.md describes the arrays.

import { ViewerError, damaged } from "../errors.js";
import { addSkipDistances } from "../gl/skip_distances.js";
import { isNumber, isPositive, isRotation, isVector } from "../vector.js";
import { atlasTexels } from "./atlas.js";
import { unpackValues } from "./decompression.js";
import { planeTexels, readableTexels } from "./planes.js";
import { BLOCK, CELL, CHANNELS, SIDE, blockLayout, eachOccupied, numberBlocks, planeLayout } from "./triplane_grid.js";

const MOST_RESOLUTION = 4096;
const DEFERRED_SHAPE = [56, 16];
const BRICK = 4;

/**
 * @typedef {ReturnType<typeof decodeMerf>["data"]} Merf
 * @typedef {import("./triplane_grid.js").Outline} Outline
 * @typedef {import("../loading/container.js").BakeArrays} BakeArrays
 */

/** @param {Manifest} manifest @param {BakeArrays} arrays */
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
  const planeBox = readableTexels(outline);
  const data = {
    /** @type {{rotation: Vec3[], centre: Vec3, radius: number, step: number, near: number}} */
    placement: { rotation, centre, radius, step, near },
    background: manifest.background,
    sizes: { planes: outline.planeSide, grid: BLOCK * outline.tableSide, cells: outline.cells, blocks: outline.count },
    planeBox,
    deferred: arrays.get("deferred", "float32", DEFERRED_SHAPE),
  };
  const buildTextures = () => {
    const { planes, blocks, used } = (encoding === "packed" ? readPacked : readPlain)(outline, arrays);
    return {
      bricks: brickTexels(outline),
      ...(outline.planeSide ? planeTexels(planes, outline.planeSide, planeBox) : {}),
      ...(outline.tableSide ? atlasTexels(blocks, outline, used) : {}),
    };
  };
  return { data, buildTextures };
}

/** @param {number} planeSide @param {number} gridSide @param {BakeArrays} arrays */
function readOutline(planeSide, gridSide, arrays) {
  const valid = [planeSide, gridSide].every((side) => isNumber(side) && side >= 0 && side <= MOST_RESOLUTION && side % BLOCK === 0);
  if (!valid || !(planeSide || gridSide)) throw damaged("Its lattice has no valid resolution");
  const [cells, tableSide] = [Math.max(planeSide, gridSide) / CELL, gridSide / BLOCK];
  /** @type {(name: string, side: number) => Uint8Array} */
  const flags = (name, side) => arrays.get(name, "uint8", [Math.ceil(side ** 3 / 8)]);
  const occupancy = flags("occupancy", cells);
  return { planeSide, tableSide, cells, occupancy, ...numberBlocks(flags("present", tableSide), tableSide) };
}

/** @typedef {(outline: Outline, arrays: BakeArrays) => Values} ValueReader */
/** @typedef {{planes: Uint8Array, blocks: Uint8Array, used: Uint16Array}} Values with the blocks' use, as in a Layout */

/** @type {ValueReader} */
const readPlain = (outline, arrays) => ({
  planes: arrays.get("planes", "uint8", [3, outline.planeSide, outline.planeSide, CHANNELS]),
  blocks: arrays.get("blocks", "uint8", [outline.count, SIDE, SIDE, SIDE, CHANNELS]),
  used: blockLayout(outline).used,
});

/** @type {ValueReader} */
const readPacked = (outline, arrays) => {
  const layout = blockLayout(outline);
  const planes = unpackValues("plane", planeLayout(outline), arrays);
  return { planes, blocks: unpackValues("block", layout, arrays), used: layout.used };
};

/**
 * A texel for each 4³ cells, indexed [z][y][x]: the skip distances, and two words of occupancy bits (16x + 4y + z).
 * @param {Outline} outline @returns {TextureData}
 */
function brickTexels(outline) {
  const side = Math.ceil(outline.cells / BRICK);
  const data = new Int32Array(4 * side ** 3);
  const skips = new Int32Array(side ** 3);
  eachOccupied(outline, (x, y, z) => {
    const brick = ((z >> 2) * side + (y >> 2)) * side + (x >> 2);
    data[4 * brick + 1 + ((x >> 1) & 1)] |= 1 << (16 * (x & 1) + 4 * (y & 3) + (z & 3));
    skips[brick] = 1;
  });
  addSkipDistances(skips, [side, side, side]);
  skips.forEach((word, brick) => (data[4 * brick] = word));
  return { format: "RGBA32I", size: [side, side, side], data };
}
