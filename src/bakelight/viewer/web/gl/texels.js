// Lays long arrays out as 2D textures. Runs in the worker, so nothing here touches WebGL.

/** Rows are 2^bits wide: the least that keeps the texture no taller than wide. @param {number} count */
export function rowBits(count) {
  return Math.ceil(Math.log2(Math.max(count, 1)) / 2);
}

/** @param {number} count @returns {number[]} width and height */
export function sizeFor(count) {
  const width = 2 ** rowBits(count);
  return [width, Math.max(1, Math.ceil(count / width))];
}

/** Zeroed texels of one to four 32-bit words. @param {number} count @param {number} words */
export function wordTexels(count, words) {
  const size = sizeFor(count);
  const format = /** @type {const} */ (["R32I", "RG32I", "RGB32I", "RGBA32I"])[words - 1];
  return { format, size, data: new Int32Array(size[0] * size[1] * words) };
}

/** One byte, or the bits of one float16, a texel. @param {Uint8Array | Uint16Array} values @returns {Texels} */
export function scalarTexels(values) {
  const size = sizeFor(values.length);
  const bytes = values instanceof Uint8Array;
  const data = new (bytes ? Uint8Array : Uint16Array)(size[0] * size[1]);
  data.set(values);
  return { format: bytes ? "R8UI" : "R16F", size, data };
}

/**
 * Splits `count` records into planes of 16 bytes, the last one narrower. Record i is texel i of every plane, so a
 * shader finds its address once, and the size of a texture does not grow with the size of a record.
 * @param {Uint16Array} records @param {number} count @param {number} stride 16-bit units a record
 * @returns {Texels[]}
 */
export function splitIntoPlanes(records, count, stride) {
  return Array.from({ length: Math.ceil(stride / 8) }, (_, index) => {
    const used = Math.min(8, stride - 8 * index);
    const words = Math.ceil(used / 2);
    const plane = wordTexels(count, words);
    const units = new Uint16Array(plane.data.buffer);
    for (let record = 0; record < count; record++) {
      const from = record * stride + 8 * index;
      const to = record * 2 * words;
      for (let unit = 0; unit < used; unit++) units[to + unit] = records[from + unit];
    }
    return plane;
  });
}
