// Lines of the world, drawn over the picture as one SVG path that follows the camera.

import { cameraRays, targetDistance } from "../camera/view.js";
import { add, dot, scale, subtract, toBasis } from "../vector.js";

const NEAR = 1e-3; // of the distance to the target
const BEYOND = 1.1; // lines are cut a little outside the picture

/** @typedef {(view: View) => Vec3[][]} Drawing the pairs of points to join, for a camera */

export class Lines {
  #path;
  #element;
  /** @type {Drawing | null} */
  #drawing = null;

  /** @param {Element} path @param {import("../element/element.js").BakeLight} element */
  constructor(path, element) {
    this.#path = path;
    this.#element = element;
    element.addEventListener("frame", () => this.#drawing && this.show(this.#drawing));
  }

  /** @param {Drawing | null} drawing */
  show(drawing) {
    this.#drawing = drawing;
    const view = drawing && this.#element.getCamera();
    if (!drawing || !view) return this.#path.removeAttribute("d");
    const { right, up, forward } = cameraRays(view, this.#element.clientWidth || 1, this.#element.clientHeight || 1);
    const axes = [scale(right, 1 / dot(right, right)), scale(up, -1 / dot(up, up)), forward];
    const strokes = drawing(view).map((ends) => {
      const seen = clipped(ends.map((end) => toBasis(axes, subtract(end, view.position))), NEAR * targetDistance(view));
      return seen.map(([x, y, z], index) => `${"ML"[index]}${(x / z).toFixed(4)} ${(y / z).toFixed(4)}`).join("");
    });
    this.#path.setAttribute("d", strokes.join(""));
  }
}

/**
 * The part of a line that is in sight, if any. Points are at (x/z, y/z) on screen.
 * @param {Vec3[]} ends @param {number} near
 */
function clipped([from, to], near) {
  const room = (/** @type {Vec3} */ [x, y, z]) => [z - near, ...[x, -x, y, -y].map((side) => BEYOND * z - side)];
  const after = room(to);
  let [first, last] = [0, 1];
  room(from).forEach((before, wall) => {
    const crossing = before / (before - after[wall]);
    if (before < 0) first = after[wall] < 0 ? Infinity : Math.max(first, crossing);
    else if (after[wall] < 0) last = Math.min(last, crossing);
  });
  return first < last ? [first, last].map((part) => add(from, scale(subtract(to, from), part))) : [];
}
