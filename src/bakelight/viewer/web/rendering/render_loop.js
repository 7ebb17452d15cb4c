// The canvas and its frame loop: a draft while things move, the full picture at rest, and then nothing.

import { ViewerError } from "../errors.js";
import { RenderTarget } from "../gl/render_target.js";
import { Pacing } from "./dynamic_resolution.js";
import { Painter } from "./frame_renderer.js";

const REST_MS = 120; // a pause in a drag that is shorter than this is not worth sharpening
const MAX_PIXEL_RATIO = 2;
const MAX_STEP_SECONDS = 0.25;

/**
 * @typedef {{sharp: boolean, width: number, height: number, milliseconds: number}} Frame
 *
 * @typedef {object} Director what the stage asks of its owner
 * @property {(seconds: number) => boolean} advance moves the camera on, and says whether it moved
 * @property {() => View} view
 * @property {() => RenderOptions} options
 * @property {(frame: Frame) => void} onFrame a whole picture is on the canvas
 * @property {(error: unknown) => void} onError
 * @property {() => void} onRestored a lost context could be had again
 */

export class Stage {
  canvas = document.createElement("canvas");
  painter;
  #gl;
  #director;
  #draft;
  #maxPixels = Infinity;
  #pacing = new Pacing();
  #resizes = new ResizeObserver(() => this.#wake());
  #listening = new AbortController();
  #running = false;
  #changed = false;
  #changedAt = -Infinity;
  #sharpRows = 0;
  #sharpeningMs = 0;

  /** @param {Director} director */
  constructor(director) {
    const contextAttributes = { antialias: false, depth: false, preserveDrawingBuffer: true };
    const gl = /** @type {WebGL2RenderingContext | null} */ (this.canvas.getContext("webgl2", contextAttributes));
    if (!gl) throw new ViewerError("webgl", "It needs WebGL 2. Turn on hardware acceleration, or try another browser.");
    this.#gl = gl;
    this.#director = director;
    this.#draft = new RenderTarget(gl);
    this.painter = new Painter(gl, director, this.#pacing);
    this.#resizes.observe(this.canvas);
    const { signal } = this.#listening;
    const onLost = (/** @type {Event} */ event) => {
      event.preventDefault(); // asks the browser to restore it
      director.onError(new ViewerError("context-lost", "The browser took back the scene's graphics memory."));
    };
    this.canvas.addEventListener("webglcontextlost", onLost, { signal });
    this.canvas.addEventListener("webglcontextrestored", director.onRestored, { signal });
  }

  get renderer() {
    return this.painter.renderer;
  }

  get lost() {
    return this.#gl.isContextLost();
  }

  /** Draws the scene over whatever is on the canvas, with no draft in between. @param {Scene} scene */
  show(scene) {
    this.painter.take(scene);
    this.#sharpRows = this.#sharpeningMs = 0;
    this.#wake();
  }

  clear() {
    this.painter.take(null);
  }

  /** The view or the look has changed, or is about to. */
  invalidate() {
    this.#changed = true;
    this.#wake();
  }

  dispose() {
    this.clear();
    this.#resizes.disconnect();
    this.#listening.abort();
    // Browsers allow a page only some 16 contexts, and would otherwise count this one until it is collected.
    this.#gl.getExtension("WEBGL_lose_context")?.loseContext();
    this.canvas.remove();
  }

  async #wake() {
    if (this.#running) return;
    this.#running = true;
    try {
      let before = performance.now();
      for (let busy = true; busy; ) {
        await new Promise(requestAnimationFrame);
        if (!this.renderer || !this.canvas.clientWidth || !this.canvas.clientHeight) break;
        const now = performance.now();
        const moved = this.#director.advance(Math.min((now - before) / 1000, MAX_STEP_SECONDS));
        before = now;
        const wiped = this.#fitCanvas();
        if (moved || wiped || this.#changed) await this.#drawDraft();
        else if (this.#sharpRows < this.canvas.height && now - this.#changedAt > REST_MS) await this.#sharpen();
        const resized = this.#size().join() !== [this.canvas.width, this.canvas.height].join();
        busy = moved || resized || this.#changed || this.#sharpRows < this.canvas.height;
      }
    } catch (error) {
      this.#director.onError(error);
    }
    this.#running = false;
  }

  #size() {
    const sides = [this.canvas.clientWidth, this.canvas.clientHeight];
    const limits = [this.painter.maxSide / Math.max(...sides), Math.sqrt(this.#maxPixels / (sides[0] * sides[1]))];
    const ratio = Math.min(devicePixelRatio, MAX_PIXEL_RATIO, ...limits);
    return sides.map((side) => Math.max(1, Math.round(side * ratio)));
  }

  /** Gives the canvas its size on the page, and says whether that wiped a picture. */
  #fitCanvas() {
    const [width, height] = this.#size();
    if (width === this.canvas.width && height === this.canvas.height) return false;
    const wiped = this.canvas.hasAttribute("width");
    Object.assign(this.canvas, { width, height });
    this.#sharpRows = this.#sharpeningMs = 0;
    // A browser may give fewer pixels than were asked for, and the picture would then be cut off.
    const given = this.#gl.drawingBufferWidth * this.#gl.drawingBufferHeight;
    if (given > 1 && given < width * height) {
      this.#maxPixels = 0.9 * given;
      this.#fitCanvas();
    }
    return wiped;
  }

  async #drawDraft() {
    const [width, height] = this.#pacing.draftSize(this.canvas.width, this.canvas.height);
    const sharp = width === this.canvas.width && height === this.canvas.height;
    this.#changed = false;
    this.#changedAt = performance.now();
    this.#sharpRows = sharp ? height : 0;
    this.#sharpeningMs = 0;
    const milliseconds = await this.#timed(() => {
      if (sharp) this.#gl.bindFramebuffer(this.#gl.FRAMEBUFFER, null);
      else this.#draft.bind(width, height);
      this.painter.draw(width, height);
      if (!sharp) this.#draft.blitToCanvas();
    });
    if (milliseconds === null) return;
    this.#pacing.record(width * height, milliseconds);
    this.#director.onFrame({ sharp, width, height, milliseconds });
  }

  async #sharpen() {
    const { width, height } = this.canvas;
    const top = this.#sharpRows;
    const rows = Math.min(this.#pacing.stripRows(width), height - top);
    this.#sharpRows += rows;
    const milliseconds = await this.#timed(() => {
      this.#gl.bindFramebuffer(this.#gl.FRAMEBUFFER, null);
      this.painter.drawStrip(width, height, top, rows);
    });
    if (milliseconds === null) return;
    this.#sharpeningMs += milliseconds;
    if (this.#sharpRows < height) return;
    this.#director.onFrame({ sharp: true, width, height, milliseconds: this.#sharpeningMs });
  }

  /**
   * Waits for the GPU without blocking the page. With one frame in flight, input never queues behind old frames.
   * @param {() => void} commands @returns {Promise<number | null>} milliseconds, or null if the scene went meanwhile
   */
  async #timed(commands) {
    const { renderer } = this;
    const gl = this.#gl;
    const start = performance.now();
    commands();
    const fence = gl.fenceSync(gl.SYNC_GPU_COMMANDS_COMPLETE, 0);
    gl.flush();
    while (fence && gl.getSyncParameter(fence, gl.SYNC_STATUS) === gl.UNSIGNALED) {
      await new Promise((resolve) => setTimeout(resolve, 2));
    }
    gl.deleteSync(fence);
    return renderer === this.renderer && !this.lost ? performance.now() - start : null;
  }
}
