// The element's attributes, parsed.

import { parseView } from "../camera/view.js";

const SPIN_DEGREES = 15;
const REDUCED_MOTION = matchMedia("(prefers-reduced-motion: reduce)");

export const ATTRIBUTES = [
  ...["src", "preview", "poster", "label", "view", "loading", "controls", "transparent", "standalone", "gestures"],
  ...["auto-rotate", "pitch-limits", "yaw-limits", "distance-limits", "no-pan", "file", "live"],
];

/** @typedef {ReturnType<typeof readSettings>} Settings */

/** A value that makes no sense is reported on the console, and the default is used. @param {HTMLElement} element */
export function readSettings(element) {
  const has = (/** @type {string} */ name) => element.hasAttribute(name);
  /** @type {<T>(name: string, expected: string, parse: (text: string) => T | null) => T | null} */
  const read = (name, expected, parse) => {
    const text = element.getAttribute(name);
    const value = text ? parse(text) : null;
    if (text && value === null) console.warn(`<bake-light>: ${name}="${text}" is ignored. It takes ${expected}.`);
    return value;
  };
  /** @type {(name: string, least: number, most: number) => number[] | null} */
  const range = (name, least, most) =>
    read(name, `two numbers from ${least} to ${most}, the smaller first`, (text) => {
      const ends = text.trim().split(/[\s,]+/).map(Number);
      return ends.length === 2 && least <= ends[0] && ends[0] <= ends[1] && ends[1] <= most ? ends : null;
    });

  const [pitch, yaw, distance] = [range("pitch-limits", -90, 90), range("yaw-limits", -180, 180), range("distance-limits", 0, Infinity)];
  const spin = read("auto-rotate", "degrees a second", (text) => (Number.isFinite(Number(text)) ? Number(text) : null));
  const ownsWindow = has("standalone") && window.top === window;
  return {
    label: element.getAttribute("label") ?? "",
    file: element.getAttribute("file") ?? "scene.bake",
    live: element.getAttribute("live"),
    poster: element.getAttribute("poster"),
    view: read("view", "ten numbers: position, target, up and field of view", parseView),
    lazy: element.getAttribute("loading") === "lazy",
    controls: element.getAttribute("controls") !== "none",
    transparent: has("transparent"),
    standalone: has("standalone"),
    ownsWindow,
    greedy: ownsWindow || element.getAttribute("gestures") === "greedy",
    reducedMotion: REDUCED_MOTION.matches,
    spin: has("auto-rotate") && !REDUCED_MOTION.matches ? (spin ?? SPIN_DEGREES) : 0,
    limits: { pitch: pitch ?? [-90, 90], yaw: yaw ?? [-Infinity, Infinity], distance: distance ?? [0.01, 20] },
    canPan: !has("no-pan"),
    canFly: !has("no-pan") && !pitch && !yaw && !distance,
  };
}
