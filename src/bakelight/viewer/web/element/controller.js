// The viewer's state machine. It loads the preview and then the scene, owns the camera controls and the render loop,
// and emits the element's events. It has no user interface.

import { CameraControls } from "../camera/controls.js";
import { asViewerError } from "../errors.js";
import { loadScene, resolveSource } from "../loading/loader.js";
import { RenderLoop } from "../rendering/render_loop.js";

export const UNIT_BOX = { low: [0, 0, 0], high: [1, 1, 1] };

/**
 * @typedef {"idle" | "loading" | "preview" | "ready" | "error"} State
 * @typedef {{src: string | Blob, preview?: string | null}} LoadRequest
 */

export class ViewerController {
  /** @type {State} */
  state = "idle";
  /** @type {Mode} */
  mode = "colour";
  /** @type {Box} */
  slice = UNIT_BOX;
  /** @type {Crop | null} */
  crop = null;
  /** Overrides the scene's background colour. @type {Vec3 | null} */
  background = null;
  /** @type {RenderLoop | null} */
  renderLoop = null;
  /** The displayed scene's metadata. @type {Omit<Scene, "data" | "textures"> | null} */
  scene = null;
  controls;
  #surface;
  #settings;
  #emit;
  #loading = new AbortController();
  /** @type {LoadRequest | null} */
  #request = null;
  /** The state to enter once the new scene's first frame is drawn. @type {State | null} */
  #pendingState = null;
  /** Camera settings to apply when the next scene opens. @type {Partial<View> | null} */
  #pendingView = null;
  /** @type {View | null} */
  #reportedView = null;
  /** Where the camera was when the scene failed. @type {View | null} */
  #viewBeforeError = null;

  /**
   * @param {HTMLElement} surface holds the canvas @param {() => import("./settings.js").Settings} settings
   * @param {(type: string, detail?: any) => void} emit
   */
  constructor(surface, settings, emit) {
    this.#surface = surface;
    this.#settings = settings;
    this.#emit = emit;
    this.controls = new CameraControls(settings, () => this.renderLoop?.invalidate());
  }

  /** Loads a scene. A failure is emitted as an "error" event, not thrown. @param {LoadRequest} request */
  async load(request) {
    if (request === this.#request) this.#pendingView ??= this.#viewBeforeError;
    this.#viewBeforeError = null;
    const signal = this.#beginRequest(request);
    this.#unload("loading");
    try {
      if (request.preview) {
        // Ignore a failed preview: the scene itself may still load, or will report its own error.
        const preview = this.#fetch(request.preview, signal).catch(() => null);
        await this.#present(preview, "preview", signal);
      }
      const scene = this.#fetch(request.src, signal, (fraction) => this.#emit("progress", { fraction }));
      await this.#present(scene, "ready", signal);
    } catch (error) {
      if (!signal.aborted) this.#fail(error);
    }
  }

  /** Swaps in a newer version of the scene and keeps the camera. The old one is shown meanwhile. @param {Blob} src */
  async replace(src) {
    if (!this.scene) return this.load({ src });
    const signal = this.#beginRequest({ src });
    try {
      await this.#present(this.#fetch(src, signal), "ready", signal);
    } catch (error) {
      if (!signal.aborted) this.#fail(error);
    }
  }

  /** Reloads the last scene and restores the camera. */
  retry() {
    if (this.#request) this.load(this.#request);
  }

  /** @param {Partial<View>} view @param {boolean} animate */
  setCamera(view, animate) {
    if (!this.scene) this.#pendingView = { ...this.#pendingView, ...view };
    else if (animate) this.controls.animateTo({ ...this.controls.view, ...view });
    else this.controls.jumpTo({ ...this.controls.view, ...view });
    this.renderLoop?.invalidate();
  }

  dispose() {
    this.#loading.abort();
    this.renderLoop?.dispose();
    this.renderLoop = null;
    this.#unload("idle");
  }

  /** Aborts any earlier request, and returns the new one's abort signal. @param {LoadRequest} request */
  #beginRequest(request) {
    this.#loading.abort();
    this.#loading = new AbortController();
    this.#request = request;
    return this.#loading.signal;
  }

  /** @param {string | Blob} src @param {AbortSignal} signal @param {(fraction: number) => void} [onProgress] */
  async #fetch(src, signal, onProgress) {
    // Creating the context and compiling shaders are slow, so they overlap with the worker's decoding.
    const onHeader = (/** @type {Scene} */ header) => this.renderLoop?.frameRenderer.warmUp(header);
    const decoding = resolveSource(src).then((source) => loadScene(source, signal, { onProgress, onHeader }));
    const creatingContext = new Promise((resolve) => setTimeout(resolve)).then(
      () => signal.aborted || this.#ensureRenderLoop(),
    );
    return (await Promise.all([decoding, creatingContext]))[0];
  }

  /** @param {Promise<Scene | null>} pendingScene @param {State} state @param {AbortSignal} signal */
  async #present(pendingScene, state, signal) {
    const scene = await pendingScene;
    signal.throwIfAborted();
    if (!scene) return;
    const { data, textures, ...description } = scene;
    this.controls.home = this.#settings().view ?? scene.view;
    if (!this.scene) {
      this.controls.jumpTo({ ...this.controls.home, ...this.#pendingView });
      this.controls.flying = scene.walkThrough && this.#settings().canFly;
    }
    this.#pendingView = null;
    this.scene = description;
    this.#pendingState = state;
    this.renderLoop?.setScene(scene);
  }

  #ensureRenderLoop() {
    if (this.renderLoop && !this.renderLoop.lost) return;
    this.renderLoop?.dispose();
    this.renderLoop = null; // in case the next line throws
    this.renderLoop = new RenderLoop({
      advance: (seconds) => this.controls.advance(seconds),
      view: () => this.controls.view,
      options: () => this.#renderOptions(),
      onFrame: (frame) => this.#onFrame(frame),
      onError: (error) => this.#fail(error),
      onRestored: () => (this.dispose(), this.retry()),
    });
    this.#surface.append(this.renderLoop.canvas);
  }

  /** @returns {RenderOptions} */
  #renderOptions() {
    const opaque =
      this.scene && !this.#settings().transparent ? [...(this.background ?? this.scene.background), 1] : null;
    const ownBackground = Boolean(opaque) && !this.background;
    return { mode: this.mode, slice: this.slice, crop: this.crop, background: opaque ?? [0, 0, 0, 0], ownBackground };
  }

  /** @param {import("../rendering/render_loop.js").FrameInfo} frame */
  #onFrame(frame) {
    const newState = this.#pendingState;
    const moved = this.#reportedView && this.#reportedView !== this.controls.view;
    this.#pendingState = null;
    this.#reportedView = this.controls.view;
    if (newState) this.#setState(newState);
    if (newState === "ready") this.#emit("load");
    if (moved) this.#emit("camerachange", structuredClone(this.controls.view));
    this.#emit("frame", frame);
  }

  /** @param {unknown} error */
  #fail(error) {
    const { code, message } = asViewerError(error);
    this.#loading.abort();
    if (this.scene) this.#viewBeforeError = this.controls.view;
    this.#unload("error");
    this.#emit("error", { code, message });
  }

  /** @param {State} state */
  #unload(state) {
    this.renderLoop?.clear();
    this.scene = this.#pendingState = this.#reportedView = null;
    this.#setState(state);
  }

  /** @param {State} state */
  #setState(state) {
    if (state === this.state) return;
    this.state = state;
    this.#emit("statechange", { state });
  }
}
