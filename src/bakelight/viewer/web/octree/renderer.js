// The page's half of the octree method: holds the textures and draws them.

import common from "../gl/common.glsl?text";
import { Resources, unrolled } from "../gl/resources.js";
import { add, clamp, dot, length, multiply, scale, subtract } from "../shell/vector.js";
import harmonics from "./harmonics.glsl?text";
import lookup from "./lookup.glsl?text";
import march from "./march.glsl?text";
import packed from "./packed.glsl?text";
import plain from "./plain.glsl?text";
import space from "./space.glsl?text";
import tiles from "./tiles.glsl?text";

// Radians. Interpolating a harmonic of degree l over such a tile is wrong by about (l · angle)² / 8 of its amplitude.
const TILE_ANGLE = 0.04;
const MAX_TILES = 128;

/**
 * What march.glsl outputs in each mode, and the weights of the constant harmonic and of the rest.
 * @type {Record<string, {output: string, bands: number[]}>}
 */
const MODES = {
  colour: { output: "COLOUR", bands: [1, 1] },
  diffuse: { output: "COLOUR", bands: [1, 0] },
  "view-dependent": { output: "COLOUR", bands: [0, 1] },
  depth: { output: "DEPTH", bands: [1, 1] },
  cells: { output: "CELLS", bands: [1, 0] },
};

/** @implements {Renderer} */
export class OctreeRenderer {
  modes = Object.keys(MODES);
  #gl;
  #resources;
  #shaders;
  #defines;
  #box;
  #worldToGrid;
  #gridOffset;

  /**
   * @param {WebGL2RenderingContext} gl @param {import("./decode.js").Octree} tree
   * @param {string} traversal GLSL in place of lookup.glsl and march.glsl, for benchmarks to compare with
   */
  constructor(gl, tree, traversal = lookup + march) {
    const { density, planes, groups, constants } = tree.leaves;
    const { grid, nodes, level, box, hasCoarseLeaves } = tree.lookup;
    const planeTextures = Object.fromEntries(planes.map((plane, index) => [`planes[${index}]`, plane]));
    this.#gl = gl;
    this.#resources = new Resources(gl, { grid, nodes, density, ...planeTextures }, constants);
    const shading = common + space + harmonics + { plain, packed }[tree.encoding];
    this.#shaders = {
      vertex: `#define CORNERS\n#define VARYING out\n${shading}${tiles}`,
      fragment: `#define VARYING in\n${shading}${traversal}`,
    };
    this.#defines = {
      GRID_LEVEL: level,
      COARSE_LEAVES: Number(hasCoarseLeaves),
      NODE_ROW_BITS: Math.log2(nodes.size[0]),
      LEAF_ROW_BITS: Math.log2(density.size[0]),
      FUNCTIONS: tree.functions,
      GROUPS: groups,
      PLANES: planes.length,
      "EACH_FUNCTION(F)": unrolled(tree.functions),
      "EACH_GROUP(F)": unrolled(groups),
      "EACH_PLANE(F)": unrolled(planes.length),
    };
    this.#box = box;
    this.#worldToGrid = scale(tree.scale, 2 ** level);
    this.#gridOffset = scale(tree.offset, 2 ** level);
    this.bytes = this.#resources.bytes;
    this.facts = {
      Leaves: tree.count.toLocaleString("en"),
      "Finest grid": `${2 ** tree.depth}³`,
      Colour: `SH${tree.functions}, ${tree.encoding}`,
    };
  }

  /** @param {Rays} rays @param {Look} look */
  draw(rays, look) {
    this.#march(rays, look, MODES[look.mode] ?? MODES.colour);
  }

  /** @param {Rays} rays @param {Look} look */
  drawDistance(rays, look) {
    this.#march(rays, look, { output: "DISTANCE", bands: [1, 1] });
  }

  dispose() {
    this.#resources.dispose();
  }

  /** @param {Rays} rays @param {Look} look @param {{output: string, bands: number[]}} mode */
  #march(rays, { slice, background }, { output, bands }) {
    const { low, high } = this.#box;
    const [clipLow, clipHigh] = [slice.low, slice.high].map((part) => add(low, multiply(part, subtract(high, low))));
    const eye = add(this.#gridOffset, multiply(rays.origin, this.#worldToGrid));
    const gridToWorld = this.#worldToGrid.map((factor) => 1 / factor);
    const fromEye = (/** @type {Vec3} */ point) => multiply(subtract(point, eye), gridToWorld);
    const centre = length(fromEye(scale(add(low, high), 0.5)));
    const radius = 0.3 * length(multiply(subtract(high, low), gridToWorld));
    const rectangle = screenRectangle(rays, { low: fromEye(clipLow), high: fromEye(clipHigh) });
    const [columns, rows] = [rays.right, rays.up].map((reach, axis) =>
      clamp(Math.ceil(((rectangle[axis + 2] - rectangle[axis]) * length(reach)) / TILE_ANGLE), 1, MAX_TILES),
    );
    this.#resources.use(this.#shaders, { ...this.#defines, OUTPUT: output }, {
      rectangle,
      tiles: [columns, rows],
      right: rays.right,
      up: rays.up,
      forward: rays.forward,
      pictureSize: rays.size,
      eye,
      worldToGrid: this.#worldToGrid,
      gridLow: low,
      gridHigh: high.map((edge) => edge * (1 - 2 ** -23)), // just inside the last cell
      clipLow,
      clipHigh,
      depthRange: [Math.max(centre - radius, 0), centre + radius],
      bands,
      background,
    });
    this.#gl.drawArraysInstanced(this.#gl.TRIANGLE_STRIP, 0, 2 * (columns + 1), rows);
  }
}

/** Left, bottom, right and top of a box (relative to the eye) on the screen. @param {Rays} rays @param {Box} box */
function screenRectangle({ right, up, forward }, { low, high }) {
  const corners = [0, 1, 2, 3, 4, 5, 6, 7].map((bits) => low.map((_, axis) => ((bits >> axis) & 1 ? high : low)[axis]));
  if (corners.some((corner) => dot(corner, forward) <= 0)) return [-1, -1, 1, 1];
  const [xs, ys] = [right, up].map((axis) =>
    corners.map((corner) => clamp(dot(corner, axis) / dot(axis, axis) / dot(corner, forward), -1, 1)),
  );
  return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
}
