// Three pairs of sliders that set a box, in fractions from 0 to 1.

const MIN_SIDE = 0.01;

/** Inserts the sliders into a panel. @param {HTMLElement} panel @param {string} name for screen readers */
export function addSliders(panel, name) {
  const rows = ["X", "Y", "Z"].map((letter, axis) => {
    const slider = (/** @type {string} */ end, /** @type {string} */ word) =>
      `<input type="range" name="${end}" data-axis="${axis}" max="1" step="0.002" aria-label="${name} ${letter} ${word}">`;
    return `<span>${letter}</span><div class="range">${slider("low", "from")}${slider("high", "to")}</div>`;
  });
  panel.querySelector(".sliders")?.insertAdjacentHTML("afterbegin", rows.join(""));
}

/** Moves the sliders to show a box. @param {HTMLElement} panel @param {Box} box */
export function setSliders(panel, box) {
  for (const input of panel.querySelectorAll("input")) {
    if (input.name !== "low" && input.name !== "high") continue;
    input.value = String(box[input.name][Number(input.dataset.axis)]);
    input.parentElement?.style.setProperty(`--${input.name}`, input.value);
  }
}

/**
 * Returns the box with one face moved to a slider's value, stopping short of the opposite face.
 * @param {Box} box @param {HTMLInputElement} slider
 */
export function moveFace(box, slider) {
  const { low, high } = structuredClone(box);
  const axis = Number(slider.dataset.axis);
  if (slider.name === "low") low[axis] = Math.max(0, Math.min(slider.valueAsNumber, high[axis] - MIN_SIDE));
  else high[axis] = Math.min(1, Math.max(slider.valueAsNumber, low[axis] + MIN_SIDE));
  return { low, high };
}
