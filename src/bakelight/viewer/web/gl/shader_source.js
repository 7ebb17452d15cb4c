// Helpers that generate GLSL macros and uniform names. The worker uses them too.

/**
 * Returns a macro body that applies its argument F to 0 … count − 1, which unrolls a loop with constant indices.
 * @param {number} count
 */
export function unrolledMacro(count) {
  return Array.from({ length: count }, (_, index) => `F(${index})`).join(" ");
}

/** Returns `{"name[0]": …, "name[1]": …}` for a GLSL array. @template T @param {string} name @param {T[]} values */
export function arrayUniforms(name, values) {
  return Object.fromEntries(values.map((value, index) => [`${name}[${index}]`, value]));
}
