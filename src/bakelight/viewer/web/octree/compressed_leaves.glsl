// Shades compressed leaves, whose byte records decompression.js describes.
//
//   logit = mean·Y + Σ_tint tint · Σ_term byte · (lobe·Y)
//
// The basis Y depends only on the ray, so lobe·Y is computed once and each term costs one multiply. It varies smoothly
// across the screen, so the vertex shader evaluates it at the corners of small tiles.

uniform isampler2D leaves, primary, secondary;

layout(std140) uniform Codebook {
  vec4 tints[TINTS];
  vec4 mean[BASIS_SIZE];
  vec4 lobes[TERM_VECTORS * BASIS_SIZE];
};

VARYING vec3 meanLogit;
VARYING vec4 lobeValues[TERM_VECTORS];

void prepareFragment(vec3 direction) {}

#ifdef VERTEX_SHADER
void prepareVertex(vec3 direction) {
  evaluateBasis(direction);
#define MEAN(b) + Y[b] * mean[b].rgb
  meanLogit = vec3(0) EACH_BASIS(MEAN);
#define LOBE(b) + Y[b] * lobes[first + b]
#define EVALUATE(f) { const int first = f * BASIS_SIZE; lobeValues[f] = vec4(0) EACH_BASIS(LOBE); }
  EACH_TERM_VECTOR(EVALUATE)
}
#endif

ivec2 fetchLeaf(int index) { return texelFetch(leaves, TEXEL(index, LEAF_LOG2_WIDTH), 0).rg; }

float leafDensity(ivec2 leaf) { return intBitsToFloat(((leaf.x >> 1) & 0x7f800000) | ((leaf.y & 255) << 15)); }

vec3 leafLogit(ivec2 leaf) {
  const ivec4 BYTES = ivec4(0xff, 0xff00, 0xff0000, ~0xffffff); // not shifted: the lobes include the scale
  float tintWeights[TINTS];
#define CLEAR(tint) tintWeights[tint] = 0.;
  EACH_TINT(CLEAR)
  ivec4 words[3]; // the current record
#define ADD(term, offset, tint) tintWeights[tint] += float(words[offset / 16][offset / 4 % 4] & BYTES[offset % 4]) * lobeValues[term / 4][term % 4];
  words[0].x = leaf.x;
  EACH_BASE_TERM(ADD)
  words[0] = texelFetch(primary, TEXEL(wordIndex(leaf.y), LEAF_LOG2_WIDTH), 0);
  EACH_PRIMARY_TERM(ADD)
  int first = SECONDARY_TEXELS * words[0].w;
#define FETCH(n) words[n] = texelFetch(secondary, TEXEL(first + n, LEAF_LOG2_WIDTH), 0);
#if SECONDARY_TEXELS > 0
  FETCH(0)
#endif
#if SECONDARY_TEXELS > 1
  FETCH(1)
#endif
#if SECONDARY_TEXELS > 2
  FETCH(2)
#endif
  EACH_SECONDARY_TERM(ADD)
#define TINT(tint) + tintWeights[tint] * tints[tint].rgb
  return meanLogit EACH_TINT(TINT);
}
