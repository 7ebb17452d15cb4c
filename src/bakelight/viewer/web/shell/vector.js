// Three-vectors as plain arrays.

/** @type {(a: Vec3, b: Vec3) => Vec3} */
export const add = (a, b) => a.map((value, axis) => value + b[axis]);

/** @type {(a: Vec3, b: Vec3) => Vec3} */
export const subtract = (a, b) => a.map((value, axis) => value - b[axis]);

/** @type {(a: Vec3, b: Vec3) => Vec3} */
export const multiply = (a, b) => a.map((value, axis) => value * b[axis]);

/** @type {(a: Vec3, factor: number) => Vec3} */
export const scale = (a, factor) => a.map((value) => value * factor);

/** @type {(a: Vec3, b: Vec3) => number} */
export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];

/** @type {(a: Vec3, b: Vec3) => Vec3} */
export const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];

/** @type {(a: Vec3) => number} */
export const length = (a) => Math.hypot(...a);

/** @type {(a: Vec3) => Vec3} */
export const normalise = (a) => scale(a, 1 / length(a));

/** @type {(value: number, low: number, high: number) => number} */
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Rodrigues' rotation about a unit axis. @param {Vec3} a @param {Vec3} axis @param {number} angle */
export function rotate(a, axis, angle) {
  const along = scale(axis, dot(axis, a));
  return add(along, add(scale(subtract(a, along), Math.cos(angle)), scale(cross(axis, a), Math.sin(angle))));
}
