// The user interface around the canvas: poster, progress, messages, toolbar and input. The element's events drive it.

import { attachKeyboard } from "../camera/keyboard.js";
import { attachPointers } from "../camera/pointer.js";
import { Editor } from "../editing/editor.js";
import { HEADLINES } from "../errors.js";
import { TrainingPanel } from "../training/panel.js";
import { pollTraining } from "../training/poller.js";
import { add, scale, subtract } from "../vector.js";
import { Inspector } from "./inspector.js";
import { LineOverlay } from "./line_overlay.js";
import { attachPageHandlers, copyLink } from "./standalone_page.js";
import css from "./ui.css?text";
import markup from "./ui.html?text";

const TOAST_MS = 2200;
const RETRYABLE = ["network", "context-lost", "memory"];
const STYLES = new CSSStyleSheet();
STYLES.replaceSync(css);

/**
 * @typedef {import("../element/element.js").BakeLight} BakeLight
 * @typedef {import("../element/controller.js").ViewerController} ViewerController
 */

export class ViewerUi {
  #element;
  #root;
  #toastTimer = 0;
  #connection = new AbortController();
  /** @type {import("../element/settings.js").Settings | null} */
  #settings = null;
  /** The dropped file being shown, if any. The page's poster and label do not apply to it. @type {File | undefined} */
  #droppedFile;
  /** @type {Editor | null} */
  #editor = null;

  /** @param {BakeLight} element */
  constructor(element) {
    this.#element = element;
    this.#root = element.attachShadow({ mode: "open" });
    this.#root.adoptedStyleSheets = [STYLES];
    this.#root.innerHTML = markup;
    this.surface = this.#byId("surface");
  }

  /** Creates the panels and attaches the input and event handlers. @param {ViewerController} controller */
  attach(controller) {
    const element = this.#element;
    const inspector = new Inspector(this.#byId("inspect"), element, controller);
    this.#editor = new Editor(this.#byId("edit"), controller, {
      surface: this.surface,
      outline: new LineOverlay(this.#byId("outline"), element),
      file: () => this.#droppedFile?.name ?? this.#settings?.file ?? "",
      toast: (text) => this.#toast(text),
      onChange: () => this.#showLabel(controller),
    });
    const commands = this.#commands(controller, inspector);
    for (const button of this.#root.querySelectorAll("button")) {
      if (button.closest("#edit")) continue;
      button.addEventListener("click", () => commands[button.name]());
      if (button.title) button.setAttribute("aria-label", button.title);
    }
    attachKeyboard(
      this.surface,
      controller.controls,
      (name) => (name === "reset" || this.#settings?.showUi) && commands[name](),
    );
    attachPointers(this.surface, controller.controls, {
      ownsWheel: () => Boolean(this.#settings?.capturesGestures) || element.matches(":fullscreen"),
      onWheelIgnored: () => this.#toast("Hold Ctrl or ⌘ and scroll to zoom"),
      focusAt: (x, y) => this.#focusAt(controller, x, y),
    });
    this.#byId("frame").addEventListener("keydown", (event) => event.key === "Escape" && this.#openPanel(null));
    this.#byId("picture").addEventListener("error", () => (this.#byId("picture").hidden = true));

    /** @type {(type: string, handler: (detail: any) => void) => void} */
    const on = (type, handler) =>
      element.addEventListener(type, (event) => handler(/** @type {CustomEvent} */ (event).detail));
    on("statechange", ({ state }) => this.#showState(state, controller));
    on("progress", ({ fraction }) => this.#showProgress(fraction));
    on("error", ({ code, message }) => this.#showError(code, message));
    on("frame", (frame) => inspector.record(frame));
  }

  /**
   * Updates the interface from the element's attributes.
   * @param {import("../element/settings.js").Settings} settings
   */
  configure(settings) {
    this.#settings = settings;
    const { label, poster, showUi, capturesGestures, standalone, canFly, live } = settings;
    this.#byId("frame").classList.toggle("bare", !showUi);
    this.surface.classList.toggle("greedy", capturesGestures);
    this.surface.setAttribute("aria-label", `${label || "3D scene"}. Arrow keys turn it; plus and minus zoom.`);
    this.#byId("label").textContent = this.#title();
    this.#byId("poster").hidden = Boolean(this.#droppedFile);
    this.#byId("picture").hidden = !poster;
    if (poster) this.#byId("picture").setAttribute("src", poster);
    this.#button("fly").hidden = !canFly;
    this.#button("edit").hidden = !standalone || Boolean(live);
    this.#button("link").hidden = !standalone;
    this.#button("fullscreen").hidden = !document.fullscreenEnabled;
  }

  /**
   * Starts what runs only while the element is in a document: training polls and page-level handlers.
   * @param {ViewerController} controller
   */
  connect(controller) {
    this.#connection = new AbortController();
    if (this.#settings?.live) {
      const panel = new TrainingPanel(this.#byId("training"), new LineOverlay(this.#byId("frusta"), this.#element));
      pollTraining(this.#settings.live, controller, panel, this.#connection.signal);
    }
    if (!this.#settings?.standalone) return;
    const opensFiles = !this.#settings.live; // the next preview would replace them
    attachPageHandlers(this.#element, this.#connection.signal, {
      onLinkedView: () => (this.#byId("poster").hidden = true),
      onDragging: (dragging) => (this.#byId("drop").hidden = !(dragging && opensFiles)),
      onFile: (file) => opensFiles && this.#open(file),
    });
  }

  disconnect() {
    this.#connection.abort();
  }

  /** Returns each button's action, by button name. @param {ViewerController} controller @param {Inspector} inspector */
  #commands(controller, inspector) {
    const { controls } = controller;
    const element = this.#element;
    /** @type {Record<string, () => void>} */
    const commands = {
      reset: () => element.resetCamera(),
      fly: () => {
        controls.flying = !controls.flying;
        this.#button("fly").setAttribute("aria-pressed", String(controls.flying));
        this.#toast(controls.flying ? "Flying: drag to look, and pinch, scroll or W A S D to move" : "Orbiting");
        this.surface.focus();
      },
      inspect: () => (this.#openPanel("inspect"), inspector.refresh()),
      edit: () => this.#openPanel("edit"),
      help: () => this.#openPanel("help"),
      screenshot: async () => download(await element.snapshot(), `${this.#byId("label").textContent || "scene"}.png`),
      link: async () => this.#toast(await copyLink(controls.view)),
      fullscreen: () => (element.matches(":fullscreen") ? document.exitFullscreen() : element.requestFullscreen?.()),
      retry: () => controller.retry(),
      back: () => this.#open(undefined),
    };
    return commands;
  }

  /** Opens a dropped file, or the page's own scene if there is none. @param {File | undefined} file */
  #open(file) {
    this.#droppedFile = file;
    this.#editor?.undo();
    if (this.#settings) this.configure(this.#settings);
    this.#element.load(file);
  }

  /**
   * Makes the surface under the pointer the centre of the orbit, and moves towards it.
   * @param {ViewerController} controller @param {number} x @param {number} y
   */
  #focusAt({ renderLoop, controls }, x, y) {
    if (!this.#settings?.canFly) return;
    const target = renderLoop?.frameRenderer.pickPoint(x, y);
    if (!target) return this.#element.resetCamera();
    controls.animateTo({
      ...controls.view,
      target,
      position: add(target, scale(subtract(controls.view.position, target), 0.7)),
    });
  }

  /** Toggles one panel and closes the others. @param {string | null} panelName */
  #openPanel(panelName) {
    for (const name of ["inspect", "edit", "help"]) {
      const panel = this.#byId(name);
      panel.hidden = name !== panelName || !panel.hidden;
      this.#button(name).setAttribute("aria-expanded", String(!panel.hidden));
    }
    this.#editor?.refresh();
  }

  /** @param {import("../element/controller.js").State} state @param {ViewerController} controller */
  #showState(state, controller) {
    const { scene, controls } = controller;
    if (state === "loading") this.#showProgress(null);
    this.#editor?.refresh();
    if (!scene) return;
    this.#editor?.reapply();
    this.#button("fly").setAttribute("aria-pressed", String(controls.flying));
    if (this.#settings?.ownsWindow) this.surface.focus();
    this.#showLabel(controller);
  }

  #title() {
    return this.#editor?.title || (this.#droppedFile?.name ?? this.#settings?.label ?? "");
  }

  /** @param {ViewerController} controller */
  #showLabel({ scene, background }) {
    const [red, green, blue] = background ?? scene?.background ?? [1, 1, 1];
    this.#byId("label").textContent = this.#title();
    this.#byId("frame").classList.toggle("dark", 0.3 * red + 0.6 * green + 0.1 * blue < 0.5);
  }

  /** @param {number | null} fraction null while it is unknown */
  #showProgress(fraction) {
    const known = fraction !== null && fraction < 1;
    const bar = this.#byId("bar");
    bar.classList.toggle("known", known);
    bar.style.setProperty("--fraction", String(fraction ?? 0));
    this.#byId("status").textContent = known
      ? `Loading ${Math.floor(100 * fraction)}%`
      : fraction
        ? "Preparing"
        : "Loading";
  }

  /** @param {keyof typeof HEADLINES} code @param {string} message */
  #showError(code, message) {
    this.#byId("headline").textContent = HEADLINES[code];
    this.#byId("explanation").textContent = message;
    this.#button("retry").hidden = !RETRYABLE.includes(code);
    this.#button("back").hidden = !this.#droppedFile;
  }

  /** @param {string} text */
  #toast(text) {
    const toast = this.#byId("toast");
    toast.textContent = text;
    toast.classList.add("shown");
    clearTimeout(this.#toastTimer);
    this.#toastTimer = setTimeout(() => toast.classList.remove("shown"), TOAST_MS);
  }

  /** @param {string} id */
  #byId(id) {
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
