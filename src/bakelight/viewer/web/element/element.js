// The <bake-light> custom element: its public attributes, methods and events. docs/viewer.md documents them.

import { isView } from "../camera/view.js";
import { ViewerUi } from "../ui/ui.js";
import { WORLD_AXES, isRotation, isVector } from "../vector.js";
import { ViewerController } from "./controller.js";
import { ATTRIBUTES, readSettings } from "./settings.js";

const MODES = ["colour", "diffuse", "view-dependent", "features", "depth", "cells"];
/** For each attribute, the state in which changing it restarts loading. @type {Record<string, string>} */
const RELOAD_IN_STATE = { loading: "idle", preview: "loading" };
const LAZY_MARGIN = "300px";

export class BakeLight extends HTMLElement {
  static observedAttributes = ATTRIBUTES;

  #settings = readSettings(this);
  #ui = new ViewerUi(this);
  #controller = new ViewerController(
    this.#ui.surface,
    () => this.#settings,
    (type, detail) => this.#emit(type, detail),
  );
  #connected = false;
  #lazyObserver = new IntersectionObserver((entries) => entries.at(-1)?.isIntersecting && this.load(), {
    rootMargin: LAZY_MARGIN,
  });
  #visibilityObserver = new IntersectionObserver((entries) => {
    this.#controller.controls.visible = Boolean(entries.at(-1)?.isIntersecting);
    if (this.#settings.autoRotateSpeed) this.#controller.renderLoop?.invalidate();
  });

  constructor() {
    super();
    this.#ui.attach(this.#controller);
  }

  connectedCallback() {
    this.#connected = true;
    this.setAttribute("state", this.state);
    this.#visibilityObserver.observe(this);
    this.#ui.configure(this.#settings);
    this.#ui.connect(this.#controller);
    this.#start();
  }

  disconnectedCallback() {
    this.#connected = false;
    this.#visibilityObserver.disconnect();
    this.#ui.disconnect();
    this.dispose();
  }

  /** @param {string} name @param {string | null} before @param {string | null} after */
  attributeChangedCallback(name, before, after) {
    if (before === after) return;
    this.#settings = readSettings(this);
    if (!this.#connected) return;
    this.#ui.configure(this.#settings);
    const { scene, controls, renderLoop } = this.#controller;
    if (name === "src" || RELOAD_IN_STATE[name] === this.state) this.#start();
    else if (name === "view" && scene) this.setCamera((controls.home = this.#settings.view ?? scene.view));
    else if (scene) renderLoop?.invalidate();
  }

  get state() {
    return this.#controller.state;
  }

  /** The displayed scene's method and sizes, or null. */
  get info() {
    const { scene, renderLoop } = this.#controller;
    if (!scene || !renderLoop?.renderer) return null;
    return { method: scene.method, fileBytes: scene.fileBytes, gpuBytes: renderLoop.renderer.bytes };
  }

  /**
   * Loads a URL or a file. The default is the `src` attribute, even with lazy loading.
   * @param {string | Blob} [source]
   */
  load(source) {
    this.#lazyObserver.disconnect();
    const src = source ?? this.getAttribute("src");
    if (src) this.#controller.load({ src, preview: source ? null : this.getAttribute("preview") });
    else this.dispose();
  }

  /** Stops loading and frees the GPU. `load()` brings the scene back. */
  dispose() {
    this.#lazyObserver.disconnect();
    this.#controller.dispose();
  }

  getCamera() {
    return this.#controller.scene ? structuredClone(this.#controller.controls.view) : null;
  }

  /** @param {Partial<View>} camera */
  setCamera(camera, { animate = false } = {}) {
    // Before a scene loads, the omitted fields are unknown. Validate with defaults that cannot conflict.
    const defaults = this.getCamera() ?? {
      ...this.#controller.controls.view,
      position: [1e30, 0, 0],
      target: [-1e30, 0, 0],
    };
    if (!isView({ ...defaults, ...camera })) {
      throw new TypeError(
        "A camera has a position, a different target and an up, each [x, y, z], and a fov in degrees.",
      );
    }
    this.#controller.setCamera(structuredClone(camera), animate);
  }

  resetCamera({ animate = true } = {}) {
    if (this.#controller.scene) this.setCamera(this.#controller.controls.home, { animate });
  }

  /** Sets the render mode and the slicing box. @param {{mode?: Mode, slice?: Box}} options */
  inspect({ mode = this.#controller.mode, slice = this.#controller.slice }) {
    if (!MODES.includes(mode)) throw new TypeError(`The mode must be one of: ${MODES.join(", ")}.`);
    const ordered = (/** @type {number} */ low, /** @type {number} */ axis) =>
      0 <= low && low <= slice.high[axis] && slice.high[axis] <= 1;
    if (!isVector(slice.low) || !isVector(slice.high) || !slice.low.every(ordered)) {
      throw new TypeError("A slice is {low: [x, y, z], high: [x, y, z]}, with 0 ≤ low ≤ high ≤ 1.");
    }
    Object.assign(this.#controller, { mode, slice: structuredClone(slice) });
    this.#controller.renderLoop?.invalidate();
  }

  /** Hides everything outside a world-space box. Null removes the crop. @param {Box & {axes?: Vec3[]} | null} box */
  crop(box) {
    const crop = box && structuredClone({ low: box.low, high: box.high, axes: box.axes ?? WORLD_AXES });
    const ordered = (/** @type {Box} */ { low, high }) =>
      [low, high].every(isVector) && low.every((end, axis) => end <= high[axis]);
    if (crop && !(ordered(crop) && isRotation(crop.axes))) {
      throw new TypeError(
        "A box is {low: [x, y, z], high: [x, y, z]} with low ≤ high, and may have three unit axes at right angles.",
      );
    }
    this.#controller.crop = crop;
    this.#controller.renderLoop?.invalidate();
  }

  /** Renders the current view to a PNG at full quality. @param {{width?: number, height?: number}} size */
  async snapshot({ width, height } = {}) {
    const { renderLoop } = this.#controller;
    if (!renderLoop?.renderer) throw new Error("There is no scene to take a snapshot of. Wait for the “load” event.");
    const aspect = renderLoop.canvas.width / renderLoop.canvas.height;
    width ??= height ? Math.round(height * aspect) : renderLoop.canvas.width;
    return renderLoop.frameRenderer.snapshot(width, height ?? Math.round(width / aspect));
  }

  #start() {
    if (!this.#settings.lazy) return this.load();
    this.dispose();
    this.#lazyObserver.observe(this);
  }

  /** @param {string} type @param {any} detail */
  #emit(type, detail) {
    if (type === "statechange") this.setAttribute("state", detail.state);
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }
}
