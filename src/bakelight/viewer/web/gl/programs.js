// An LRU cache of shader programs for each context. Programs outlive scenes, so they can be compiled during decoding.

import { ViewerError } from "../errors.js";

const MAX_CACHED_PROGRAMS = 16;

/**
 * @typedef {{vertex: string, fragment: string}} Shaders
 * @typedef {object} Program
 * @property {WebGLProgram} program
 * @property {Map<string, WebGLUniformLocation | null>} uniforms
 * @property {string[]} samplers in the order of their texture units
 */

/** Programs by source text, most recently used last. @type {WeakMap<WebGL2RenderingContext, Map<string, Program>>} */
const CACHES = new WeakMap();

/**
 * Makes a program current, compiling it unless it is cached.
 * @param {WebGL2RenderingContext} gl @param {Shaders} shaders @param {Defines} defines
 */
export function useProgram(gl, { vertex, fragment }, defines) {
  const macros = Object.entries(defines).map(([name, value]) => `#define ${name} ${value}\n`);
  const sources = [vertex, fragment].map((body) => `#version 300 es\n${macros.join("")}${body}`);
  const key = sources.join("");
  const cache = CACHES.get(gl) ?? new Map();
  /** @type {Program} */
  const entry = cache.get(key) ?? reflect(gl, link(gl, sources));
  cache.delete(key);
  CACHES.set(gl, cache.set(key, entry));
  if (cache.size > MAX_CACHED_PROGRAMS) {
    const [[oldest, { program }]] = cache;
    gl.deleteProgram(program);
    cache.delete(oldest);
  }
  gl.useProgram(entry.program);
  return entry;
}

/**
 * Compiles and links a program.
 * @param {WebGL2RenderingContext} gl @param {string[]} sources of the vertex and the fragment shader
 */
function link(gl, sources) {
  const program = gl.createProgram();
  const shaders = [gl.VERTEX_SHADER, gl.FRAGMENT_SHADER].flatMap((type, index) => {
    const shader = gl.createShader(type);
    if (!shader) return [];
    gl.shaderSource(shader, sources[index]);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
    return [shader];
  });
  gl.linkProgram(program);
  if (!gl.getProgramParameter(program, gl.LINK_STATUS) && !gl.isContextLost()) {
    const log = shaders.map((shader) => gl.getShaderInfoLog(shader)).join("") || gl.getProgramInfoLog(program);
    throw new ViewerError("webgl", `Its graphics driver refused the viewer's shader: ${log}`);
  }
  for (const shader of shaders) gl.deleteShader(shader);
  return program;
}

/**
 * Looks up a program's uniforms, with one entry per array element, and assigns each sampler a texture unit.
 * @param {WebGL2RenderingContext} gl @param {WebGLProgram} program
 */
function reflect(gl, program) {
  /** @type {number[]} */
  const samplerTypes = [gl.SAMPLER_2D, gl.SAMPLER_3D, gl.INT_SAMPLER_2D, gl.INT_SAMPLER_3D];
  /** @type {Program} */
  const reflection = { program, uniforms: new Map(), samplers: [] };
  gl.useProgram(program);
  for (let index = 0, count = gl.getProgramParameter(program, gl.ACTIVE_UNIFORMS); index < count; index++) {
    const uniform = gl.getActiveUniform(program, index);
    for (let element = 0; uniform && element < uniform.size; element++) {
      const name = uniform.name.replace("[0]", `[${element}]`);
      const location = gl.getUniformLocation(program, name);
      if (!location) break; // members of a uniform block have no location
      if (samplerTypes.includes(uniform.type)) gl.uniform1i(location, reflection.samplers.push(name) - 1);
      else reflection.uniforms.set(name, location);
    }
  }
  return reflection;
}
