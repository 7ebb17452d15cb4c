// From the sliders' fractions to a box of the world.

import { cross, dot, fromBasis, length, normalise, rotate, scale, toBasis } from "../vector.js";

const MAX_DISTANCE = 1000; // radii of an endless scene; MERF's rays stop there

/**
 * The scene's own axes, with the nearest of them tilted onto `up` if that is given, and then turned about it.
 * @param {SceneBounds} bounds @param {Vec3} up @param {{tilt: boolean, turn: number}} options radians
 */
export function cropAxes({ axes }, up, { tilt, turn }) {
  const nearest = axes.reduce((best, axis) => (Math.abs(dot(axis, up)) > Math.abs(dot(best, up)) ? axis : best));
  const upright = scale(nearest, Math.sign(dot(nearest, up)));
  const tiltAxis = cross(upright, up);
  if (!tilt || length(tiltAxis) < 1e-9) return axes.map((axis) => rotate(axis, upright, turn));
  return axes.map((axis) => rotate(rotate(axis, normalise(tiltAxis), Math.asin(length(tiltAxis))), up, turn));
}

/**
 * From 0 to 1 holds the whole scene, however the axes lie.
 * @param {SceneBounds} bounds @param {Vec3[]} axes @param {Box} fractions
 */
export function cropFromSliders(bounds, axes, fractions) {
  const centre = toBasis(axes, bounds.centre);
  const halfSides = axes.map((axis) => dot(toBasis(bounds.axes, axis).map(Math.abs), bounds.halfSize));
  const [low, high] = [fractions.low, fractions.high].map((corner) =>
    corner.map((fraction, axis) => centre[axis] + halfSides[axis] * (bounds.unbounded ? uncontract(4 * fraction - 2) : 2 * fraction - 1)),
  );
  return { axes, low, high };
}

/** Undoes MERF's contraction, so that half of a slider spans the core and its ends the horizon. @param {number} x */
function uncontract(x) {
  return Math.abs(x) <= 1 ? x : Math.sign(x) * Math.min(1 / (2 - Math.abs(x)), MAX_DISTANCE);
}

/** The twelve edges, in the world. @param {Crop} crop */
export function boxEdges({ axes, low, high }) {
  const corner = (/** @type {number} */ bits) => fromBasis(axes, low.map((end, axis) => ((bits >> axis) & 1 ? high[axis] : end)));
  return [0, 1, 2, 3, 4, 5, 6, 7].flatMap((bits) =>
    [1, 2, 4].filter((bit) => !(bits & bit)).map((bit) => [corner(bits), corner(bits | bit)]),
  );
}
