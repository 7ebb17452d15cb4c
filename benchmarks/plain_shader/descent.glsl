// The yardstick: the paper's traversal as written. Every step descends from the root through a table of eight
// children a node, across the whole unit cube. The leaves are stored and shaded as in the viewer.

uniform isampler2D nodes; // a slot holds its child's number, 0 if empty, or -1 - leaf
uniform vec3 eye, toGrid;
uniform vec4 background;

out vec4 pixel;

void main() {
  vec3 viewDirection = directionAt(2. * gl_FragCoord.xy / pictureSize - 1.);
  vec3 scaled = viewDirection * toGrid / GRID_SIDE;
  float toWorld = 1. / length(scaled);
  vec3 origin = eye / GRID_SIDE, direction = scaled * toWorld, inverse = 1. / (direction + 1e-9);
  float t = max(most(min(-origin * inverse, (1. - origin) * inverse)), 0.);
  float far = least(max(-origin * inverse, (1. - origin) * inverse));
  shadePixel(viewDirection);

  vec3 sum = vec3(0);
  float light = 1.;
  while (t < far) {
    vec3 point = clamp(origin + t * direction, 0., 1. - 1e-6);
    float side = 1.;
    int child = 0;
    do {
      vec3 upper = floor(2. * point);
      point = 2. * point - upper;
      side *= 0.5;
      int slot = 8 * child + int(dot(upper, vec3(4, 2, 1)));
      child = texelFetch(nodes, TEXEL(slot, NODE_ROW_BITS), 0).r;
    } while (child > 0);
    float segment = side * least(max(-point * inverse, (1. - point) * inverse)) + 1e-5;
    if (child < 0) {
      ivec2 leaf = leafAt(-1 - child);
      float weight = light * (1. - exp(-densityOf(leaf) * segment * toWorld));
      sum += weight / (1. + exp(-logitOf(leaf)));
      light -= weight;
      if (light <= 0.01) {
        sum /= 1. - light;
        light = 0.;
        break;
      }
    }
    t += segment;
  }
  pixel = vec4(sum, 1. - light) + light * background;
}
