// The uniforms of crop.glsl.

import { scale, subtract, toBasis } from "../vector.js";
import { arrayUniforms } from "./shader_source.js";

/**
 * Transforms a crop box into a shader's space, given that space's `rotation` and its `unit` of length in world units.
 * @param {Crop | null} crop @param {Vec3} eye in the world @param {Vec3[]} rotation @param {number} unit
 * @returns {Record<string, number[]>}
 */
export function cropUniforms(crop, eye, rotation, unit) {
  if (!crop) return {};
  const [cropLow, cropHigh] = [crop.low, crop.high].map((corner) =>
    scale(subtract(corner, toBasis(crop.axes, eye)), 1 / unit),
  );
  return {
    cropLow,
    cropHigh,
    ...arrayUniforms(
      "cropAxes",
      crop.axes.map((axis) => toBasis(rotation, axis)),
    ),
  };
}
