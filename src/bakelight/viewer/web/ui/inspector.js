// The inspect panel: what to draw, the slicing box, the frame rate and facts about the scene.

import { addSliders, moveFace, showBox } from "./sliders.js";

const RATE_WINDOW_MS = 1000;

/** @typedef {import("../rendering/render_loop.js").Frame} Frame */

export class Inspector {
  #panel;
  #player;
  /** When the latest frames were finished. @type {number[]} */
  #times = [];
  /** @type {Frame | null} */
  #frame = null;
  #rate = "–";

  /**
   * @param {HTMLElement} panel @param {import("../element/element.js").BakeLight} element
   * @param {import("../element/controller.js").Player} player
   */
  constructor(panel, element, player) {
    this.#panel = panel;
    this.#player = player;
    addSliders(panel, "Slice");
    panel.addEventListener("input", (event) => {
      const input = /** @type {HTMLInputElement} */ (event.target);
      if (input.name === "mode") element.inspect({ mode: /** @type {Mode} */ (input.value) });
      else element.inspect({ slice: moveFace(player.slice, input) });
      this.refresh();
    });
  }

  /** @param {Frame} frame */
  record(frame) {
    const now = performance.now();
    this.#frame = frame;
    this.#times = [...this.#times.filter((time) => now - time < RATE_WINDOW_MS), now];
    const intervals = this.#times.length - 1;
    if (intervals >= 3) this.#rate = `${Math.round((1000 * intervals) / (now - this.#times[0]))} fps`;
    this.refresh();
  }

  refresh() {
    const { mode, slice, scene, stage } = this.#player;
    if (this.#panel.hidden || !scene || !stage?.renderer || !this.#frame) return;
    for (const input of this.#panel.querySelectorAll("input")) {
      if (input.name !== "mode") continue;
      input.checked = input.value === mode;
      input.parentElement?.toggleAttribute("hidden", !stage.renderer.modes.includes(input.value));
    }
    showBox(this.#panel, slice);
    const { width, height, milliseconds } = this.#frame;
    const stats = {
      "In motion": this.#rate,
      "Last frame": `${width} × ${height}, ${Math.round(milliseconds)} ms`,
      ...stage.renderer.stats,
      File: megabytes(scene.fileBytes),
      "GPU memory": megabytes(stage.renderer.bytes),
    };
    const cell = (/** @type {string} */ tag, /** @type {string} */ textContent) =>
      Object.assign(document.createElement(tag), { textContent });
    const rows = Object.entries(stats).flatMap(([name, value]) => [cell("dt", name), cell("dd", value)]);
    this.#panel.querySelector("dl")?.replaceChildren(...rows);
  }
}

/** @param {number} bytes */
function megabytes(bytes) {
  return `${(bytes / 1e6).toFixed(bytes < 1e6 ? 2 : 1)} MB`;
}
