// Spherical Gaussians: exp(λ(μ·v − 1)) / FUNCTIONS.

uniform vec2 bands; // weights of each lobe's mean over the sphere and of the rest of it
uniform vec4 gaussians[FUNCTIONS]; // λ, then μ
uniform float lobeMeans[FUNCTIONS];

float Y[FUNCTIONS];

void evaluateBasis(vec3 direction) {
  for (int b = 0; b < FUNCTIONS; b++) {
    float lobe = exp(gaussians[b].x * (dot(gaussians[b].yzw, direction) - 1.));
    Y[b] = dot(bands, vec2(lobeMeans[b], lobe - lobeMeans[b])) / float(FUNCTIONS);
  }
}
