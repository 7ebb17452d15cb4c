// Code shared by all shaders: ray generation, and colour maps for the inspect modes.

precision highp float;
precision highp int;

const float MIN_TRANSMITTANCE = 0.01; // a ray terminates below this

uniform vec3 right, up, forward;
uniform vec2 viewportSize;

// Returns the unit direction of the ray through a screen position in [-1, 1]².
vec3 rayDirection(vec2 screenPos) { return normalize(forward + screenPos.x * right + screenPos.y * up); }

float minComponent(vec3 v) { return min(min(v.x, v.y), v.z); }
float maxComponent(vec3 v) { return max(max(v.x, v.y), v.z); }

// Returns the bit offset of a ray's direction octant in a word of eight skip distances (see skip_distances.js).
int octantShift(vec3 dirPositive) { return 28 - int(dot(dirPositive, vec3(16, 8, 4))); }

vec3 hueColour(float angle) { return 0.68 + 0.3 * cos(angle + vec3(0.7, 2.8, 4.9)); }

// Maps [0, 1] from pale yellow through red to dark violet. Luminance falls steadily, so it also reads in greyscale.
vec3 depthColour(float x) {
  vec3 near = mix(vec3(0.99, 0.91, 0.55), vec3(0.96, 0.47, 0.25), clamp(3. * x, 0., 1.));
  vec3 middle = mix(near, vec3(0.62, 0.16, 0.48), clamp(3. * x - 1., 0., 1.));
  return mix(middle, vec3(0.1, 0.06, 0.28), clamp(3. * x - 2., 0., 1.));
}

// Returns a factor that shades a false colour by the luminance of the true one.
float shadingFactor(vec3 colour) { return mix(0.5, 1.15, sqrt(dot(colour, vec3(0.3, 0.6, 0.1)))); }

// Encodes a float's four bytes as an RGBA8 colour, for reading back.
vec4 encodeFloat(float value) { return vec4((uvec4(floatBitsToUint(value)) >> uvec4(0, 8, 16, 24)) & 255u) / 255.; }

