// Which way a surface faces, from the distances seen round a place in the picture.

import { add, cross, dot, isVector, length, normalise, scale, subtract, unturned } from "../shell/vector.js";

const PATCH = 0.16; // its radius, in halves of the picture's shorter side
const RAYS = 48;
const GOLDEN_ANGLE = 2.39996;
const REFITS = 12;

/**
 * The unit normal on the camera's side, or null if too few rays meet anything.
 * @param {import("../shell/stage.js").Stage} stage @param {Vec3} eye @param {number[]} place in [-1, 1]²
 */
export function normalAt(stage, eye, [x, y]) {
  const { width, height } = stage.canvas;
  const offsets = Array.from({ length: RAYS }, (_, index) => {
    const [reach, angle] = [PATCH * Math.min(width, height) * Math.sqrt(index / RAYS), GOLDEN_ANGLE * index];
    const point = stage.pointAt(x + (reach * Math.cos(angle)) / width, y + (reach * Math.sin(angle)) / height);
    return point ? [subtract(point, eye)] : [];
  }).flat();
  if (offsets.length < RAYS / 4) return null;
  const normal = normalise(scale(planeThrough(offsets), -1));
  return isVector(normal) ? normal : null;
}

/**
 * The n for which n·p = 1 at most of the points. Dividing by |p| leaves the noise on one side of the equation, as
 * an error in disparity. Cauchy's weights let go of what stands on the floor or floats above it.
 * @param {Vec3[]} points from the eye, those nearest to the place first
 */
function planeThrough(points) {
  const rays = points.map(normalise);
  const disparities = points.map((point) => 1 / length(point));
  let plane = leastSquares(rays, disparities, points.map((_, index) => 1 / (4 + index)));
  for (let refit = 0; refit < REFITS; refit++) {
    const errors = rays.map((ray, index) => Math.abs(dot(plane, ray) - disparities[index]));
    const usual = [...errors].sort((a, b) => a - b)[errors.length >> 1] + 1e-6 * disparities[0];
    plane = leastSquares(rays, disparities, errors.map((error) => 1 / (1 + (error / usual) ** 2)));
  }
  return plane;
}

/** The normal equations, by Cramer's rule. @param {Vec3[]} rows @param {number[]} values @param {number[]} weights */
function leastSquares(rows, values, weights) {
  const summed = (/** @type {number[]} */ factors) => rows.map((row, index) => scale(row, weights[index] * factors[index])).reduce(add);
  const [a, b, c] = [0, 1, 2].map((axis) => summed(rows.map((row) => row[axis])));
  return scale(unturned([cross(b, c), cross(c, a), cross(a, b)], summed(values)), 1 / dot(a, cross(b, c)));
}
