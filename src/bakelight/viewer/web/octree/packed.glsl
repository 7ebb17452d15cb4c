// Leaves of bytes: a density code, and a word of four terms for each group.
//
//   logit = mean·Y + Σ_group tint · Σ_term byte · (lobe·Y)
//
// Y depends only on the ray, so it is folded into the lobes beforehand, and a leaf costs one dot product a group.
// The folded lobes are smooth across the screen, so the vertex shader finds them at the corners of small tiles.

uniform usampler2D density;
uniform isampler2D planes[PLANES];

layout(std140) uniform Codebook {
  vec4 densityTable[256];
  vec4 tints[GROUPS];
  vec4 mean[FUNCTIONS];
  vec4 lobes[GROUPS * FUNCTIONS];
};

VARYING vec3 meanLogit;
VARYING vec4 folded[GROUPS];

void shadePixel(vec3 direction) {}

#ifdef CORNERS
void shadeCorner(vec3 direction) {
  evaluateBasis(direction);
#define MEAN(b) + Y[b] * mean[b].rgb
  meanLogit = vec3(0) EACH_FUNCTION(MEAN);
#define LOBE(b) + Y[b] * lobes[first + b]
#define FOLD(g) { const int first = g * FUNCTIONS; folded[g] = vec4(0) EACH_FUNCTION(LOBE); }
  EACH_GROUP(FOLD)
}
#endif

float densityAt(ivec2 texel) { return densityTable[texelFetch(density, texel, 0).r].x; }

vec3 logitAt(ivec2 texel) {
  const ivec4 BYTES = ivec4(0xff, 0xff00, 0xff0000, ~0xffffff); // left in place: the lobes carry the scale
  ivec4 words[PLANES];
#define FETCH(p) words[p] = texelFetch(planes[p], texel, 0);
  EACH_PLANE(FETCH)
#define GROUP(g) + tints[g].rgb * dot(vec4(words[g / 4][g % 4] & BYTES), folded[g])
  return meanLogit EACH_GROUP(GROUP);
}
