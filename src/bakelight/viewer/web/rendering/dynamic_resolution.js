// How many pixels a frame may have, learnt from how long frames take.

import { clamp } from "../vector.js";

// Between these the resolution is left alone. The gap absorbs the delay with which browsers report a finished frame.
const FAST_MS = 18;
const SLOW_MS = 30;
const MIN_PIXELS = 200 * 200;
// At rest the picture is sharpened in strips this many frames long, so that a touch never waits for all of it.
const STRIP_FRAMES = 5;

export class DynamicResolution {
  #pixelBudget = 500 * 500;

  /** The size to draw at while moving. @param {number} width @param {number} height */
  interactiveSize(width, height) {
    const scale = Math.min(1, Math.sqrt(this.#pixelBudget / (width * height)));
    return [width, height].map((side) => Math.ceil(side * scale));
  }

  /** @param {number} width */
  stripRows(width) {
    return Math.ceil((STRIP_FRAMES * this.#pixelBudget) / width);
  }

  /** @param {number} pixels @param {number} milliseconds */
  record(pixels, milliseconds) {
    const affordable = pixels * clamp((FAST_MS + SLOW_MS) / 2 / milliseconds, 0.4, 2);
    if (milliseconds > SLOW_MS) this.#pixelBudget = Math.max(affordable, MIN_PIXELS);
    else if (milliseconds < FAST_MS) this.#pixelBudget = Math.max(affordable, this.#pixelBudget);
  }
}
