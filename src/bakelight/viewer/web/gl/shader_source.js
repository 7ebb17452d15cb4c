// Helps to write a shader's macros and names. It also runs in the worker.

/**
 * A macro body that applies its argument F to 0 … count − 1, so that every index is a constant.
 * @param {number} count
 */
export function unrolledMacro(count) {
  return Array.from({ length: count }, (_, index) => `F(${index})`).join(" ");
}

/** An array for a shader, as its elements by name. @template T @param {string} name @param {T[]} values */
export function arrayUniforms(name, values) {
  return Object.fromEntries(values.map((value, index) => [`${name}[${index}]`, value]));
}
