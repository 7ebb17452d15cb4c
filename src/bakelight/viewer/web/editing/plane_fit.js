// Which way a surface faces, from the distances seen round a place in the picture.
//
// A plane is the n for which n·p = 1, with p measured from the eye. So n·p − 1 is a point's relative error in depth.

import { add, cross, dot, fromBasis, isVector, length, normalise, scale, subtract } from "../vector.js";

const PICK_RADIUS = 0.6; // of the furthest ray, in halves of the picture's shorter side
const RAY_COUNT = 128;
const SEED_POINTS = 32; // points that choose the surface. The others only steady it
const GOLDEN_ANGLE = 2.39996;
const TOLERANCE = 0.006;
const IRLS_ITERATIONS = 12;

/**
 * The unit normal on the camera's side, or null if nothing is there.
 * @param {import("../rendering/render_loop.js").RenderLoop} renderLoop @param {Vec3} eye @param {number[]} screenPos in [-1, 1]²
 */
export function pickNormal(renderLoop, eye, [x, y]) {
  if (!renderLoop.frameRenderer.pickPoint(x, y)) return null;
  const { width, height } = renderLoop.canvas;
  const points = Array.from({ length: RAY_COUNT }, (_, index) => {
    const [radius, angle] = [(PICK_RADIUS * Math.min(width, height) * index) / RAY_COUNT, GOLDEN_ANGLE * index];
    const point = renderLoop.frameRenderer.pickPoint(x + (radius * Math.cos(angle)) / width, y + (radius * Math.sin(angle)) / height);
    return point ? [subtract(point, eye)] : [];
  }).flat();
  let plane = consensusPlane(points.slice(0, SEED_POINTS));
  for (let iteration = 0; plane && iteration < IRLS_ITERATIONS; iteration++) plane = refitPlane(plane, points);
  const normal = plane && normalise(scale(plane, -1));
  return isVector(normal) ? normal : null;
}

/** From 1 on the plane to nearly 0 for what stands on it or floats above it. @param {Vec3} plane @param {Vec3} point */
function inlierWeight(plane, point) {
  return 1 / (1 + ((dot(plane, point) - 1) / TOLERANCE) ** 2) ** 2;
}

/** Of the planes through any three of the points, the one that most agree with. @param {Vec3[]} points */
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

/** Weighted least squares in disparity, which keeps the noise on one side. @param {Vec3} plane @param {Vec3[]} points */
function refitPlane(plane, points) {
  const weightedSum = (/** @type {(point: Vec3) => number} */ factor) =>
    points.map((point) => scale(normalise(point), inlierWeight(plane, point) * factor(point))).reduce(add);
  return solve3x3([0, 1, 2].map((axis) => weightedSum((point) => point[axis] / length(point))), weightedSum((point) => 1 / length(point)));
}

/** By Cramer's rule. @param {Vec3[]} rows @param {Vec3} values */
function solve3x3([a, b, c], values) {
  return scale(fromBasis([cross(b, c), cross(c, a), cross(a, b)], values), 1 / dot(a, cross(b, c)));
}
