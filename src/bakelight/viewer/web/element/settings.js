// Parses the element's attributes into settings.

import { parseView } from "../camera/view.js";

const DEFAULT_DEGREES_PER_SECOND = 15;
const REDUCED_MOTION = matchMedia("(prefers-reduced-motion: reduce)");

export const ATTRIBUTES = [
  ...["src", "preview", "poster", "label", "view", "loading", "controls", "transparent", "standalone", "gestures"],
  ...["auto-rotate", "pitch-limits", "yaw-limits", "distance-limits", "no-pan", "file", "live"],
];

/** @typedef {ReturnType<typeof readSettings>} Settings */

/** Reads the attributes. An invalid value logs a warning and takes its default. @param {HTMLElement} element */
export function readSettings(element) {
  const has = (/** @type {string} */ name) => element.hasAttribute(name);
  /** @type {<T>(name: string, expected: string, parse: (text: string) => T | null) => T | null} */
  const read = (name, expected, parse) => {
    const text = element.getAttribute(name);
    const value = text ? parse(text) : null;
    if (text && value === null) console.warn(`<bake-light>: ${name}="${text}" is ignored. It takes ${expected}.`);
    return value;
  };
  /** @type {(name: string, min: number, max: number) => number[] | null} */
  const range = (name, min, max) =>
    read(name, `two numbers from ${min} to ${max}, the smaller first`, (text) => {
      const limits = text
        .trim()
        .split(/[\s,]+/)
        .map(Number);
      return limits.length === 2 && min <= limits[0] && limits[0] <= limits[1] && limits[1] <= max ? limits : null;
    });

  const [pitch, yaw, distance] = [
    range("pitch-limits", -90, 90),
    range("yaw-limits", -180, 180),
    range("distance-limits", 0, Infinity),
  ];
  const autoRotateSpeed = read("auto-rotate", "degrees a second", (text) =>
    Number.isFinite(Number(text)) ? Number(text) : null,
  );
  const ownsWindow = has("standalone") && window.top === window;
  return {
    label: element.getAttribute("label") ?? "",
    file: element.getAttribute("file") ?? "scene.bake",
    live: element.getAttribute("live"),
    poster: element.getAttribute("poster"),
    view: read("view", "ten numbers: position, target, up and field of view", parseView),
    lazy: element.getAttribute("loading") === "lazy",
    showUi: element.getAttribute("controls") !== "none",
    transparent: has("transparent"),
    standalone: has("standalone"),
    ownsWindow,
    capturesGestures: ownsWindow || element.getAttribute("gestures") === "greedy",
    reducedMotion: REDUCED_MOTION.matches,
    autoRotateSpeed:
      has("auto-rotate") && !REDUCED_MOTION.matches ? (autoRotateSpeed ?? DEFAULT_DEGREES_PER_SECOND) : 0,
    limits: { pitch: pitch ?? [-90, 90], yaw: yaw ?? [-Infinity, Infinity], distance: distance ?? [0.01, 20] },
    canPan: !has("no-pan"),
    canFly: !has("no-pan") && !pitch && !yaw && !distance,
  };
}
