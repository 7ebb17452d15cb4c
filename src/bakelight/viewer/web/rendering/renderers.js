// The renderer class of each method. The matching table of decoders is in loading/worker.js.

import { MerfRenderer } from "../merf/renderer.js";
import { OctreeRenderer } from "../octree/renderer.js";

/** @type {Record<string, new (gl: WebGL2RenderingContext, data: any, textures: Textures) => Renderer>} */
export const RENDERERS = { octree: OctreeRenderer, merf: MerfRenderer };
