// The worker's entry: fetches one scene, decodes it into textures and hands their memory to the page.

import { ViewerError, asViewerError } from "../errors.js";
import { decodeMerf } from "../merf/decode.js";
import { decodeOctree } from "../octree/decode.js";
import { readBake } from "./bake.js";
import { readSource } from "./sources.js";

/** @type {Map<string, (manifest: Manifest, arrays: import("./bake.js").Arrays) => unknown>} */
const DECODERS = new Map(Object.entries({ octree: decodeOctree, merf: decodeMerf }));

/** @param {Source} source @returns {Promise<Scene>} */
async function decode(source) {
  const bytes = await readSource(source, (progress) => postMessage({ progress }));
  const { manifest, arrays } = await readBake(bytes);
  const { method, background, view } = manifest;
  const decoder = DECODERS.get(method);
  if (!decoder) {
    const remedy = "Export the page again with a newer Bakelight.";
    throw new ViewerError("unsupported", `It uses the method “${method}”, which this viewer lacks. ${remedy}`);
  }
  const walkThrough = manifest.walk_through === true;
  return { method, background, view, walkThrough, fileBytes: bytes.length, data: decoder(manifest, arrays) };
}

/** @param {unknown} value @returns {ArrayBufferLike[]} */
function buffersIn(value) {
  if (ArrayBuffer.isView(value)) return [value.buffer];
  return value && typeof value === "object" ? Object.values(value).flatMap(buffersIn) : [];
}

onmessage = async ({ data: source }) => {
  try {
    const scene = await decode(source);
    postMessage({ scene }, { transfer: [...new Set(buffersIn(scene))] });
  } catch (error) {
    const { code, message } = asViewerError(error);
    postMessage({ failure: { code, message } });
  }
};
