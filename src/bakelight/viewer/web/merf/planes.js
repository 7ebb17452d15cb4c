// Builds the three planes' textures, cropped to the part that rays can read.

import { arrayUniforms } from "../gl/shader_source.js";
import { clamp } from "../vector.js";
import { forEachOccupied } from "./triplane_grid.js";

/**
 * Returns the range of plane texels, on each axis, that covers the occupied cells.
 * @param {import("./triplane_grid.js").TriplaneGrid} grid @returns {Box}
 */
export function usedPlaneBox(grid) {
  const { cells, planeSide } = grid;
  const [first, last] = [Array(3).fill(cells - 1), Array(3).fill(0)];
  forEachOccupied(grid, (...cell) => {
    for (let axis = 0; axis < 3; axis++) {
      first[axis] = Math.min(first[axis], cell[axis]);
      last[axis] = Math.max(last[axis], cell[axis]);
    }
  });
  const low = first.map((cell) => Math.max(Math.floor((cell * planeSide) / cells) - 1, 0));
  const high = last.map((cell, axis) =>
    clamp(Math.ceil(((cell + 1) * planeSide) / cells) + 1, low[axis] + 1, planeSide),
  );
  return { low, high };
}

/**
 * Crops each plane to a box, and splits it into a colour-and-density texture and a feature texture.
 * @param {Int32Array} words @param {number} side @param {Box} box
 */
export function planeTextures(words, side, { low, high }) {
  const [colours, features] = [0, 1].map((half) =>
    [
      [1, 2],
      [0, 2],
      [0, 1],
    ].map(([rowAxis, columnAxis], plane) => {
      const size = [high[columnAxis] - low[columnAxis], high[rowAxis] - low[rowAxis]];
      const texels = new Int32Array(size[0] * size[1]);
      for (let row = 0, to = 0; row < size[1]; row++) {
        const start = (plane * side + low[rowAxis] + row) * side + low[columnAxis];
        for (let column = 0; column < size[0]; column++) texels[to++] = words[2 * (start + column) + half];
      }
      return /** @type {TextureData} */ ({ format: "RGBA8", size, data: new Uint8Array(texels.buffer) });
    }),
  );
  return { ...arrayUniforms("planeColours", colours), ...arrayUniforms("planeFeatures", features) };
}
