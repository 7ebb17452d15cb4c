// Lays uncompressed leaves out as the textures that plain_leaves.glsl reads.

import { damaged } from "../errors.js";
import { arrayUniforms, unrolledMacro } from "../gl/shader_source.js";
import { allocateIntTexture, log2Width, textureSize } from "../gl/texture_data.js";
import { isPositive } from "../vector.js";

/** @type {import("./decoder.js").LeafReader} */
export const readPlainLeaves = (manifest, arrays, { leaves: count }, basisSize) => {
  const unit = manifest.octree.density_unit ?? 1;
  if (!isPositive(unit)) throw damaged("Its density has no valid unit");
  const density = arrays.get("density", "float16", [count]);
  const coefficients = arrays.get("coefficients", "float16", [count, 3, basisSize]);
  const planes = Math.ceil((3 * basisSize) / 8);
  return {
    buildTextures: () => ({
      density: halfTexture(density),
      ...arrayUniforms("planes", splitIntoPlanes(coefficients, count, 3 * basisSize)),
    }),
    uniformBlock: new Float32Array(4).fill(unit),
    defines: { LEAF_LOG2_WIDTH: log2Width(count), PLANES: planes, "EACH_PLANE(F)": unrolledMacro(planes) },
  };
};

/** @param {Uint16Array} halves @returns {TextureData} */
function halfTexture(halves) {
  const size = textureSize(halves.length);
  const data = new Uint16Array(size[0] * size[1]);
  data.set(halves);
  return { format: "R16F", size, data };
}

/**
 * Splits `count` records into planes of 16 bytes, the last one narrower. Record i is texel i of every plane, so a
 * shader finds its address once, and the size of a texture does not grow with the size of a record.
 * @param {Uint16Array} records @param {number} count @param {number} stride 16-bit units per record
 * @returns {TextureData[]}
 */
function splitIntoPlanes(records, count, stride) {
  return Array.from({ length: Math.ceil(stride / 8) }, (_, index) => {
    const used = Math.min(8, stride - 8 * index);
    const words = used > 4 ? 4 : Math.ceil(used / 2);
    const plane = allocateIntTexture(count, words);
    const units = new Uint16Array(plane.data.buffer);
    for (let record = 0; record < count; record++) {
      const from = record * stride + 8 * index;
      const to = record * 2 * words;
      for (let unit = 0; unit < used; unit++) units[to + unit] = records[from + unit];
    }
    return plane;
  });
}
