// Shades uncompressed leaves: float16 coefficients, indexed [channel][basis function], two per word.

uniform sampler2D density;
uniform isampler2D planes[PLANES];

layout(std140) uniform Units { vec4 densityUnit; };

void prepareVertex(vec3 direction) {}

void prepareFragment(vec3 direction) { evaluateBasis(direction); }

ivec2 fetchLeaf(int index) { return TEXEL(index, LEAF_LOG2_WIDTH); }

float leafDensity(ivec2 texel) { return densityUnit.x * texelFetch(density, texel, 0).r; }

vec3 leafLogit(ivec2 texel) {
  ivec4 words[PLANES];
#define FETCH(p) words[p] = texelFetch(planes[p], texel, 0);
  EACH_PLANE(FETCH)
#define COEFFICIENT(i) unpackHalf2x16(uint(words[(i) / 8][(i) / 2 % 4]))[(i) % 2]
#define TERM(b) + Y[b] * vec3(COEFFICIENT(b), COEFFICIENT(BASIS_SIZE + b), COEFFICIENT(2 * BASIS_SIZE + b))
  return vec3(0) EACH_BASIS(TERM);
}
