// Lays long arrays out as 2D textures. Runs in the worker, so nothing here touches WebGL.

/** Rows are the least power of two that keeps the texture no taller than wide. @param {number} count */
export function sizeFor(count) {
  const width = 2 ** Math.ceil(Math.log2(Math.max(count, 1)) / 2);
  return [width, Math.max(1, Math.ceil(count / width))];
}

/** Zeroed texels of one, two or four 32-bit words. Graphics cards have none of three. @param {number} count @param {number} words */
export function wordTexels(count, words) {
  const size = sizeFor(count);
  const format = /** @type {const} */ (["R32I", "RG32I", "RGBA32I"])[Math.log2(words)];
  return { format, size, data: new Int32Array(size[0] * size[1] * words) };
}

/** The first `count` texels, in the same memory. @param {Texels} texels @param {number} count @returns {Texels} */
export function shortened({ format, size, data }, count) {
  const [width, height] = sizeFor(count);
  return { format, size: [width, height], data: data.subarray(0, (data.length / (size[0] * size[1])) * width * height) };
}
