// Everything around the picture: poster, progress, messages, toolbar and input. It follows the element's events.

import { listenToKeys } from "../camera/keyboard.js";
import { listenToPointers } from "../camera/pointer.js";
import { Editor } from "../editing/editor.js";
import { HEADLINES } from "../errors.js";
import { TrainingPanel } from "../training/panel.js";
import { followTraining } from "../training/poller.js";
import { add, scale, subtract } from "../vector.js";
import { Inspector } from "./inspector.js";
import { Lines } from "./line_overlay.js";
import { copyLink, listenAsPage } from "./standalone_page.js";
import css from "./ui.css?text";
import markup from "./ui.html?text";

const TOAST_MS = 2200;
const RETRYABLE = ["network", "context-lost", "memory"];
const STYLES = new CSSStyleSheet();
STYLES.replaceSync(css);

/**
 * @typedef {import("../element/element.js").BakeLight} BakeLight
 * @typedef {import("../element/controller.js").Player} Player
 */

export class Interface {
  #element;
  #root;
  #toastTimer = 0;
  #connection = new AbortController();
  /** @type {import("../element/settings.js").Settings | null} */
  #settings = null;
  /** The scene on show, if it is a dropped file, which the poster and label do not describe. @type {File | undefined} */
  #dropped;
  /** @type {Editor | null} */
  #editor = null;

  /** @param {BakeLight} element */
  constructor(element) {
    this.#element = element;
    this.#root = element.attachShadow({ mode: "open" });
    this.#root.adoptedStyleSheets = [STYLES];
    this.#root.innerHTML = markup;
    this.surface = this.#part("surface");
  }

  /** @param {Player} player */
  control(player) {
    const element = this.#element;
    const inspector = new Inspector(this.#part("inspect"), element, player);
    this.#editor = new Editor(this.#part("edit"), player, {
      surface: this.surface,
      outline: new Lines(this.#part("outline"), element),
      file: () => this.#dropped?.name ?? this.#settings?.file ?? "",
      toast: (text) => this.#toast(text),
      onChange: () => this.#showLabel(player),
    });
    const commands = this.#commands(player, inspector);
    for (const button of this.#root.querySelectorAll("button")) {
      if (button.closest("#edit")) continue;
      button.addEventListener("click", () => commands[button.name]());
      if (button.title) button.setAttribute("aria-label", button.title);
    }
    listenToKeys(this.surface, player.rig, (name) => (name === "reset" || this.#settings?.controls) && commands[name]());
    listenToPointers(this.surface, player.rig, {
      ownsWheel: () => Boolean(this.#settings?.greedy) || element.matches(":fullscreen"),
      onWheelPassed: () => this.#toast("Hold Ctrl or ⌘ and scroll to zoom"),
      focusAt: (x, y) => this.#focusAt(player, x, y),
    });
    this.#part("frame").addEventListener("keydown", (event) => event.key === "Escape" && this.#openPanel(null));
    this.#part("picture").addEventListener("error", () => (this.#part("picture").hidden = true));

    /** @type {(type: string, handler: (detail: any) => void) => void} */
    const on = (type, handler) =>
      element.addEventListener(type, (event) => handler(/** @type {CustomEvent} */ (event).detail));
    on("statechange", ({ state }) => this.#showState(state, player));
    on("progress", ({ fraction }) => this.#showProgress(fraction));
    on("error", ({ code, message }) => this.#showError(code, message));
    on("frame", (frame) => inspector.record(frame));
  }

  /** @param {import("../element/settings.js").Settings} settings */
  configure(settings) {
    this.#settings = settings;
    const { label, poster, controls, greedy, standalone, canFly, live } = settings;
    this.#part("frame").classList.toggle("bare", !controls);
    this.surface.classList.toggle("greedy", greedy);
    this.surface.setAttribute("aria-label", `${label || "3D scene"}. Arrow keys turn it; plus and minus zoom.`);
    this.#part("label").textContent = this.#title();
    this.#part("poster").hidden = Boolean(this.#dropped);
    this.#part("picture").hidden = !poster;
    if (poster) this.#part("picture").setAttribute("src", poster);
    this.#button("fly").hidden = !canFly;
    this.#button("edit").hidden = !standalone || Boolean(live);
    this.#button("link").hidden = !standalone;
    this.#button("fullscreen").hidden = !document.fullscreenEnabled;
  }

  /** @param {Player} player */
  connect(player) {
    this.#connection = new AbortController();
    if (this.#settings?.live) {
      const panel = new TrainingPanel(this.#part("training"), new Lines(this.#part("frusta"), this.#element));
      followTraining(this.#settings.live, player, panel, this.#connection.signal);
    }
    if (!this.#settings?.standalone) return;
    const opensFiles = !this.#settings.live; // the next preview would replace them
    listenAsPage(this.#element, this.#connection.signal, {
      onLinkedView: () => (this.#part("poster").hidden = true),
      onDragging: (dragging) => (this.#part("drop").hidden = !(dragging && opensFiles)),
      onFile: (file) => opensFiles && this.#open(file),
    });
  }

  disconnect() {
    this.#connection.abort();
  }

  /** What each button does, by its name. @param {Player} player @param {Inspector} inspector */
  #commands(player, inspector) {
    const { rig } = player;
    const element = this.#element;
    /** @type {Record<string, () => void>} */
    const commands = {
      reset: () => element.resetCamera(),
      fly: () => {
        rig.flying = !rig.flying;
        this.#button("fly").setAttribute("aria-pressed", String(rig.flying));
        this.#toast(rig.flying ? "Flying: drag to look, and pinch, scroll or W A S D to move" : "Orbiting");
        this.surface.focus();
      },
      inspect: () => (this.#openPanel("inspect"), inspector.refresh()),
      edit: () => this.#openPanel("edit"),
      help: () => this.#openPanel("help"),
      screenshot: async () => download(await element.snapshot(), `${this.#part("label").textContent || "scene"}.png`),
      link: async () => this.#toast(await copyLink(rig.view)),
      fullscreen: () => (element.matches(":fullscreen") ? document.exitFullscreen() : element.requestFullscreen?.()),
      retry: () => player.retry(),
      back: () => this.#open(undefined),
    };
    return commands;
  }

  /** A dropped file, or the page's own scene. @param {File | undefined} file */
  #open(file) {
    this.#dropped = file;
    this.#editor?.undo();
    if (this.#settings) this.configure(this.#settings);
    this.#element.load(file);
  }

  /**
   * Makes the surface under the pointer the centre of the orbit, and moves towards it.
   * @param {Player} player @param {number} x @param {number} y
   */
  #focusAt({ stage, rig }, x, y) {
    if (!this.#settings?.canFly) return;
    const target = stage?.painter.pointAt(x, y);
    if (!target) return this.#element.resetCamera();
    rig.glide({ ...rig.view, target, position: add(target, scale(subtract(rig.view.position, target), 0.7)) });
  }

  /** Opens one panel, or closes it if it is open, and closes the other. @param {string | null} wanted */
  #openPanel(wanted) {
    for (const name of ["inspect", "edit", "help"]) {
      const panel = this.#part(name);
      panel.hidden = name !== wanted || !panel.hidden;
      this.#button(name).setAttribute("aria-expanded", String(!panel.hidden));
    }
    this.#editor?.refresh();
  }

  /** @param {import("../element/controller.js").State} state @param {Player} player */
  #showState(state, player) {
    const { scene, rig } = player;
    if (state === "loading") this.#showProgress(null);
    this.#editor?.refresh();
    if (!scene) return;
    this.#editor?.reapply();
    this.#button("fly").setAttribute("aria-pressed", String(rig.flying));
    if (this.#settings?.ownsWindow) this.surface.focus();
    this.#showLabel(player);
  }

  #title() {
    return this.#editor?.title || (this.#dropped?.name ?? this.#settings?.label ?? "");
  }

  /** @param {Player} player */
  #showLabel({ scene, background }) {
    const [red, green, blue] = background ?? scene?.background ?? [1, 1, 1];
    this.#part("label").textContent = this.#title();
    this.#part("frame").classList.toggle("dark", 0.3 * red + 0.6 * green + 0.1 * blue < 0.5);
  }

  /** @param {number | null} fraction null while it is unknown */
  #showProgress(fraction) {
    const known = fraction !== null && fraction < 1;
    const bar = this.#part("bar");
    bar.classList.toggle("known", known);
    bar.style.setProperty("--fraction", String(fraction ?? 0));
    this.#part("status").textContent = known ? `Loading ${Math.floor(100 * fraction)}%` : fraction ? "Preparing" : "Loading";
  }

  /** @param {keyof typeof HEADLINES} code @param {string} message */
  #showError(code, message) {
    this.#part("headline").textContent = HEADLINES[code];
    this.#part("explanation").textContent = message;
    this.#button("retry").hidden = !RETRYABLE.includes(code);
    this.#button("back").hidden = !this.#dropped;
  }

  /** @param {string} text */
  #toast(text) {
    const toast = this.#part("toast");
    toast.textContent = text;
    toast.classList.add("shown");
    clearTimeout(this.#toastTimer);
    this.#toastTimer = setTimeout(() => toast.classList.remove("shown"), TOAST_MS);
  }

  /** @param {string} id */
  #part(id) {
    return /** @type {HTMLElement} */ (this.#root.getElementById(id));
  }

  /** @param {string} name */
  #button(name) {
    return /** @type {HTMLElement} */ (this.#root.querySelector(`button[name="${name}"]`));
  }
}

/** @param {Blob} blob @param {string} name */
function download(blob, name) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
