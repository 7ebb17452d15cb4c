// The deferred MLP. Its weights are rows of 16, as in the file.

layout(std140) uniform Deferred { mat4 rows[56]; };

const int DIRECTION = 7, SINES = 10, COSINES = 22, FIRST_BIAS = 34, SECOND = 35, SECOND_BIAS = 51, LAST = 52;

mat4 weighted(int row, vec3 inputs) { return rows[row] * inputs.x + rows[row + 1] * inputs.y + rows[row + 2] * inputs.z; }
mat4 weighted(int row, vec4 inputs) { return weighted(row, inputs.xyz) + rows[row + 3] * inputs.w; }
mat4 rectified(mat4 m) { return mat4(max(m[0], 0.), max(m[1], 0.), max(m[2], 0.), max(m[3], 0.)); }
float product(mat4 a, mat4 b) { return dot(a[0], b[0]) + dot(a[1], b[1]) + dot(a[2], b[2]) + dot(a[3], b[3]); }

vec3 specular(vec3 colour, vec4 features, vec3 direction) {
  mat4 first = rows[FIRST_BIAS] + weighted(0, colour) + weighted(3, features) + weighted(DIRECTION, direction);
  // With no loops, every row has a constant address.
#define WAVE(row, f, l) + weighted(row + 3 * l, f(float(1 << l) * direction))
#define OCTAVE(l) WAVE(SINES, sin, l) WAVE(COSINES, cos, l)
  first = rectified(first OCTAVE(0) OCTAVE(1) OCTAVE(2) OCTAVE(3));
#define FOUR(n) + weighted(SECOND + 4 * n, first[n])
  mat4 second = rows[SECOND_BIAS] FOUR(0) FOUR(1) FOUR(2) FOUR(3);
  second = rectified(second);
  vec3 logits = vec3(product(second, rows[LAST]), product(second, rows[LAST + 1]), product(second, rows[LAST + 2]));
  return sigmoid(vec4(logits, 0) + rows[LAST + 3][0]).rgb;
}

