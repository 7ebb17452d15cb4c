// The crop-and-orient panel. It shows each edit at once, and the command that would make the edited scene.

import { placeOf } from "../camera/pointer.js";
import { DEGREE, cameraAxes } from "../camera/view.js";
import { WHOLE } from "../element/controller.js";
import { addSliders, moveFace, showBox } from "../ui/sliders.js";
import { clamp, normalise } from "../vector.js";
import { commandFor } from "./command.js";
import { boxAxes, cropOf, edgesOf } from "./crop_box.js";
import { normalAt } from "./plane_fit.js";

const CLICK_PIXELS = 5; // a pointer that moves further is turning the scene

/**
 * @typedef {object} Surroundings
 * @property {HTMLElement} surface
 * @property {import("../ui/line_overlay.js").Lines} outline
 * @property {() => string} file the scene's path, for the command
 * @property {(text: string) => void} toast
 * @property {() => void} onChange
 */

export class Editor {
  #panel;
  #player;
  #around;
  #code;
  /** @type {import("./command.js").Edits} */
  #edits = {};
  #fractions = WHOLE;
  #turn = 0;
  #picking = false;
  /** The opening view before any edit. @type {View | null} */
  #givenHome = null;

  /** @param {HTMLElement} panel @param {import("../element/controller.js").Player} player @param {Surroundings} around */
  constructor(panel, player, around) {
    this.#panel = panel;
    this.#player = player;
    this.#around = around;
    this.#code = /** @type {HTMLElement} */ (panel.querySelector("code"));
    addSliders(panel, "Crop");
    panel.addEventListener("input", (event) => this.#onInput(/** @type {HTMLInputElement} */ (event.target)));
    /** @type {Record<string, (value: string) => void>} */
    const actions = {
      floor: () => this.#pick(!this.#picking),
      level: () => this.#change({ up: cameraAxes(player.rig.view).up }),
      axis: (value) => this.#change({ up: value.split(",").map(Number) }),
      keep: () => this.#change({ view: player.rig.view }),
      copy: () => this.#copy(),
      undo: () => this.undo(),
    };
    for (const button of panel.querySelectorAll("button")) button.addEventListener("click", () => actions[button.name](button.value));
    let pressed = [0, 0];
    around.surface.addEventListener("pointerdown", (event) => (pressed = [event.x, event.y]));
    around.surface.addEventListener("click", (event) => {
      const still = Math.hypot(event.x - pressed[0], event.y - pressed[1]) < CLICK_PIXELS;
      if (this.#picking && still) this.#levelAt(placeOf(event, around.surface));
    });
  }

  get title() {
    return this.#edits.title;
  }

  undo() {
    if (!this.#givenHome) return;
    [this.#edits, this.#fractions, this.#turn] = [{}, WHOLE, 0];
    this.#change({});
    this.#givenHome = null;
  }

  /** A scene that is shown anew, after its preview or a lost context, comes with its own opening view. */
  reapply() {
    if (this.#givenHome) this.#change({});
  }

  refresh() {
    const { scene } = this.#player;
    const { up, view, title, background, crop } = this.#edits;
    const open = scene && !this.#panel.hidden;
    const box = open && (crop ?? this.#box());
    this.#picking &&= Boolean(open);
    this.#around.surface.classList.toggle("picking", this.#picking);
    this.#around.outline.show(box ? () => edgesOf(box) : null);
    if (!open) return;
    showBox(this.#panel, this.#fractions);
    const command = commandFor(this.#around.file(), this.#edits);
    /** @type {Record<string, string>} */
    const values = { turn: String(this.#turn), title: title ?? "", background: background ?? hexOf(scene.background) };
    for (const input of this.#panel.querySelectorAll("input")) {
      if (input.name in values && input.value !== values[input.name]) input.value = values[input.name];
    }
    for (const button of this.#panel.querySelectorAll("button")) {
      const pressed = { floor: this.#picking, keep: Boolean(view), axis: button.value === String(up) }[button.name];
      if (pressed !== undefined) button.setAttribute("aria-pressed", String(pressed));
      if (button.name === "copy") button.disabled = !command;
    }
    this.#code.textContent = command ?? "Nothing has changed yet.";
  }

  /** @param {HTMLInputElement} input */
  #onInput(input) {
    if (input.name === "turn") this.#turn = input.valueAsNumber;
    else if (input.type === "range") this.#fractions = moveFace(this.#fractions, input);
    this.#change(input.type === "range" ? {} : { [input.name]: input.value });
  }

  /** @param {import("./command.js").Edits} edits */
  #change(edits) {
    const player = this.#player;
    const home = (this.#givenHome ??= player.rig.home);
    const { up = home.up, view = home, background } = Object.assign(this.#edits, edits);
    const cropped = JSON.stringify(this.#fractions) !== JSON.stringify(WHOLE);
    player.crop = this.#edits.crop = cropped ? this.#box() : null;
    player.background = background ? [1, 3, 5].map((at) => parseInt(background.slice(at, at + 2), 16) / 255) : null;
    player.rig.home = { ...view, up };
    if (player.scene) player.setCamera({ up }, false);
    this.#around.onChange();
    this.refresh();
  }

  #box() {
    const bounds = this.#player.stage?.renderer?.bounds;
    if (!bounds) return null;
    const up = normalise(this.#edits.up ?? (this.#givenHome ?? this.#player.rig.home).up);
    return cropOf(bounds, boxAxes(bounds, up, { tilt: Boolean(this.#edits.up), turn: this.#turn * DEGREE }), this.#fractions);
  }

  /** @param {boolean} picking */
  #pick(picking) {
    this.#picking = picking;
    if (picking) this.#around.toast("Click something flat that should face upwards");
    this.refresh();
  }

  /** @param {number[]} place */
  #levelAt(place) {
    const { stage, rig } = this.#player;
    const up = stage && normalAt(stage, rig.view.position, place);
    if (!up) return this.#around.toast("There is no surface there");
    this.#picking = false;
    this.#change({ up });
  }

  async #copy() {
    try {
      await navigator.clipboard.writeText(this.#code.textContent ?? "");
      this.#around.toast("Command copied");
    } catch {
      getSelection()?.selectAllChildren(this.#code); // plain http and most frames have no clipboard
      this.#around.toast("Press Ctrl+C or ⌘C to copy the command");
    }
  }
}

/** @param {Vec3} colour */
function hexOf(colour) {
  return `#${colour.map((part) => Math.round(255 * clamp(part, 0, 1)).toString(16).padStart(2, "0")).join("")}`;
}
