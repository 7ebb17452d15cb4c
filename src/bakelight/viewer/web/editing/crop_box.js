// Converts the crop sliders' fractions to an oriented box in world space.

import { cross, dot, fromBasis, length, normalise, rotate, scale, toBasis } from "../vector.js";

const MAX_DISTANCE = 1000; // in half-sizes of an unbounded scene; MERF's rays stop there

/**
 * Returns the box's axes: the scene's own, optionally tilted so that the nearest lies along `up`, and then rotated
 * about it by `turn`.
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
 * Returns the crop box for the sliders' fractions. The range 0 to 1 covers the whole scene, whatever the axes.
 * @param {SceneBounds} bounds @param {Vec3[]} axes @param {Box} fractions
 */
export function cropFromSliders(bounds, axes, fractions) {
  const centre = toBasis(axes, bounds.centre);
  const halfSides = axes.map((axis) => dot(toBasis(bounds.axes, axis).map(Math.abs), bounds.halfSize));
  const [low, high] = [fractions.low, fractions.high].map((corner) =>
    corner.map(
      (fraction, axis) =>
        centre[axis] + halfSides[axis] * (bounds.unbounded ? uncontract(4 * fraction - 2) : 2 * fraction - 1),
    ),
  );
  return { axes, low, high };
}

/**
 * Inverts MERF's contraction, so that a slider's middle half spans the core and its ends reach the horizon.
 * @param {number} x
 */
function uncontract(x) {
  return Math.abs(x) <= 1 ? x : Math.sign(x) * Math.min(1 / (2 - Math.abs(x)), MAX_DISTANCE);
}

/** Returns the box's twelve edges in world space. @param {Crop} crop */
export function boxEdges({ axes, low, high }) {
  const corner = (/** @type {number} */ bits) =>
    fromBasis(
      axes,
      low.map((end, axis) => ((bits >> axis) & 1 ? high[axis] : end)),
    );
  return [0, 1, 2, 3, 4, 5, 6, 7].flatMap((bits) =>
    [1, 2, 4].filter((bit) => !(bits & bit)).map((bit) => [corner(bits), corner(bits | bit)]),
  );
}
