// The camera in motion: eases the visitor's input into the view, inside the page's limits.

import { clamp } from "../vector.js";
import { MAX_PITCH, between, dolly, orbit, pitchOf, shift, turn, yawOf } from "./motions.js";
import { DEGREE, targetDistance } from "./view.js";

const EASE_SECONDS = 0.06;
const GLIDE_SECONDS = 0.5;
const SPIN_PAUSE_MS = 3000; // auto-rotation resumes this long after the last input
const NEGLIGIBLE = 2e-4;

/**
 * @typedef {object} Motion
 * @property {number} [yaw] radians
 * @property {number} [pitch] radians
 * @property {number} [zoom] logarithm of the factor on the distance
 * @property {number} [right] in units of the distance, as are the next two
 * @property {number} [up]
 * @property {number} [forward]
 */

export class Rig {
  /** @type {View} */
  home = { position: [0, 0, 1], target: [0, 0, 0], up: [0, 1, 0], fov: 40 };
  view = this.home;
  flying = false;
  /** Auto-rotation only runs on screen. */
  visible = false;
  /** Motions a second, by the key that is held for them. @type {Map<string, Motion>} */
  held = new Map();
  #settings;
  #wake;
  /** Input that is still to be applied. @type {Record<string, number>} */
  #pending = {};
  /** @type {{from: View, to: View, progress: number} | null} */
  #glide = null;
  #spinDirection = 1;
  #spinPause = 0;

  /** @param {() => import("../element/settings.js").Settings} settings @param {() => void} wake asks for a frame */
  constructor(settings, wake) {
    this.#settings = settings;
    this.#wake = wake;
  }

  /** @param {Motion} motion @param {number} times */
  push(motion, times = 1) {
    for (const [name, amount] of Object.entries(motion)) this.#pending[name] = (this.#pending[name] ?? 0) + amount * times;
    this.#glide = null;
    this.#pauseSpin();
    this.#wake();
  }

  /** Goes straight to a view, whatever the limits. @param {View} view */
  jump(view) {
    this.view = view;
    this.#pending = {};
    this.#glide = null;
  }

  /** @param {View} to */
  glide(to) {
    this.#pending = {};
    this.#glide = { from: this.view, to, progress: this.#settings().reducedMotion ? 1 : 0 };
    this.#pauseSpin();
    this.#wake();
  }

  /** @param {number} seconds @returns {boolean} whether the camera is in motion */
  advance(seconds) {
    for (const motion of this.held.values()) this.push(motion, seconds);
    if (this.#glide) this.#advanceGlide(this.#glide, seconds);
    else if (Object.values(this.#pending).some(Boolean)) this.#ease(seconds);
    else if (this.#settings().spin && this.visible && !this.#spinPause) this.#spin(seconds);
    else return false;
    return true;
  }

  /** @param {{from: View, to: View, progress: number}} glide @param {number} seconds */
  #advanceGlide(glide, seconds) {
    glide.progress += seconds / GLIDE_SECONDS;
    if (glide.progress >= 1) this.jump(glide.to);
    else this.view = between(glide.from, glide.to, 1 - (1 - glide.progress) ** 3);
  }

  /** @param {number} seconds */
  #ease(seconds) {
    const kept = Math.exp(-seconds / EASE_SECONDS);
    // The last step takes all that is left, so that none of it joins the next gesture.
    const share = Object.values(this.#pending).every((amount) => Math.abs(amount) * kept < NEGLIGIBLE) ? 1 : 1 - kept;
    const [yaw, pitch, zoom, ...step] = ["yaw", "pitch", "zoom", "right", "up", "forward"].map((name) => {
      const amount = this.#pending[name] ?? 0;
      this.#pending[name] = amount * (1 - share);
      return amount * share;
    });
    const { limits, canPan, canFly } = this.#settings();
    const pitchRange = limits.pitch.map((limit) => clamp(limit * DEGREE, -MAX_PITCH, MAX_PITCH));
    const allowedPitch = allowed(pitch, pitchOf(this.view), pitchRange);
    if (this.flying && canFly) {
      this.view = shift(turn(this.view, yaw, allowedPitch), [step[0], step[1], step[2] - zoom]);
      return;
    }
    const distance = Math.log(targetDistance(this.view) / targetDistance(this.home));
    const factor = Math.exp(allowed(zoom, distance, limits.distance.map(Math.log)));
    this.view = dolly(orbit(this.view, this.#allowedYaw(yaw), allowedPitch), factor);
    if (canPan) this.view = shift(this.view, [step[0], step[1], canFly ? step[2] : 0]);
  }

  /** Turns at a steady rate, and back again at a yaw limit. @param {number} seconds */
  #spin(seconds) {
    const wanted = this.#spinDirection * this.#settings().spin * DEGREE * seconds;
    const yaw = this.#allowedYaw(wanted);
    if (yaw !== wanted) this.#spinDirection *= -1;
    this.view = orbit(this.view, yaw, 0);
  }

  /** @param {number} yaw */
  #allowedYaw(yaw) {
    return allowed(yaw, yawOf(this.view, this.home), this.#settings().limits.yaw.map((limit) => limit * DEGREE));
  }

  #pauseSpin() {
    clearTimeout(this.#spinPause);
    this.#spinPause = setTimeout(() => {
      this.#spinPause = 0;
      if (this.#settings().spin) this.#wake();
    }, SPIN_PAUSE_MS);
  }
}

/**
 * As much of `change` as keeps `value` in range. A value that starts outside may only come back.
 * @param {number} change @param {number} value @param {number[]} range
 */
function allowed(change, value, [low, high]) {
  return clamp(change, Math.min(low - value, 0), Math.max(high - value, 0));
}
