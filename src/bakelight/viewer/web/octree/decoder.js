// The octree's decoder, which runs in the worker. It turns a file's arrays into texture data.

import { ViewerError, damaged } from "../errors.js";
import { isPositive, isRotation, isVector } from "../vector.js";
import { readCompressedLeaves } from "./compressed_leaves.js";
import { prepareLookup } from "./lookup.js";
import { readPlainLeaves } from "./plain_leaves.js";
import { readTopology } from "./topology.js";

const BASIS = /^(sh|sg)(1|4|9|16|25)$/;
const LEAF_READERS = new Map([
  ["sh plain", readPlainLeaves],
  ["sh packed", readCompressedLeaves],
  ["sg plain", readPlainLeaves],
]);

/**
 * @typedef {ReturnType<typeof decodeOctree>["data"]} Octree
 * @typedef {{rotation: Vec3[], centre: Vec3, near: number, focal: number[]}} Ndc
 * @typedef {{buildTextures: () => Textures, uniformBlock: Float32Array, defines: Defines}} LeafData the inputs of a leaf shader
 * @typedef {import("../loading/container.js").BakeArrays} BakeArrays
 * @typedef {(manifest: Manifest, arrays: BakeArrays, tree: import("./topology.js").Topology, basisSize: number) => LeafData} LeafReader
 */

/**
 * Validates the tree, and returns its description and a function that builds its textures.
 * @param {Manifest} manifest @param {BakeArrays} arrays
 */
export function decodeOctree(manifest, arrays) {
  /** @type {{scale: Vec3, offset: Vec3, basis: string, encoding: "plain" | "packed", ndc?: Ndc}} */
  const { scale, offset, basis, encoding, ndc } = manifest.octree ?? {};
  if (!isVector(scale) || !isVector(offset) || !scale.every(isPositive)) throw damaged("Its tree has no valid box");
  if (typeof basis !== "string" || typeof encoding !== "string") throw damaged("Its tree has no basis or encoding");
  if (ndc && !isNdc(ndc)) throw damaged("Its forward-facing tree has no valid reference camera");
  const [, family, size] = BASIS.exec(basis) ?? [];
  const readLeaves = LEAF_READERS.get(`${family} ${encoding}`);
  if (!readLeaves) {
    throw new ViewerError("unsupported", `This viewer cannot draw “${encoding}” leaves in the basis “${basis}”.`);
  }
  const basisSize = Number(size);
  const gaussians = family === "sg" ? arrays.get("gaussians", "float32", [basisSize, 4]) : null;
  const tree = readTopology(arrays.get("nodes", "uint8", [null, 2]));
  const { buildTextures: buildLeafTextures, ...leaves } = readLeaves(manifest, arrays, tree, basisSize);
  const { buildTextures: buildLookupTextures, ...lookup } = prepareLookup(tree);
  const { depth, leaves: count } = tree;
  return {
    data: { scale, offset, ndc, basis, encoding, basisSize, gaussians, depth, count, leaves, lookup },
    buildTextures: () => ({ ...buildLeafTextures(), ...buildLookupTextures() }),
  };
}

/** @param {Ndc} ndc */
function isNdc({ rotation, centre, near, focal }) {
  return (
    isRotation(rotation) &&
    isVector(centre) &&
    Array.isArray(focal) &&
    focal.length === 2 &&
    [near, ...focal].every(isPositive)
  );
}
