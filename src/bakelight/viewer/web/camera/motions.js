// Camera motions, as pure functions from a view to a view. Angles are in radians.

import { add, clamp, cross, dot, normalise, rotate, scale, subtract } from "../vector.js";
import { DEGREE, cameraAxes, targetDistance } from "./view.js";

export const MAX_PITCH = 89 * DEGREE;

/** @type {(view: View) => Vec3} */
const targetOffset = (view) => subtract(view.position, view.target);

/** Returns the camera's elevation above the target's horizon. @param {View} view */
export function pitchAngle(view) {
  return Math.asin(clamp(dot(normalise(targetOffset(view)), normalise(view.up)), -1, 1));
}

/** Returns the camera's azimuth from `home`, anticlockwise seen from above. @param {View} view @param {View} home */
export function yawAngle(view, home) {
  const [from, to] = [cameraAxes(home).right, cameraAxes(view).right];
  return Math.atan2(dot(cross(from, to), normalise(view.up)), dot(from, to));
}

/** Rotates the camera around its target. @param {View} view @param {number} yaw @param {number} pitch */
export function orbit(view, yaw, pitch) {
  const offset = rotate(rotate(targetOffset(view), cameraAxes(view).right, -pitch), normalise(view.up), yaw);
  return { ...view, position: add(view.target, offset) };
}

/**
 * Rotates the camera as `orbit` does, but around its own position.
 * @param {View} view @param {number} yaw @param {number} pitch
 */
export function lookAround(view, yaw, pitch) {
  return { ...view, target: subtract(view.position, targetOffset(orbit(view, yaw, pitch))) };
}

/** Multiplies the distance to the target. @param {View} view @param {number} factor */
export function dolly(view, factor) {
  return { ...view, position: add(view.target, scale(targetOffset(view), factor)) };
}

/**
 * Moves camera and target along the camera's axes, in units of their distance.
 * @param {View} view
 * @param {Vec3} delta
 */
export function translate(view, [x, y, z]) {
  const { right, up, forward } = cameraAxes(view);
  const step = scale(add(scale(right, x), add(scale(up, y), scale(forward, z))), targetDistance(view));
  return { ...view, position: add(view.position, step), target: add(view.target, step) };
}

/**
 * Interpolates two views, orbiting around the target rather than passing through it.
 * @param {View} from @param {View} to @param {number} fraction @returns {View}
 */
export function interpolateViews(from, to, fraction) {
  const start = { ...from, up: to.up };
  const rotated = orbit(start, fraction * yawAngle(to, start), fraction * (pitchAngle(to) - pitchAngle(start)));
  const offset = targetOffset(dolly(rotated, (targetDistance(to) / targetDistance(from)) ** fraction));
  const target = add(from.target, scale(subtract(to.target, from.target), fraction));
  return { position: add(target, offset), target, up: to.up, fov: from.fov + fraction * (to.fov - from.fov) };
}
