// The canvas and its frame loop: a draft while things move, the full picture at rest, and then nothing.

import { ViewerError } from "../errors.js";
import { Target } from "../gl/target.js";
import { RENDERERS } from "../renderers.js";
import { Pacing } from "./pacing.js";
import { add, normalise, scale } from "./vector.js";
import { raysOf } from "./view.js";

const REST_MS = 120; // a pause in a drag that is shorter than this is not worth sharpening
const MAX_PIXEL_RATIO = 2;
const MAX_STEP_SECONDS = 0.25;

/**
 * @typedef {{sharp: boolean, width: number, height: number, milliseconds: number}} Frame
 *
 * @typedef {object} Director what the stage asks of its owner
 * @property {(seconds: number) => boolean} advance moves the camera on, and says whether it moved
 * @property {() => View} view
 * @property {() => Look} look
 * @property {(frame: Frame) => void} onFrame a whole picture is on the canvas
 * @property {(error: unknown) => void} onError
 * @property {() => void} onRestored a lost context could be had again
 */

export class Stage {
  canvas = document.createElement("canvas");
  /** @type {Renderer | null} */
  renderer = null;
  #gl;
  #director;
  #draft;
  #still;
  #maxSide;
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
    const options = { antialias: false, depth: false, preserveDrawingBuffer: true };
    const gl = /** @type {WebGL2RenderingContext | null} */ (this.canvas.getContext("webgl2", options));
    if (!gl) throw new ViewerError("webgl", "It needs WebGL 2. Turn on hardware acceleration, or try another browser.");
    this.#gl = gl;
    gl.disable(gl.DITHER); // distances are read back as bytes
    this.#director = director;
    this.#draft = new Target(gl);
    this.#still = new Target(gl);
    this.#maxSide = Math.min(gl.getParameter(gl.MAX_RENDERBUFFER_SIZE), ...(gl.getParameter(gl.MAX_VIEWPORT_DIMS) ?? []));
    this.#resizes.observe(this.canvas);
    const { signal } = this.#listening;
    const onLost = (/** @type {Event} */ event) => {
      event.preventDefault(); // asks the browser to restore it
      director.onError(new ViewerError("context-lost", "The browser took back the scene's graphics memory."));
    };
    this.canvas.addEventListener("webglcontextlost", onLost, { signal });
    this.canvas.addEventListener("webglcontextrestored", director.onRestored, { signal });
  }

  get lost() {
    return this.#gl.isContextLost();
  }

  /** Draws the scene over whatever is on the canvas, with no draft in between. @param {Scene} scene */
  show(scene) {
    this.clear();
    this.renderer = new RENDERERS[scene.method](this.#gl, scene.data, scene.textures);
    this.#sharpRows = this.#sharpeningMs = 0;
    this.#wake();
  }

  /** Draws a pixel of a scene that has no textures yet, since drivers finish a shader only on use. @param {Scene} outline */
  rehearse({ method, data, view }) {
    let renderer;
    try {
      renderer = new RENDERERS[method](this.#gl, data, {});
      this.#still.bind(1, 1);
      this.#gl.viewport(0, 0, 1, 1);
      renderer.draw(raysOf(view, 1, 1), this.#director.look());
      this.#gl.flush();
    } catch {
      // The scene itself will fail in the same way, and that is reported.
    }
    renderer?.dispose();
  }

  clear() {
    this.renderer?.dispose();
    this.renderer = null;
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

  /** @param {number} width @param {number} height */
  snapshot(width, height) {
    if (![width, height].every((side) => Number.isInteger(side) && side >= 1 && side <= this.#maxSide)) {
      throw new RangeError(`A snapshot's width and height must be whole numbers from 1 to ${this.#maxSide}.`);
    }
    this.#still.bind(width, height);
    // Systems reset a graphics card that spends seconds on one command.
    for (let top = 0, rows = this.#pacing.stripRows(width); top < height; top += rows) {
      this.#drawStrip(width, height, top, rows);
      this.#gl.flush();
    }
    const blob = this.#still.toBlob();
    this.#still.bind(1, 1); // frees the memory
    return blob;
  }

  /** The surface seen at (x, y) in [-1, 1]², if any. @param {number} x @param {number} y */
  pointAt(x, y) {
    const rays = raysOf(this.#director.view(), this.canvas.width, this.canvas.height);
    const forward = normalise(add(rays.forward, add(scale(rays.right, x), scale(rays.up, y))));
    this.#still.bind(1, 1);
    this.#begin(1, 1, [0, 0, 0, 0]);
    const pencil = raysOf({ position: [0, 0, 0], target: forward, up: rays.up, fov: 1 }, 1, 1);
    this.renderer?.drawDistance({ ...pencil, origin: rays.origin }, this.#director.look());
    const [distance] = new Float32Array(this.#still.read().buffer);
    return distance > 0 ? add(rays.origin, scale(forward, distance)) : null;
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
    const limits = [this.#maxSide / Math.max(...sides), Math.sqrt(this.#maxPixels / (sides[0] * sides[1]))];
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
      this.#draw(width, height);
      if (!sharp) this.#draft.show();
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
      this.#drawStrip(width, height, top, rows);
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

  /** @param {number} width @param {number} height @param {number[]} colour */
  #begin(width, height, [red, green, blue, alpha]) {
    this.#gl.viewport(0, 0, width, height);
    this.#gl.clearColor(red, green, blue, alpha);
    this.#gl.clear(this.#gl.COLOR_BUFFER_BIT);
  }

  /** @param {number} width @param {number} height @param {number} top @param {number} rows */
  #drawStrip(width, height, top, rows) {
    const gl = this.#gl;
    gl.enable(gl.SCISSOR_TEST);
    gl.scissor(0, height - top - rows, width, rows);
    try {
      this.#draw(width, height);
    } finally {
      gl.disable(gl.SCISSOR_TEST);
    }
  }

  /** @param {number} width @param {number} height */
  #draw(width, height) {
    const look = this.#director.look();
    this.#begin(width, height, look.background);
    this.renderer?.draw(raysOf(this.#director.view(), width, height), look);
  }
}
