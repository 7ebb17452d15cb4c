// A context's shader programs. They outlive a scene, so that one can be compiled before the scene's textures exist.

import { ViewerError } from "../errors.js";

const MOST_KEPT = 16;

/**
 * @typedef {{vertex: string, fragment: string}} Shaders
 * @typedef {object} Program
 * @property {WebGLProgram} program
 * @property {Map<string, WebGLUniformLocation | null>} uniforms
 * @property {string[]} samplers in the order of their texture units
 */

/** By their source, the last used last. @type {WeakMap<WebGL2RenderingContext, Map<string, Program>>} */
const KEPT = new WeakMap();

/** Makes a program current. @param {WebGL2RenderingContext} gl @param {Shaders} shaders @param {Defines} defines */
export function useProgram(gl, { vertex, fragment }, defines) {
  const macros = Object.entries(defines).map(([name, value]) => `#define ${name} ${value}\n`);
  const sources = [vertex, fragment].map((body) => `#version 300 es\n${macros.join("")}${body}`);
  const key = sources.join("");
  const kept = KEPT.get(gl) ?? new Map();
  /** @type {Program} */
  const wanted = kept.get(key) ?? describe(gl, link(gl, sources));
  kept.delete(key);
  KEPT.set(gl, kept.set(key, wanted));
  if (kept.size > MOST_KEPT) {
    const [[oldest, { program }]] = kept;
    gl.deleteProgram(program);
    kept.delete(oldest);
  }
  gl.useProgram(wanted.program);
  return wanted;
}

/** @param {WebGL2RenderingContext} gl @param {string[]} sources of the vertex and the fragment shader */
function link(gl, sources) {
  const program = gl.createProgram();
  const stages = [gl.VERTEX_SHADER, gl.FRAGMENT_SHADER].flatMap((kind, index) => {
    const shader = gl.createShader(kind);
    if (!shader) return [];
    gl.shaderSource(shader, sources[index]);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
    return [shader];
  });
  gl.linkProgram(program);
  if (!gl.getProgramParameter(program, gl.LINK_STATUS) && !gl.isContextLost()) {
    const log = stages.map((shader) => gl.getShaderInfoLog(shader)).join("") || gl.getProgramInfoLog(program);
    throw new ViewerError("webgl", `Its graphics driver refused the viewer's shader: ${log}`);
  }
  for (const shader of stages) gl.deleteShader(shader);
  return program;
}

/**
 * Finds the uniforms, an array's by their elements, and gives each sampler a unit.
 * @param {WebGL2RenderingContext} gl @param {WebGLProgram} program
 */
function describe(gl, program) {
  /** @type {number[]} */
  const samplerTypes = [gl.SAMPLER_2D, gl.SAMPLER_3D, gl.INT_SAMPLER_2D, gl.INT_SAMPLER_3D];
  /** @type {Program} */
  const described = { program, uniforms: new Map(), samplers: [] };
  gl.useProgram(program);
  for (let index = 0, count = gl.getProgramParameter(program, gl.ACTIVE_UNIFORMS); index < count; index++) {
    const found = gl.getActiveUniform(program, index);
    for (let element = 0; found && element < found.size; element++) {
      const name = found.name.replace("[0]", `[${element}]`);
      const location = gl.getUniformLocation(program, name);
      if (!location) break; // it is in a block
      if (samplerTypes.includes(found.type)) gl.uniform1i(location, described.samplers.push(name) - 1);
      else described.uniforms.set(name, location);
    }
  }
  return described;
}
