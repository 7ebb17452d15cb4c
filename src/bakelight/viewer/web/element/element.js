// <bake-light>: the attributes, methods and events that pages use. docs/viewer.md is its manual.

import { isView } from "../camera/view.js";
import { Interface } from "../ui/ui.js";
import { WORLD_AXES, isRotation, isVector } from "../vector.js";
import { Player } from "./controller.js";
import { ATTRIBUTES, readSettings } from "./settings.js";

const MODES = ["colour", "diffuse", "view-dependent", "features", "depth", "cells"];
/** The state in which a change to an attribute starts the load again. @type {Record<string, string>} */
const RESTARTS_WHILE = { loading: "idle", preview: "loading" };
const LAZY_MARGIN = "300px";

export class BakeLight extends HTMLElement {
  static observedAttributes = ATTRIBUTES;

  #settings = readSettings(this);
  #interface = new Interface(this);
  #player = new Player(this.#interface.surface, () => this.#settings, (type, detail) => this.#report(type, detail));
  #connected = false;
  #approach = new IntersectionObserver((seen) => seen.at(-1)?.isIntersecting && this.load(), { rootMargin: LAZY_MARGIN });
  #visibility = new IntersectionObserver((seen) => {
    this.#player.rig.visible = Boolean(seen.at(-1)?.isIntersecting);
    if (this.#settings.spin) this.#player.stage?.invalidate();
  });

  constructor() {
    super();
    this.#interface.control(this.#player);
  }

  connectedCallback() {
    this.#connected = true;
    this.setAttribute("state", this.state);
    this.#visibility.observe(this);
    this.#interface.configure(this.#settings);
    this.#interface.connect(this.#player);
    this.#start();
  }

  disconnectedCallback() {
    this.#connected = false;
    this.#visibility.disconnect();
    this.#interface.disconnect();
    this.dispose();
  }

  /** @param {string} name @param {string | null} before @param {string | null} after */
  attributeChangedCallback(name, before, after) {
    if (before === after) return;
    this.#settings = readSettings(this);
    if (!this.#connected) return;
    this.#interface.configure(this.#settings);
    const { scene, rig, stage } = this.#player;
    if (name === "src" || RESTARTS_WHILE[name] === this.state) this.#start();
    else if (name === "view" && scene) this.setCamera((rig.home = this.#settings.view ?? scene.view));
    else if (scene) stage?.invalidate();
  }

  get state() {
    return this.#player.state;
  }

  /** Facts about the scene on show, or null. */
  get info() {
    const { scene, stage } = this.#player;
    if (!scene || !stage?.renderer) return null;
    return { method: scene.method, fileBytes: scene.fileBytes, gpuBytes: stage.renderer.bytes };
  }

  /** Shows a URL or a file; by default the `src` attribute, now even if lazy. @param {string | Blob} [source] */
  load(source) {
    this.#approach.disconnect();
    const src = source ?? this.getAttribute("src");
    if (src) this.#player.load({ src, preview: source ? null : this.getAttribute("preview") });
    else this.dispose();
  }

  /** Stops loading and frees the GPU. `load()` brings the scene back. */
  dispose() {
    this.#approach.disconnect();
    this.#player.dispose();
  }

  getCamera() {
    return this.#player.scene ? structuredClone(this.#player.rig.view) : null;
  }

  /** @param {Partial<View>} camera */
  setCamera(camera, { animate = false } = {}) {
    // Before a scene opens, the parts that are left out are unknown: check against ones that cannot clash.
    const rest = this.getCamera() ?? { ...this.#player.rig.view, position: [1e30, 0, 0], target: [-1e30, 0, 0] };
    if (!isView({ ...rest, ...camera })) {
      throw new TypeError("A camera has a position, a different target and an up, each [x, y, z], and a fov in degrees.");
    }
    this.#player.setCamera(structuredClone(camera), animate);
  }

  resetCamera({ animate = true } = {}) {
    if (this.#player.scene) this.setCamera(this.#player.rig.home, { animate });
  }

  /** Chooses what to draw, and which part of the scene's box. @param {{mode?: Mode, slice?: Box}} options */
  inspect({ mode = this.#player.mode, slice = this.#player.slice }) {
    if (!MODES.includes(mode)) throw new TypeError(`The mode must be one of: ${MODES.join(", ")}.`);
    const ordered = (/** @type {number} */ low, /** @type {number} */ axis) =>
      0 <= low && low <= slice.high[axis] && slice.high[axis] <= 1;
    if (!isVector(slice.low) || !isVector(slice.high) || !slice.low.every(ordered)) {
      throw new TypeError("A slice is {low: [x, y, z], high: [x, y, z]}, with 0 ≤ low ≤ high ≤ 1.");
    }
    Object.assign(this.#player, { mode, slice: structuredClone(slice) });
    this.#player.stage?.invalidate();
  }

  /** Hides what lies outside a box of the world; null shows all again. @param {Box & {axes?: Vec3[]} | null} box */
  crop(box) {
    const crop = box && structuredClone({ low: box.low, high: box.high, axes: box.axes ?? WORLD_AXES });
    const ordered = (/** @type {Box} */ { low, high }) => [low, high].every(isVector) && low.every((end, axis) => end <= high[axis]);
    if (crop && !(ordered(crop) && isRotation(crop.axes))) {
      throw new TypeError("A box is {low: [x, y, z], high: [x, y, z]} with low ≤ high, and may have three unit axes at right angles.");
    }
    this.#player.crop = crop;
    this.#player.stage?.invalidate();
  }

  /** The present view as a PNG, at full quality. @param {{width?: number, height?: number}} size */
  async snapshot({ width, height } = {}) {
    const { stage } = this.#player;
    if (!stage?.renderer) throw new Error("There is no scene to take a snapshot of. Wait for the “load” event.");
    const aspect = stage.canvas.width / stage.canvas.height;
    width ??= height ? Math.round(height * aspect) : stage.canvas.width;
    return stage.painter.snapshot(width, height ?? Math.round(width / aspect));
  }

  #start() {
    if (!this.#settings.lazy) return this.load();
    this.dispose();
    this.#approach.observe(this);
  }

  /** @param {string} type @param {any} detail */
  #report(type, detail) {
    if (type === "statechange") this.setAttribute("state", detail.state);
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }
}
