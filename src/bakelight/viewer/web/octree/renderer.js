// The page's half of the octree method: holds the textures and draws them.

import common from "../gl/common.glsl?text";
import cropShader from "../gl/crop.glsl?text";
import { cropUniforms } from "../gl/crop.js";
import { GpuResources } from "../gl/resources.js";
import { arrayUniforms, unrolledMacro } from "../gl/shader_source.js";
import { WORLD_AXES, add, clamp, length, multiply, scale, subtract } from "../vector.js";
import packed from "./compressed_leaves.glsl?text";
import lookup from "./lookup.glsl?text";
import march from "./march.glsl?text";
import plain from "./plain_leaves.glsl?text";
import { inNdc, inWorld } from "./scene_transform.js";
import gaussians from "./spherical_gaussians.glsl?text";
import harmonics from "./spherical_harmonics.glsl?text";
import tiles from "./tiles.glsl?text";
import space from "./types.glsl?text";

// Radians. Interpolating a harmonic of degree l over such a tile is wrong by about (l · angle)² / 8 of its amplitude.
const TILE_ANGLE = 0.04;
const MAX_TILES = 128;

/**
 * What march.glsl outputs in each mode, and the weights of the basis's mean over all directions and of the rest.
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
  #placement;
  #uniforms;

  /**
   * @param {WebGL2RenderingContext} gl @param {import("./decoder.js").Octree} tree @param {Textures} textures
   * @param {string} [traversal] GLSL in place of lookup.glsl and march.glsl, for benchmarks to compare with
   */
  constructor(gl, tree, textures, traversal) {
    const { uniformBlock, defines } = tree.leaves;
    const { level, box, hasCoarseLeaves, nodeLog2Width } = tree.lookup;
    const inGrid = { scale: scale(tree.scale, 2 ** level), offset: scale(tree.offset, 2 ** level), box };
    this.#placement = tree.ndc ? inNdc(inGrid, tree.ndc) : inWorld(inGrid);
    this.#gl = gl;
    this.#resources = new GpuResources(gl, textures, uniformBlock);
    const shading = common + space + (tree.gaussians ? gaussians : harmonics) + { plain, packed }[tree.encoding];
    this.#shaders = {
      vertex: `#define CORNERS\n#define VARYING out\n${shading}${tiles}`,
      fragment: `#define VARYING in\n${shading}${traversal ?? cropShader + lookup + this.#placement.shader + march}`,
    };
    this.#defines = {
      GRID_LEVEL: level,
      COARSE_LEAVES: Number(hasCoarseLeaves),
      NODE_LOG2_WIDTH: nodeLog2Width,
      FUNCTIONS: tree.functions,
      "EACH_FUNCTION(F)": unrolledMacro(tree.functions),
      ...defines,
    };
    this.#box = box;
    this.#uniforms = { toGrid: inGrid.scale, ...(tree.gaussians && gaussianUniforms(tree.gaussians)) };
    this.bounds = this.#placement.bounds;
    this.bytes = this.#resources.bytes;
    this.stats = {
      Leaves: tree.count.toLocaleString("en"),
      "Finest grid": `${2 ** tree.depth}³`,
      Colour: `${tree.basis.toUpperCase()}, ${tree.encoding}`,
      ...(tree.ndc && { Space: "forward-facing (NDC)" }),
    };
  }

  /** @param {CameraRays} rays @param {RenderOptions} options */
  draw(rays, options) {
    this.#march(rays, options, MODES[options.mode] ?? MODES.colour);
  }

  /** @param {CameraRays} rays @param {RenderOptions} options */
  drawDistance(rays, options) {
    this.#march(rays, options, { output: "DISTANCE", bands: [1, 1] });
  }

  dispose() {
    this.#resources.dispose();
  }

  /** @param {CameraRays} rays @param {RenderOptions} options @param {{output: string, bands: number[]}} mode */
  #march(rays, { slice, crop, background }, { output, bands }) {
    const { low, high } = this.#box;
    const [clipLow, clipHigh] = [slice.low, slice.high].map((part) => add(low, multiply(part, subtract(high, low))));
    const rectangle = this.#placement.rectangle(rays, { low: clipLow, high: clipHigh });
    const [columns, rows] = [rays.right, rays.up].map((reach, axis) =>
      clamp(Math.ceil(((rectangle[axis + 2] - rectangle[axis]) * length(reach)) / TILE_ANGLE), 1, MAX_TILES),
    );
    this.#resources.bindProgram(this.#shaders, { ...this.#defines, OUTPUT: output, CROPPED: crop ? 1 : 0 }, {
      ...this.#uniforms,
      ...this.#placement.uniforms(rays.origin),
      ...cropUniforms(crop, rays.origin, WORLD_AXES, 1),
      rectangle,
      tiles: [columns, rows],
      right: rays.right,
      up: rays.up,
      forward: rays.forward,
      viewportSize: rays.size,
      gridLow: low,
      gridHigh: high.map((edge) => edge * (1 - 2 ** -23)), // just inside the last cell
      clipLow,
      clipHigh,
      bands,
      background,
    });
    this.#gl.drawArraysInstanced(this.#gl.TRIANGLE_STRIP, 0, 2 * (columns + 1), rows);
  }
}

/** What spherical_gaussians.glsl reads. @param {Float32Array} table rows of λ and μ */
function gaussianUniforms(table) {
  const lobes = Array.from({ length: table.length / 4 }, (_, b) => [...table.subarray(4 * b, 4 * b + 4)]);
  const means = lobes.map(([sharpness]) => [sharpness ? -Math.expm1(-2 * sharpness) / (2 * sharpness) : 1]);
  return { ...arrayUniforms("gaussians", lobes), ...arrayUniforms("lobeMeans", means) };
}
