// MERF's decoder, which runs in the worker. It turns a file's arrays (see docs/formats.md) into texture data.

import { ViewerError, damaged } from "../errors.js";
import { addSkipDistances } from "../gl/skip_distances.js";
import { isNumber, isPositive, isRotation, isVector } from "../vector.js";
import { atlasTextures } from "./atlas.js";
import { decompressValues } from "./decompression.js";
import { planeTextures, usedPlaneBox } from "./planes.js";
import {
  BLOCK_SIDE,
  CELL_SIDE,
  CHANNELS,
  PADDED_BLOCK,
  blockLayout,
  forEachOccupied,
  numberBlocks,
  planeLayout,
} from "./triplane_grid.js";

const MAX_RESOLUTION = 4096;
const DEFERRED_SHAPE = [56, 16];
const BRICK_SIDE = 4;

/**
 * @typedef {ReturnType<typeof decodeMerf>["data"]} Merf
 * @typedef {import("./triplane_grid.js").TriplaneGrid} TriplaneGrid
 * @typedef {import("../loading/container.js").BakeArrays} BakeArrays
 */

/**
 * Validates the scene, and returns its description and a function that builds its textures.
 * @param {Manifest} manifest @param {BakeArrays} arrays
 */
export function decodeMerf(manifest, arrays) {
  const { rotation, centre, radius, step, near, encoding, plane_resolution, grid_resolution } = manifest.merf ?? {};
  if (typeof encoding !== "string") throw damaged("Its MERF grid has no encoding");
  if (encoding !== "plain" && encoding !== "packed") {
    throw new ViewerError("unsupported", `This viewer cannot draw a MERF grid with the encoding “${encoding}”.`);
  }
  const validTransform = isRotation(rotation) && isVector(centre) && isPositive(radius);
  const validSampling = [step, near].every(isNumber) && step >= 0.1 && near >= 0;
  if (!validTransform || !validSampling) throw damaged("Its MERF grid has no valid transform or step");
  const grid = readTriplaneGrid(plane_resolution, grid_resolution, arrays);
  const planeBox = usedPlaneBox(grid);
  const data = {
    /** @type {{rotation: Vec3[], centre: Vec3, radius: number, step: number, near: number}} */
    transform: { rotation, centre, radius, step, near },
    background: manifest.background,
    sizes: { planes: grid.planeSide, grid: BLOCK_SIDE * grid.tableSide, cells: grid.cells, blocks: grid.count },
    planeBox,
    deferred: arrays.get("deferred", "float32", DEFERRED_SHAPE),
  };
  const buildTextures = () => {
    const { planes, blocks, used } = (encoding === "packed" ? readCompressed : readPlain)(grid, arrays);
    return {
      bricks: brickTexture(grid),
      ...(grid.planeSide ? planeTextures(planes, grid.planeSide, planeBox) : {}),
      ...(grid.tableSide ? atlasTextures(blocks, grid, used) : {}),
    };
  };
  return { data, buildTextures };
}

/**
 * Reads the resolutions, the occupancy and the block table.
 * @param {number} planeSide @param {number} gridSide @param {BakeArrays} arrays
 */
function readTriplaneGrid(planeSide, gridSide, arrays) {
  const valid = [planeSide, gridSide].every(
    (side) => isNumber(side) && side >= 0 && side <= MAX_RESOLUTION && side % BLOCK_SIDE === 0,
  );
  if (!valid || !(planeSide || gridSide)) throw damaged("Its MERF grid has no valid resolution");
  const [cells, tableSide] = [Math.max(planeSide, gridSide) / CELL_SIDE, gridSide / BLOCK_SIDE];
  /** @type {(name: string, side: number) => Uint8Array} */
  const readBits = (name, side) => arrays.get(name, "uint8", [Math.ceil(side ** 3 / 8)]);
  const occupancy = readBits("occupancy", cells);
  return { planeSide, tableSide, cells, occupancy, ...numberBlocks(readBits("present", tableSide), tableSide) };
}

/** @typedef {(grid: TriplaneGrid, arrays: BakeArrays) => GridValues} ValueReader */
/** @typedef {{planes: Uint8Array, blocks: Uint8Array, used: Uint16Array}} GridValues `used` is as in ValueLayout */

/** @type {ValueReader} */
const readPlain = (grid, arrays) => ({
  planes: arrays.get("planes", "uint8", [3, grid.planeSide, grid.planeSide, CHANNELS]),
  blocks: arrays.get("blocks", "uint8", [grid.count, PADDED_BLOCK, PADDED_BLOCK, PADDED_BLOCK, CHANNELS]),
  used: blockLayout(grid).used,
});

/** @type {ValueReader} */
const readCompressed = (grid, arrays) => {
  const layout = blockLayout(grid);
  const planes = decompressValues("plane", planeLayout(grid), arrays);
  return { planes, blocks: decompressValues("block", layout, arrays), used: layout.used };
};

/**
 * Builds one texel per brick of 4³ occupancy cells, indexed [z][y][x]. It holds the skip distances, and two words of
 * occupancy bits (16x + 4y + z).
 * @param {TriplaneGrid} grid @returns {TextureData}
 */
function brickTexture(grid) {
  const side = Math.ceil(grid.cells / BRICK_SIDE);
  const data = new Int32Array(4 * side ** 3);
  const skips = new Int32Array(side ** 3);
  forEachOccupied(grid, (x, y, z) => {
    const brick = ((z >> 2) * side + (y >> 2)) * side + (x >> 2);
    data[4 * brick + 1 + ((x >> 1) & 1)] |= 1 << (16 * (x & 1) + 4 * (y & 3) + (z & 3));
    skips[brick] = 1;
  });
  addSkipDistances(skips, [side, side, side]);
  skips.forEach((word, brick) => (data[4 * brick] = word));
  return { format: "RGBA32I", size: [side, side, side], data };
}
