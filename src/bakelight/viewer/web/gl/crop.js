// The uniforms of crop.glsl.

import { scale, subtract, toBasis } from "../vector.js";
import { arrayUniforms } from "./shader_source.js";

/**
 * For a shader whose directions are turned by `rotation`, and whose unit of length is `unit` in the world.
 * @param {Crop | null} crop @param {Vec3} eye in the world @param {Vec3[]} rotation @param {number} unit
 * @returns {Record<string, number[]>}
 */
export function cropUniforms(crop, eye, rotation, unit) {
  if (!crop) return {};
  const [cropLow, cropHigh] = [crop.low, crop.high].map((corner) => scale(subtract(corner, toBasis(crop.axes, eye)), 1 / unit));
  return { cropLow, cropHigh, ...arrayUniforms("cropAxes", crop.axes.map((axis) => toBasis(rotation, axis))) };
}
