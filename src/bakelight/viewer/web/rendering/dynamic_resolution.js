// Dynamic resolution: adapts the pixel budget of a frame to measured frame times.

import { clamp } from "../vector.js";

// The budget is unchanged between these frame times. The gap absorbs the browser's delay in reporting a finished frame.
const FAST_MS = 18;
const SLOW_MS = 30;
const MIN_PIXELS = 200 * 200;
// A refinement strip costs this many interactive frames, which bounds the input latency.
const STRIP_FRAMES = 5;

export class DynamicResolution {
  #pixelBudget = 500 * 500;

  /** Returns the size to draw at while the camera moves. @param {number} width @param {number} height */
  interactiveSize(width, height) {
    const scale = Math.min(1, Math.sqrt(this.#pixelBudget / (width * height)));
    return [width, height].map((side) => Math.ceil(side * scale));
  }

  /** Returns the height of a refinement strip. @param {number} width */
  stripRows(width) {
    return Math.ceil((STRIP_FRAMES * this.#pixelBudget) / width);
  }

  /** Updates the budget from one frame's size and time. @param {number} pixels @param {number} milliseconds */
  record(pixels, milliseconds) {
    const affordable = pixels * clamp((FAST_MS + SLOW_MS) / 2 / milliseconds, 0.4, 2);
    if (milliseconds > SLOW_MS) this.#pixelBudget = Math.max(affordable, MIN_PIXELS);
    else if (milliseconds < FAST_MS) this.#pixelBudget = Math.max(affordable, this.#pixelBudget);
  }
}
