// Orbit and fly camera controls, with damping, animated transitions, auto-rotation and the page's limits.

import { clamp } from "../vector.js";
import { MAX_PITCH, dolly, interpolateViews, lookAround, orbit, pitchAngle, translate, yawAngle } from "./motions.js";
import { DEGREE, targetDistance } from "./view.js";

const DAMPING_SECONDS = 0.06;
const TRANSITION_SECONDS = 0.5;
const AUTO_ROTATE_PAUSE_MS = 3000; // auto-rotation resumes this long after the last input
const MIN_PENDING_INPUT = 2e-4;

/**
 * @typedef {object} Motion
 * @property {number} [yaw] radians
 * @property {number} [pitch] radians
 * @property {number} [zoom] logarithm of the factor on the distance
 * @property {number} [right] in units of the distance, as are the next two
 * @property {number} [up]
 * @property {number} [forward]
 */

export class CameraControls {
  /** @type {View} */
  home = { position: [0, 0, 1], target: [0, 0, 0], up: [0, 1, 0], fov: 40 };
  view = this.home;
  flying = false;
  /** Auto-rotation only runs on screen. */
  visible = false;
  /** The motion per second of each key that is held down. @type {Map<string, Motion>} */
  heldKeys = new Map();
  #settings;
  #requestFrame;
  /** Input that is still to be applied. @type {Record<string, number>} */
  #pending = {};
  /** @type {{from: View, to: View, progress: number} | null} */
  #transition = null;
  #autoRotateSign = 1;
  #autoRotateTimer = 0;

  /** @param {() => import("../element/settings.js").Settings} settings @param {() => void} requestFrame */
  constructor(settings, requestFrame) {
    this.#settings = settings;
    this.#requestFrame = requestFrame;
  }

  /**
   * Queues a motion, which is applied with damping over the next frames.
   * @param {Motion} motion @param {number} gain
   */
  addInput(motion, gain = 1) {
    for (const [name, amount] of Object.entries(motion))
      this.#pending[name] = (this.#pending[name] ?? 0) + amount * gain;
    this.#transition = null;
    this.#pauseAutoRotate();
    this.#requestFrame();
  }

  /** Sets the view at once, ignoring the limits. @param {View} view */
  jumpTo(view) {
    this.view = view;
    this.#pending = {};
    this.#transition = null;
  }

  /** Starts an animated transition to a view. @param {View} to */
  animateTo(to) {
    this.#pending = {};
    this.#transition = { from: this.view, to, progress: this.#settings().reducedMotion ? 1 : 0 };
    this.#pauseAutoRotate();
    this.#requestFrame();
  }

  /** @param {number} seconds @returns {boolean} whether the camera is in motion */
  advance(seconds) {
    for (const motion of this.heldKeys.values()) this.addInput(motion, seconds);
    if (this.#transition) this.#advanceTransition(this.#transition, seconds);
    else if (Object.values(this.#pending).some(Boolean)) this.#applyInput(seconds);
    else if (this.#settings().autoRotateSpeed && this.visible && !this.#autoRotateTimer) this.#autoRotate(seconds);
    else return false;
    return true;
  }

  /** @param {{from: View, to: View, progress: number}} transition @param {number} seconds */
  #advanceTransition(transition, seconds) {
    transition.progress += seconds / TRANSITION_SECONDS;
    if (transition.progress >= 1) this.jumpTo(transition.to);
    else this.view = interpolateViews(transition.from, transition.to, 1 - (1 - transition.progress) ** 3);
  }

  /** Applies part of the pending input, with exponential damping. @param {number} seconds */
  #applyInput(seconds) {
    const decay = Math.exp(-seconds / DAMPING_SECONDS);
    // The last step applies all remaining input, so that none carries into the next gesture.
    const fraction = Object.values(this.#pending).every((amount) => Math.abs(amount) * decay < MIN_PENDING_INPUT)
      ? 1
      : 1 - decay;
    const [yaw, pitch, zoom, ...step] = ["yaw", "pitch", "zoom", "right", "up", "forward"].map((name) => {
      const amount = this.#pending[name] ?? 0;
      this.#pending[name] = amount * (1 - fraction);
      return amount * fraction;
    });
    const { limits, canPan, canFly } = this.#settings();
    const pitchRange = limits.pitch.map((limit) => clamp(limit * DEGREE, -MAX_PITCH, MAX_PITCH));
    const pitchDelta = clampDelta(pitch, pitchAngle(this.view), pitchRange);
    if (this.flying && canFly) {
      this.view = translate(lookAround(this.view, yaw, pitchDelta), [step[0], step[1], step[2] - zoom]);
      return;
    }
    const distance = Math.log(targetDistance(this.view) / targetDistance(this.home));
    const factor = Math.exp(clampDelta(zoom, distance, limits.distance.map(Math.log)));
    this.view = dolly(orbit(this.view, this.#clampYaw(yaw), pitchDelta), factor);
    if (canPan) this.view = translate(this.view, [step[0], step[1], canFly ? step[2] : 0]);
  }

  /** Orbits at a constant speed, and reverses at a yaw limit. @param {number} seconds */
  #autoRotate(seconds) {
    const requested = this.#autoRotateSign * this.#settings().autoRotateSpeed * DEGREE * seconds;
    const yaw = this.#clampYaw(requested);
    if (yaw !== requested) this.#autoRotateSign *= -1;
    this.view = orbit(this.view, yaw, 0);
  }

  /** @param {number} yaw */
  #clampYaw(yaw) {
    return clampDelta(
      yaw,
      yawAngle(this.view, this.home),
      this.#settings().limits.yaw.map((limit) => limit * DEGREE),
    );
  }

  #pauseAutoRotate() {
    clearTimeout(this.#autoRotateTimer);
    this.#autoRotateTimer = setTimeout(() => {
      this.#autoRotateTimer = 0;
      if (this.#settings().autoRotateSpeed) this.#requestFrame();
    }, AUTO_ROTATE_PAUSE_MS);
  }
}

/**
 * Limits `delta` so that `value` stays in range. A value outside the range may only move towards it.
 * @param {number} delta @param {number} value @param {number[]} range
 */
function clampDelta(delta, value, [low, high]) {
  return clamp(delta, Math.min(low - value, 0), Math.max(high - value, 0));
}
