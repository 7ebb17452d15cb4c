// Spherical Gaussians: exp(λ(μ·v − 1)) / BASIS_SIZE.

uniform vec2 bandWeights; // weights of each lobe's mean over the sphere and of the rest of it
uniform vec4 gaussians[BASIS_SIZE]; // λ, then μ
uniform float lobeMeans[BASIS_SIZE];

float Y[BASIS_SIZE];

void evaluateBasis(vec3 direction) {
  for (int b = 0; b < BASIS_SIZE; b++) {
    float lobe = exp(gaussians[b].x * (dot(gaussians[b].yzw, direction) - 1.));
    Y[b] = dot(bandWeights, vec2(lobeMeans[b], lobe - lobeMeans[b])) / float(BASIS_SIZE);
  }
}
