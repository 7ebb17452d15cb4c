// Estimates a surface normal by robustly fitting a plane to points picked around a screen position.
//
// A plane is stored as n, with n·p = 1 and p relative to the eye. So n·p − 1 is a point's relative depth error.

import { add, cross, dot, fromBasis, isVector, length, normalise, scale, subtract } from "../vector.js";

const PICK_RADIUS = 0.6; // in units of half the image's shorter side
const RAY_COUNT = 128;
const SEED_POINTS = 32; // the innermost points choose the plane, and the others only refine it
const GOLDEN_ANGLE = 2.39996;
const TOLERANCE = 0.006;
const IRLS_ITERATIONS = 12;

/**
 * Returns the unit normal that faces the camera, or null if there is no surface.
 * @param {import("../rendering/render_loop.js").RenderLoop} renderLoop
 * @param {Vec3} eye
 * @param {number[]} screenPos in [-1, 1]²
 */
export function pickNormal(renderLoop, eye, [x, y]) {
  if (!renderLoop.frameRenderer.pickPoint(x, y)) return null;
  const { width, height } = renderLoop.canvas;
  const points = Array.from({ length: RAY_COUNT }, (_, index) => {
    const [radius, angle] = [(PICK_RADIUS * Math.min(width, height) * index) / RAY_COUNT, GOLDEN_ANGLE * index];
    const point = renderLoop.frameRenderer.pickPoint(
      x + (radius * Math.cos(angle)) / width,
      y + (radius * Math.sin(angle)) / height,
    );
    return point ? [subtract(point, eye)] : [];
  }).flat();
  let plane = consensusPlane(points.slice(0, SEED_POINTS));
  for (let iteration = 0; plane && iteration < IRLS_ITERATIONS; iteration++) plane = refitPlane(plane, points);
  const normal = plane && normalise(scale(plane, -1));
  return isVector(normal) ? normal : null;
}

/**
 * Returns the Geman-McClure weight of a point: 1 on the plane, and nearly 0 for an outlier.
 * @param {Vec3} plane @param {Vec3} point
 */
function inlierWeight(plane, point) {
  return 1 / (1 + ((dot(plane, point) - 1) / TOLERANCE) ** 2) ** 2;
}

/**
 * Tries the plane through every three points, and returns the one with the most inlier weight.
 * @param {Vec3[]} points
 */
function consensusPlane(points) {
  let [best, maxScore] = [/** @type {Vec3 | null} */ (null), 0];
  for (const [i, a] of points.entries()) {
    for (const [j, b] of points.slice(0, i).entries()) {
      for (const c of points.slice(0, j)) {
        const plane = solve3x3([a, b, c], [1, 1, 1]);
        const score = points.reduce((sum, point) => sum + inlierWeight(plane, point), 0);
        if (score > maxScore) [best, maxScore] = [plane, score];
      }
    }
  }
  return best;
}

/**
 * Runs one step of reweighted least squares on disparity, so that the noise is only on the right-hand side.
 * @param {Vec3} plane @param {Vec3[]} points
 */
function refitPlane(plane, points) {
  const weightedSum = (/** @type {(point: Vec3) => number} */ factor) =>
    points.map((point) => scale(normalise(point), inlierWeight(plane, point) * factor(point))).reduce(add);
  return solve3x3(
    [0, 1, 2].map((axis) => weightedSum((point) => point[axis] / length(point))),
    weightedSum((point) => 1 / length(point)),
  );
}

/** Solves a 3 × 3 linear system by Cramer's rule. @param {Vec3[]} rows @param {Vec3} values */
function solve3x3([a, b, c], values) {
  return scale(fromBasis([cross(b, c), cross(c, a), cross(a, b)], values), 1 / dot(a, cross(b, c)));
}
