// Camera moves, as functions from a view to a view. Angles are in radians.

import { add, clamp, cross, dot, normalise, rotate, scale, subtract } from "../vector.js";
import { DEGREE, cameraAxes, targetDistance } from "./view.js";

export const MAX_PITCH = 89 * DEGREE;

/** @type {(view: View) => Vec3} */
const offsetOf = (view) => subtract(view.position, view.target);

/** How far the camera is above the target's horizon. @param {View} view */
export function pitchOf(view) {
  return Math.asin(clamp(dot(normalise(offsetOf(view)), normalise(view.up)), -1, 1));
}

/** How far the camera has gone round from `home`, anticlockwise seen from above. @param {View} view @param {View} home */
export function yawOf(view, home) {
  const [from, to] = [cameraAxes(home).right, cameraAxes(view).right];
  return Math.atan2(dot(cross(from, to), normalise(view.up)), dot(from, to));
}

/** Swings the camera round its target. @param {View} view @param {number} yaw @param {number} pitch */
export function orbit(view, yaw, pitch) {
  const offset = rotate(rotate(offsetOf(view), cameraAxes(view).right, -pitch), normalise(view.up), yaw);
  return { ...view, position: add(view.target, offset) };
}

/** Turns the camera as `orbit` does, but on the spot. @param {View} view @param {number} yaw @param {number} pitch */
export function turn(view, yaw, pitch) {
  return { ...view, target: subtract(view.position, offsetOf(orbit(view, yaw, pitch))) };
}

/** Multiplies the distance to the target. @param {View} view @param {number} factor */
export function dolly(view, factor) {
  return { ...view, position: add(view.target, scale(offsetOf(view), factor)) };
}

/** Moves camera and target along the camera's axes, in units of their distance. @param {View} view @param {Vec3} by */
export function shift(view, [x, y, z]) {
  const { right, up, forward } = cameraAxes(view);
  const step = scale(add(scale(right, x), add(scale(up, y), scale(forward, z))), targetDistance(view));
  return { ...view, position: add(view.position, step), target: add(view.target, step) };
}

/**
 * Part of the way between two views, going round the target rather than through it.
 * @param {View} from @param {View} to @param {number} fraction @returns {View}
 */
export function between(from, to, fraction) {
  const start = { ...from, up: to.up };
  const rotated = orbit(start, fraction * yawOf(to, start), fraction * (pitchOf(to) - pitchOf(start)));
  const offset = offsetOf(dolly(rotated, (targetDistance(to) / targetDistance(from)) ** fraction));
  const target = add(from.target, scale(subtract(to.target, from.target), fraction));
  return { position: add(target, offset), target, up: to.up, fov: from.fov + fraction * (to.fov - from.fov) };
}
