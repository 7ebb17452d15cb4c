// The worker's half of the octree method: from a file's arrays to textures.

import { ViewerError, damaged } from "../errors.js";
import { isVector } from "../shell/view.js";
import { readPackedLeaves, readPlainLeaves } from "./leaves.js";
import { buildLookup } from "./lookup.js";
import { readTopology } from "./topology.js";

const BASIS_FUNCTIONS = new Map([1, 4, 9, 16, 25].map((count) => [`sh${count}`, count]));
const LEAF_READERS = new Map([
  ["plain", readPlainLeaves],
  ["packed", readPackedLeaves],
]);

/** @typedef {ReturnType<typeof decodeOctree>} Octree */

/** @param {Manifest} manifest @param {import("../loading/bake.js").Arrays} arrays */
export function decodeOctree(manifest, arrays) {
  /** @type {{scale: Vec3, offset: Vec3, basis: string, encoding: "plain" | "packed"}} */
  const { scale, offset, basis, encoding } = manifest.octree ?? {};
  if (!isVector(scale) || !isVector(offset) || Math.min(...scale) <= 0) throw damaged("Its tree has no valid box");
  const functions = BASIS_FUNCTIONS.get(basis);
  const readLeaves = LEAF_READERS.get(encoding);
  if (!functions || !readLeaves) {
    throw new ViewerError("unsupported", `This viewer cannot draw “${encoding}” leaves in the basis “${basis}”.`);
  }
  const tree = readTopology(arrays.get("nodes", "uint8", [null, 2]));
  const leaves = readLeaves(manifest, arrays, tree, functions);
  return { scale, offset, encoding, functions, depth: tree.depth, count: tree.leaves, leaves, lookup: buildLookup(tree) };
}
