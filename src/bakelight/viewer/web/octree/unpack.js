// From a packed file's stream to each leaf's bytes. docs/formats.md specifies the stream.

import { damaged } from "../errors.js";
import { Reader, SYMBOLS, signed } from "../loading/range.js";

const STEPS = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64];
const [GRADES, KINDS, NEIGHBOURS, ACTIVITIES, EXTENTS] = [STEPS.length, 7, 4, 5, 5];
const EXTENT_CONTEXTS = 3 * GRADES;
const RESIDUAL_CONTEXTS = EXTENT_CONTEXTS + 2 * GRADES * EXTENTS * ACTIVITIES;
const CONTEXTS = RESIDUAL_CONTEXTS + 2 * KINDS * (GRADES / 2) * NEIGHBOURS * ACTIVITIES;
const [DENSITY, BASE_CHANNELS] = [3, 4];

/** The density bytes and the terms of some nodes or leaves. @param {number} count @param {number} groups */
function rows(count, groups) {
  const words = new Int32Array(count * groups);
  return { words, terms: new Uint8Array(words.buffer), density: new Uint8Array(count) };
}

/**
 * @param {import("../loading/bake.js").Arrays} arrays @param {import("./topology.js").Topology} tree
 * @param {number} groups
 * @returns {{density: Uint8Array, terms: Uint8Array}} one byte a leaf, and four a leaf for each group of terms
 */
export function unpackLeaves(arrays, tree, groups) {
  const listed = arrays.get("places", "uint8", [null]);
  const fits = listed.length >= 3 && listed.length <= 4 * groups && listed.every((place) => place < 4 * groups);
  if (!fits) throw damaged("Its tables are out of range");
  const [places, shifts] = [listed, arrays.get("shifts", "uint8", [listed.length])].map((terms) =>
    Uint8Array.of(...terms.subarray(0, DENSITY), 0, ...terms.subarray(DENSITY)),
  );
  const kinds = places.map((_, channel) => Math.min(channel < BASE_CHANNELS ? channel : 3 + (channel >> 2), KINDS - 1));
  const stream = arrays.get("stream", "uint8", [null]);
  const reader = new Reader(stream, arrays.get("frequencies", "uint16", [CONTEXTS, SYMBOLS]));
  const { masks } = tree;
  const [nodes, leaves] = [rows(masks.length / 2, groups), rows(tree.leaves, groups)];
  nodes.terms.fill(128, 0, 4 * groups);
  nodes.density[0] = 128;

  const [latest, earlier] = [new Int32Array(places.length), new Int32Array(places.length)];
  const grades = new Int32Array(3);
  let [nextNode, nextLeaf, extent] = [1, 0, 0];
  for (let node = 0; node < masks.length / 2; node++) {
    for (let set = 0; set < 3; set++) grades[set] = Math.min(reader.read(set * GRADES + grades[0]), GRADES - 1);
    for (let slots = masks[2 * node] | masks[2 * node + 1]; slots; slots &= slots - 1) {
      const isLeaf = masks[2 * node + 1] & slots & -slots ? 1 : 0;
      const { words, terms, density } = isLeaf ? leaves : nodes;
      const row = isLeaf ? nextLeaf++ : nextNode++;
      for (let group = 0; group < groups; group++) words[row * groups + group] = nodes.words[node * groups + group];
      for (let channel = 0, end = BASE_CHANNELS, activity = 0; channel < end; channel++) {
        const grade = grades[channel < DENSITY ? 0 : channel === DENSITY ? 1 : 2];
        let context = (isLeaf * KINDS + kinds[channel]) * (GRADES / 2) + (grade >> 1);
        context = context * NEIGHBOURS + Math.min(latest[channel] + earlier[channel], NEIGHBOURS - 1);
        context = context * ACTIVITIES + Math.min((activity + 1) >> 1, ACTIVITIES - 1);
        const residual = signed(reader.read(RESIDUAL_CONTEXTS + context));
        const change = residual * (STEPS[grade] >> shifts[channel] || 1);
        earlier[channel] = latest[channel];
        latest[channel] = Math.abs(residual);
        activity = ((3 * activity) >> 2) + 2 * latest[channel];
        if (channel !== DENSITY) {
          terms[4 * groups * row + places[channel]] += change;
          continue;
        }
        density[row] = nodes.density[node] + change;
        context = (isLeaf * GRADES + grades[2]) * EXTENTS + Math.min(extent, EXTENTS - 1);
        extent = reader.read(EXTENT_CONTEXTS + context * ACTIVITIES + Math.min((activity + 1) >> 1, ACTIVITIES - 1));
        end = Math.min(BASE_CHANNELS + 4 * extent, places.length);
      }
    }
  }
  reader.requireEnd();
  return leaves;
}
