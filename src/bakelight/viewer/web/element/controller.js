// One viewer's life: loads a scene onto the stage, coarse first, and reports what happens. It has no interface.

import { Rig } from "../camera/controls.js";
import { asViewerError } from "../errors.js";
import { loadScene, resolveSource } from "../loading/loader.js";
import { Stage } from "../rendering/render_loop.js";

export const WHOLE = { low: [0, 0, 0], high: [1, 1, 1] };

/**
 * @typedef {"idle" | "loading" | "preview" | "ready" | "error"} State
 * @typedef {{src: string | Blob, preview?: string | null}} Job
 */

export class Player {
  /** @type {State} */
  state = "idle";
  /** @type {Mode} */
  mode = "colour";
  /** @type {Box} */
  slice = WHOLE;
  /** @type {Crop | null} */
  crop = null;
  /** In place of the scene's own. @type {Vec3 | null} */
  background = null;
  /** @type {Stage | null} */
  stage = null;
  /** What is on the stage, without its arrays. @type {Omit<Scene, "data" | "textures"> | null} */
  scene = null;
  rig;
  #surface;
  #settings;
  #report;
  #loading = new AbortController();
  /** @type {Job | null} */
  #job = null;
  /** The state to enter once the stage has drawn its new scene. @type {State | null} */
  #arriving = null;
  /** Camera settings to apply when the next scene opens. @type {Partial<View> | null} */
  #wanted = null;
  /** @type {View | null} */
  #reportedView = null;
  /** Where the camera was when the scene failed. @type {View | null} */
  #interruptedView = null;

  /**
   * @param {HTMLElement} surface holds the canvas @param {() => import("./settings.js").Settings} settings
   * @param {(type: string, detail?: any) => void} report
   */
  constructor(surface, settings, report) {
    this.#surface = surface;
    this.#settings = settings;
    this.#report = report;
    this.rig = new Rig(settings, () => this.stage?.invalidate());
  }

  /** Failures are reported, not thrown. @param {Job} job */
  async load(job) {
    if (job === this.#job) this.#wanted ??= this.#interruptedView;
    this.#interruptedView = null;
    const signal = this.#begin(job);
    this.#unload("loading");
    try {
      if (job.preview) {
        // A preview is a courtesy: if it fails, the scene itself may still load, or say what is wrong.
        const preview = this.#fetch(job.preview, signal).catch(() => null);
        await this.#present(preview, "preview", signal);
      }
      const scene = this.#fetch(job.src, signal, (fraction) => this.#report("progress", { fraction }));
      await this.#present(scene, "ready", signal);
    } catch (error) {
      if (!signal.aborted) this.#fail(error);
    }
  }

  /** Puts a newer state of the scene in its place, under the same camera. The old one stays until then. @param {Blob} src */
  async replace(src) {
    if (!this.scene) return this.load({ src });
    const signal = this.#begin({ src });
    try {
      await this.#present(this.#fetch(src, signal), "ready", signal);
    } catch (error) {
      if (!signal.aborted) this.#fail(error);
    }
  }

  /** Loads the same scene again, where the camera was. */
  retry() {
    if (this.#job) this.load(this.#job);
  }

  /** @param {Partial<View>} view @param {boolean} animate */
  setCamera(view, animate) {
    if (!this.scene) this.#wanted = { ...this.#wanted, ...view };
    else if (animate) this.rig.glide({ ...this.rig.view, ...view });
    else this.rig.jump({ ...this.rig.view, ...view });
    this.stage?.invalidate();
  }

  dispose() {
    this.#loading.abort();
    this.stage?.dispose();
    this.stage = null;
    this.#unload("idle");
  }

  /** Gives up any earlier job. @param {Job} job */
  #begin(job) {
    this.#loading.abort();
    this.#loading = new AbortController();
    this.#job = job;
    return this.#loading.signal;
  }

  /** @param {string | Blob} src @param {AbortSignal} signal @param {(fraction: number) => void} [onProgress] */
  async #fetch(src, signal, onProgress) {
    // A context and a shader take a while to make, so they are made while the worker is busy.
    const onHeader = (/** @type {Scene} */ header) => this.stage?.painter.rehearse(header);
    const decoding = resolveSource(src).then((source) => loadScene(source, signal, { onProgress, onHeader }));
    const staging = new Promise((resolve) => setTimeout(resolve)).then(() => signal.aborted || this.#ensureStage());
    return (await Promise.all([decoding, staging]))[0];
  }

  /** @param {Promise<Scene | null>} coming @param {State} state @param {AbortSignal} signal */
  async #present(coming, state, signal) {
    const scene = await coming;
    signal.throwIfAborted();
    if (!scene) return;
    const { data, textures, ...description } = scene;
    this.rig.home = this.#settings().view ?? scene.view;
    if (!this.scene) {
      this.rig.jump({ ...this.rig.home, ...this.#wanted });
      this.rig.flying = scene.walkThrough && this.#settings().canFly;
    }
    this.#wanted = null;
    this.scene = description;
    this.#arriving = state;
    this.stage?.show(scene);
  }

  #ensureStage() {
    if (this.stage && !this.stage.lost) return;
    this.stage?.dispose();
    this.stage = null; // in case the next line throws
    this.stage = new Stage({
      advance: (seconds) => this.rig.advance(seconds),
      view: () => this.rig.view,
      options: () => this.#options(),
      onFrame: (frame) => this.#onFrame(frame),
      onError: (error) => this.#fail(error),
      onRestored: () => (this.dispose(), this.retry()),
    });
    this.#surface.append(this.stage.canvas);
  }

  /** @returns {RenderOptions} */
  #options() {
    const opaque = this.scene && !this.#settings().transparent ? [...(this.background ?? this.scene.background), 1] : null;
    return { mode: this.mode, slice: this.slice, crop: this.crop, background: opaque ?? [0, 0, 0, 0] };
  }

  /** @param {import("../rendering/render_loop.js").Frame} frame */
  #onFrame(frame) {
    const arrived = this.#arriving;
    const moved = this.#reportedView && this.#reportedView !== this.rig.view;
    this.#arriving = null;
    this.#reportedView = this.rig.view;
    if (arrived) this.#enter(arrived);
    if (arrived === "ready") this.#report("load");
    if (moved) this.#report("camerachange", structuredClone(this.rig.view));
    this.#report("frame", frame);
  }

  /** @param {unknown} error */
  #fail(error) {
    const { code, message } = asViewerError(error);
    this.#loading.abort();
    if (this.scene) this.#interruptedView = this.rig.view;
    this.#unload("error");
    this.#report("error", { code, message });
  }

  /** @param {State} state */
  #unload(state) {
    this.stage?.clear();
    this.scene = this.#arriving = this.#reportedView = null;
    this.#enter(state);
  }

  /** @param {State} state */
  #enter(state) {
    if (state === this.state) return;
    this.state = state;
    this.#report("statechange", { state });
  }
}
