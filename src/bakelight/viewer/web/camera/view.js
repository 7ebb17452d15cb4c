// A view (position, target, up, fov): its checks, its rays and its text form.

import { clamp, cross, isPositive, isVector, length, normalise, scale, subtract } from "../vector.js";

export const DEGREE = Math.PI / 180;

/** @param {any} view */
export function isView(view) {
  const vectors = [view?.position, view?.target, view?.up].every(isVector);
  return vectors && [targetDistance(view), length(view.up), view.fov].every(isPositive) && view.fov < 180;
}

/** @param {View} view */
export function targetDistance(view) {
  return length(subtract(view.target, view.position));
}

/** The camera's unit axes in the world. @param {View} view */
export function cameraAxes(view) {
  const forward = normalise(subtract(view.target, view.position));
  // Looking straight along `up` leaves the roll open, so a world axis settles it.
  const sides = [normalise(view.up), [0, 1, 0], [0, 0, 1]].map((up) => cross(forward, up));
  const right = normalise(sides.filter((side) => length(side) > 1e-6)[0]);
  return { right, up: cross(right, forward), forward };
}

/** @param {View} view @param {number} width @param {number} height @returns {CameraRays} */
export function cameraRays(view, width, height) {
  const { right, up, forward } = cameraAxes(view);
  const tanPerPixel = Math.tan((view.fov * DEGREE) / 2) / Math.min(width, height);
  const size = [width, height];
  return { origin: view.position, right: scale(right, tanPerPixel * width), up: scale(up, tanPerPixel * height), forward, size };
}

/** To a 100,000th of `unit`. @param {number[]} values @param {number} unit */
export function roundToUnit(values, unit) {
  return values.map((value) => Number(value.toFixed(clamp(Math.ceil(5 - Math.log10(unit)), 0, 100))));
}

/**
 * Ten numbers between commas, to a 100,000th of the distance however far the scene is from its origin.
 * @param {View} view
 */
export function formatView(view) {
  const points = roundToUnit([...view.position, ...view.target], targetDistance(view));
  return [...points, ...roundToUnit([...normalise(view.up), view.fov], 1)].join(",");
}

/** @param {string | null} text @returns {View | null} null unless `text` is a valid view */
export function parseView(text) {
  const numbers = (text ?? "").split(",").map(Number);
  const view = { position: numbers.slice(0, 3), target: numbers.slice(3, 6), up: numbers.slice(6, 9), fov: numbers[9] };
  return numbers.length === 10 && isView(view) ? view : null;
}
