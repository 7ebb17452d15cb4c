// Times the viewer's shader and the plain one on the same scene, views and context.

import { cameraRays } from "../../src/bakelight/viewer/web/camera/view.js";
import { allocateIntTexture } from "../../src/bakelight/viewer/web/gl/texture_data.js";
import { loadScene } from "../../src/bakelight/viewer/web/loading/loader.js";
import { OctreeRenderer } from "../../src/bakelight/viewer/web/octree/renderer.js";
import descent from "./descent.glsl?text";

/** Expands the viewer's masked nodes into a table of eight children per node. @param {TextureData} nodes */
function childTable({ data }) {
  const table = allocateIntTexture(4 * data.length, 1);
  for (let node = 0; node < data.length / 2; node++) {
    let [inner, leaf] = [data[2 * node] >>> 8, data[2 * node + 1] >>> 8];
    for (let slot = 0; slot < 8; slot++) {
      if ((data[2 * node] >> slot) & 1) table.data[8 * node + slot] = inner++;
      if ((data[2 * node + 1] >> slot) & 1) table.data[8 * node + slot] = -1 - leaf++;
    }
  }
  return table;
}

/** @param {{url: string, views: View[], size: number}} job */
async function compareShaders({ url, views, size }) {
  const { data: tree, textures, background } = await loadScene({ name: url, url }, new AbortController().signal, {});
  const gl = new OffscreenCanvas(size, size).getContext("webgl2", { antialias: false, depth: false });
  if (!gl) throw new Error("no WebGL2");
  const cube = { low: [0, 0, 0], high: Array(3).fill(2 ** tree.lookup.level) };
  const nodes = childTable(textures.nodes);
  const whole = { ...tree, lookup: { ...tree.lookup, box: cube, nodeLog2Width: Math.log2(nodes.size[0]) } };
  const renderers = [
    new OctreeRenderer(gl, tree, textures),
    new OctreeRenderer(gl, whole, { ...textures, nodes }, descent),
  ];
  /** @type {RenderOptions} */
  const options = {
    mode: "colour",
    crop: null,
    slice: { low: [0, 0, 0], high: [1, 1, 1] },
    background: [...background, 1],
  };
  gl.clearColor(background[0], background[1], background[2], 1);

  /** @type {(renderer: Renderer, view: View, side: number) => {ms: number, pixels: Uint8Array}} */
  const frame = (renderer, view, side) => {
    const pixels = new Uint8Array(4 * side * side);
    const start = performance.now();
    gl.viewport(0, 0, side, side);
    gl.clear(gl.COLOR_BUFFER_BIT);
    renderer.draw(cameraRays(view, side, side), options);
    gl.readPixels(0, 0, side, side, gl.RGBA, gl.UNSIGNED_BYTE, pixels);
    return { ms: performance.now() - start, pixels };
  };

  for (const renderer of renderers) frame(renderer, views[0], 16); // compiles
  return views.map((view) => {
    const [viewer, plain] = renderers.map((renderer) => frame(renderer, view, size));
    const error = viewer.pixels.reduce((sum, value, i) => sum + Math.abs(value - plain.pixels[i]), 0);
    return { viewer_ms: viewer.ms, plain_ms: plain.ms, mean_difference: error / viewer.pixels.length };
  });
}

Object.assign(globalThis, { compareShaders });
