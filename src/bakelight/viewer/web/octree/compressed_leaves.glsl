// Leaves of bytes, in the records that decompression.js describes.
//
//   logit = mean·Y + Σ_tint tint · Σ_term byte · (lobe·Y)
//
// Y depends only on the ray, so it is folded into the lobes beforehand, and a term costs one product.
// The folded lobes are smooth across the screen, so the vertex shader finds them at the corners of small tiles.

uniform isampler2D leaves, strong, faint;

layout(std140) uniform Codebook {
  vec4 tints[TINTS];
  vec4 mean[FUNCTIONS];
  vec4 lobes[FOURS * FUNCTIONS];
};

VARYING vec3 meanLogit;
VARYING vec4 folded[FOURS];

void shadePixel(vec3 direction) {}

#ifdef CORNERS
void shadeCorner(vec3 direction) {
  evaluateBasis(direction);
#define MEAN(b) + Y[b] * mean[b].rgb
  meanLogit = vec3(0) EACH_FUNCTION(MEAN);
#define LOBE(b) + Y[b] * lobes[first + b]
#define FOLD(f) { const int first = f * FUNCTIONS; folded[f] = vec4(0) EACH_FUNCTION(LOBE); }
  EACH_FOUR(FOLD)
}
#endif

ivec2 leafAt(int index) { return texelFetch(leaves, TEXEL(index, LEAF_LOG2_WIDTH), 0).rg; }

float densityOf(ivec2 leaf) { return intBitsToFloat(((leaf.x >> 1) & 0x7f800000) | ((leaf.y & 255) << 15)); }

vec3 logitOf(ivec2 leaf) {
  const ivec4 BYTES = ivec4(0xff, 0xff00, 0xff0000, ~0xffffff); // left in place: the lobes carry the scale
  float amounts[TINTS];
#define CLEAR(tint) amounts[tint] = 0.;
  EACH_TINT(CLEAR)
  ivec4 words[3]; // the record in hand
#define ADD(term, at, tint) amounts[tint] += float(words[at / 16][at / 4 % 4] & BYTES[at % 4]) * folded[term / 4][term % 4];
  words[0].x = leaf.x;
  EACH_BASE_TERM(ADD)
  words[0] = texelFetch(strong, TEXEL(indexIn(leaf.y), LEAF_LOG2_WIDTH), 0);
  EACH_STRONG_TERM(ADD)
  int first = FAINT_TEXELS * words[0].w;
#define FETCH(n) words[n] = texelFetch(faint, TEXEL(first + n, LEAF_LOG2_WIDTH), 0);
#if FAINT_TEXELS > 0
  FETCH(0)
#endif
#if FAINT_TEXELS > 1
  FETCH(1)
#endif
#if FAINT_TEXELS > 2
  FETCH(2)
#endif
  EACH_FAINT_TERM(ADD)
#define TINT(tint) + amounts[tint] * tints[tint].rgb
  return meanLogit EACH_TINT(TINT);
}
