// What the shaders of all methods share: the camera, and the ends of the inspect modes.

precision highp float;
precision highp int;

const float MIN_TRANSMITTANCE = 0.01; // of the light left

uniform vec3 right, up, forward;
uniform vec2 viewportSize;

vec3 rayDirection(vec2 screenPos) { return normalize(forward + screenPos.x * right + screenPos.y * up); }

float minComponent(vec3 v) { return min(min(v.x, v.y), v.z); }
float maxComponent(vec3 v) { return max(max(v.x, v.y), v.z); }

// Where a word of eight skips holds that for the octant in which a ray heads.
int octantShift(vec3 dirPositive) { return 28 - int(dot(dirPositive, vec3(16, 8, 4))); }

vec3 hueColour(float angle) { return 0.68 + 0.3 * cos(angle + vec3(0.7, 2.8, 4.9)); }

// Pale yellow through red to dark violet, ever darker, so that it also reads in grey.
vec3 depthColour(float x) {
  vec3 near = mix(vec3(0.99, 0.91, 0.55), vec3(0.96, 0.47, 0.25), clamp(3. * x, 0., 1.));
  vec3 middle = mix(near, vec3(0.62, 0.16, 0.48), clamp(3. * x - 1., 0., 1.));
  return mix(middle, vec3(0.1, 0.06, 0.28), clamp(3. * x - 2., 0., 1.));
}

// A factor that shows a colour's lightness through another hue.
float shadingFactor(vec3 colour) { return mix(0.5, 1.15, sqrt(dot(colour, vec3(0.3, 0.6, 0.1)))); }

vec4 encodeFloat(float value) { return vec4((uvec4(floatBitsToUint(value)) >> uvec4(0, 8, 16, 24)) & 255u) / 255.; }

