// Maps mouse, pen and touch input to camera motions.

import { clamp } from "../vector.js";
import { DEGREE } from "./view.js";

const ORBIT_RADIANS = 4; // for a drag across the shorter side
const WHEEL_UNIT_PIXELS = [1, 30, 400]; // by WheelEvent.deltaMode

/**
 * @typedef {object} PointerActions
 * @property {() => boolean} ownsWheel false if the wheel should scroll the page
 * @property {() => void} onWheelIgnored
 * @property {(x: number, y: number) => void} focusAt in [-1, 1]², y upwards
 */

/**
 * Attaches the drag, pinch, wheel and double-click handlers.
 * @param {HTMLElement} surface @param {import("./controls.js").CameraControls} controls @param {PointerActions} actions
 */
export function attachPointers(surface, controls, actions) {
  /** @type {Map<number, {x: number, y: number}>} */
  const pointers = new Map();

  /** Returns the pointers' centre, and their mean distance from it. */
  const centroid = () => {
    const points = [...pointers.values()];
    const mean = (/** @type {number[]} */ values) => values.reduce((a, b) => a + b) / values.length;
    const [x, y] = [mean(points.map((point) => point.x)), mean(points.map((point) => point.y))];
    return { x, y, spread: mean(points.map((point) => Math.hypot(point.x - x, point.y - y))) };
  };

  surface.addEventListener("pointerdown", (event) => {
    surface.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, { x: event.clientX, y: event.clientY });
  });
  for (const type of /** @type {const} */ (["pointerup", "pointercancel"])) {
    surface.addEventListener(type, (event) => pointers.delete(event.pointerId));
  }

  surface.addEventListener("pointermove", (event) => {
    if (!pointers.has(event.pointerId)) return;
    const before = centroid();
    pointers.set(event.pointerId, { x: event.clientX, y: event.clientY });
    const after = centroid();
    const side = Math.min(surface.clientWidth, surface.clientHeight);
    const [dx, dy] = [(after.x - before.x) / side, (after.y - before.y) / side];
    // Panning and looking around keep the scene under the pointer.
    const viewHeight = 2 * Math.tan((controls.view.fov * DEGREE) / 2);
    if (pointers.size > 1 || event.buttons > 1 || event.shiftKey) {
      const zoom = before.spread && after.spread ? Math.log(before.spread / after.spread) : 0;
      controls.addInput({ right: -dx * viewHeight, up: dy * viewHeight, zoom });
    } else {
      controls.addInput({ yaw: -dx, pitch: dy }, controls.flying ? -viewHeight : ORBIT_RADIANS);
    }
  });

  // Where one finger may scroll the page, two must not: the browser would cancel the pinch.
  surface.addEventListener(
    "touchmove",
    (event) => {
      if (event.targetTouches.length > 1 && event.cancelable) event.preventDefault();
    },
    { passive: false },
  );

  surface.addEventListener(
    "wheel",
    (event) => {
      if (!actions.ownsWheel() && !event.ctrlKey && !event.metaKey) return actions.onWheelIgnored();
      event.preventDefault();
      // A pinch on a trackpad arrives as small steps of the wheel with Ctrl held.
      const zoomPerPixel = event.ctrlKey ? 0.01 : 0.0015;
      controls.addInput({ zoom: clamp(event.deltaY * WHEEL_UNIT_PIXELS[event.deltaMode] * zoomPerPixel, -0.25, 0.25) });
    },
    { passive: false },
  );

  surface.addEventListener("dblclick", (event) => actions.focusAt(...screenPosition(event, surface)));
  surface.addEventListener("contextmenu", (event) => event.preventDefault());
}

/**
 * Returns an event's position in [-1, 1]², y upwards.
 * @param {MouseEvent} event @param {HTMLElement} surface @returns {[number, number]}
 */
export function screenPosition(event, surface) {
  const { left, top, width, height } = surface.getBoundingClientRect();
  return [(2 * (event.clientX - left)) / width - 1, 1 - (2 * (event.clientY - top)) / height];
}
