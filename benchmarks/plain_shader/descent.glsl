// The baseline: the paper's traversal as written. Every step descends from the root through a table of eight children
// per node, across the whole unit cube. The leaves are stored and shaded as in the viewer.

uniform isampler2D nodes; // a slot holds its child's number, 0 if empty, or -1 - leaf
uniform vec3 eye, toGrid;
uniform vec4 background;

out vec4 fragColour;

void main() {
  vec3 viewDirection = rayDirection(2. * gl_FragCoord.xy / viewportSize - 1.);
  vec3 scaled = viewDirection * toGrid / GRID_SIDE;
  float toWorld = 1. / length(scaled);
  vec3 origin = eye / GRID_SIDE, direction = scaled * toWorld, invDir = 1. / (direction + 1e-9);
  float t = max(maxComponent(min(-origin * invDir, (1. - origin) * invDir)), 0.);
  float tMax = minComponent(max(-origin * invDir, (1. - origin) * invDir));
  prepareFragment(viewDirection);

  vec3 sum = vec3(0);
  float transmittance = 1.;
  while (t < tMax) {
    vec3 point = clamp(origin + t * direction, 0., 1. - 1e-6);
    float side = 1.;
    int child = 0;
    do {
      vec3 upper = floor(2. * point);
      point = 2. * point - upper;
      side *= 0.5;
      int slot = 8 * child + int(dot(upper, vec3(4, 2, 1)));
      child = texelFetch(nodes, TEXEL(slot, NODE_LOG2_WIDTH), 0).r;
    } while (child > 0);
    float segment = side * minComponent(max(-point * invDir, (1. - point) * invDir)) + 1e-5;
    if (child < 0) {
      ivec2 leaf = fetchLeaf(-1 - child);
      float weight = transmittance * (1. - exp(-leafDensity(leaf) * segment * toWorld));
      sum += weight / (1. + exp(-leafLogit(leaf)));
      transmittance -= weight;
      if (transmittance <= 0.01) {
        sum /= 1. - transmittance;
        transmittance = 0.;
        break;
      }
    }
    t += segment;
  }
  fragColour = vec4(sum, 1. - transmittance) + transmittance * background;
}
