// Which way a surface faces, from the distances seen round a place in the picture.
//
// A plane is the n for which n·p = 1, with p measured from the eye. So n·p − 1 is a point's relative error in depth.

import { add, cross, dot, fromBasis, isVector, length, normalise, scale, subtract } from "../vector.js";

const REACH = 0.6; // of the furthest ray, in halves of the picture's shorter side
const RAYS = 128;
const NEAREST = 32; // points that choose the surface. The others only steady it
const GOLDEN_ANGLE = 2.39996;
const TOLERANCE = 0.006;
const REFITS = 12;

/**
 * The unit normal on the camera's side, or null if nothing is there.
 * @param {import("../rendering/render_loop.js").Stage} stage @param {Vec3} eye @param {number[]} place in [-1, 1]²
 */
export function normalAt(stage, eye, [x, y]) {
  if (!stage.painter.pointAt(x, y)) return null;
  const { width, height } = stage.canvas;
  const points = Array.from({ length: RAYS }, (_, index) => {
    const [reach, angle] = [(REACH * Math.min(width, height) * index) / RAYS, GOLDEN_ANGLE * index];
    const point = stage.painter.pointAt(x + (reach * Math.cos(angle)) / width, y + (reach * Math.sin(angle)) / height);
    return point ? [subtract(point, eye)] : [];
  }).flat();
  let plane = likeliestPlane(points.slice(0, NEAREST));
  for (let refit = 0; plane && refit < REFITS; refit++) plane = refitted(plane, points);
  const normal = plane && normalise(scale(plane, -1));
  return isVector(normal) ? normal : null;
}

/** From 1 on the plane to nearly 0 for what stands on it or floats above it. @param {Vec3} plane @param {Vec3} point */
function agreement(plane, point) {
  return 1 / (1 + ((dot(plane, point) - 1) / TOLERANCE) ** 2) ** 2;
}

/** Of the planes through any three of the points, the one that most agree with. @param {Vec3[]} points */
function likeliestPlane(points) {
  let [best, most] = [/** @type {Vec3 | null} */ (null), 0];
  for (const [i, a] of points.entries()) {
    for (const [j, b] of points.slice(0, i).entries()) {
      for (const c of points.slice(0, j)) {
        const plane = solved([a, b, c], [1, 1, 1]);
        const votes = points.reduce((sum, point) => sum + agreement(plane, point), 0);
        if (votes > most) [best, most] = [plane, votes];
      }
    }
  }
  return best;
}

/** Weighted least squares in disparity, which keeps the noise on one side. @param {Vec3} plane @param {Vec3[]} points */
function refitted(plane, points) {
  const summed = (/** @type {(point: Vec3) => number} */ factor) =>
    points.map((point) => scale(normalise(point), agreement(plane, point) * factor(point))).reduce(add);
  return solved([0, 1, 2].map((axis) => summed((point) => point[axis] / length(point))), summed((point) => 1 / length(point)));
}

/** By Cramer's rule. @param {Vec3[]} rows @param {Vec3} values */
function solved([a, b, c], values) {
  return scale(fromBasis([cross(b, c), cross(c, a), cross(a, b)], values), 1 / dot(a, cross(b, c)));
}
