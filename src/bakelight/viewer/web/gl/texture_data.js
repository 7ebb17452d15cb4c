// Lays long arrays out as 2D textures. Runs in the worker, so nothing here touches WebGL.

/**
 * Returns log2 of the narrowest power-of-two width at which `count` texels are no taller than wide.
 * @param {number} count
 */
export function log2Width(count) {
  return Math.ceil(Math.log2(Math.max(count, 1)) / 2);
}

/**
 * Returns the size of a 2D texture that holds `count` texels.
 * @param {number} count @returns {number[]} width and height
 */
export function textureSize(count, widthBits = log2Width(count)) {
  return [2 ** widthBits, Math.max(1, Math.ceil(count / 2 ** widthBits))];
}

/**
 * Allocates `count` zeroed texels of one, two or four 32-bit words. GPUs have no three-word format.
 * @param {number} count @param {number} words
 */
export function allocateIntTexture(count, words, widthBits = log2Width(count)) {
  const size = textureSize(count, widthBits);
  const format = /** @type {const} */ (["R32I", "RG32I", "RGBA32I"])[Math.log2(words)];
  return { format, size, data: new Int32Array(size[0] * size[1] * words) };
}

/**
 * Returns a view of the rows that hold the first `count` texels, without copying.
 * @param {TextureData} texels @param {number} count @returns {TextureData}
 */
export function truncateTexture({ format, size: [width, height], data }, count) {
  const rows = Math.ceil(count / width);
  return { format, size: [width, rows], data: data.subarray(0, (data.length / height) * rows) };
}
