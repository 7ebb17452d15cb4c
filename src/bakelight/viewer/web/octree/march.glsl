// Composites the leaves along a ray, front to back, as the Python renderer does.

#define COLOUR 0
#define DEPTH 1
#define CELLS 2
#define DISTANCE 3

const float OVERSTEP = 1e-5 * GRID_SIDE; // carries a ray into the next cell, and counts towards opacity

uniform vec3 clipLow, clipHigh; // grid space
uniform vec4 background;        // premultiplied

out vec4 fragColour;

// A leaf in the hue of its level. Once it is a few pixels wide, it gets shaded faces and dark edges.
vec3 cellColour(Cell cell, vec3 colour, float pixelWidth) {
  vec3 toFace = min(cell.within, 1. - cell.within) * cell.side / pixelWidth;
  float toEdge = toFace.x + toFace.y + toFace.z - minComponent(toFace) - maxComponent(toFace);
  float face = toFace.x == minComponent(toFace) ? 0.7 : toFace.y == minComponent(toFace) ? 0.85 : 1.;
  float cube = face * mix(0.35, 1., smoothstep(0.3, 1., toEdge));
  float level = float(GRID_LEVEL) - log2(cell.side);
  vec3 hue = hueColour(1.7 * level);
  return min(hue * shadingFactor(colour) * mix(0.9, cube, smoothstep(1.5, 5., cell.side / pixelWidth)), 1.);
}

void main() {
  vec3 viewDirection = rayDirection(2. * gl_FragCoord.xy / viewportSize - 1.);
  float pixelAngle = 2. * length(up) / viewportSize.y;
  Course course = courseOf(viewDirection);
  vec3 scaled = course.direction * toGrid;
  float fromGrid = inversesqrt(dot(scaled, scaled));

  Ray ray;
  ray.direction = scaled * fromGrid;
  ray.dirPositive = step(0., ray.direction);
  ray.invAbsDir = 1. / max(abs(ray.direction), 1e-9);
  vec3 invDir = (2. * ray.dirPositive - 1.) * ray.invAbsDir;
  float start = max(maxComponent((mix(clipHigh, clipLow, ray.dirPositive) - course.origin) * invDir), 0.);
#if CROPPED
  vec2 cropRange = intersectCrop(viewDirection);
  start = max(start, alongAt(course, cropRange.x) / fromGrid);
#endif
  // Measuring from the box keeps t small, so that a step is never lost to rounding however far the eye is.
  ray.origin = course.origin + start * ray.direction;
  float far = minComponent((mix(clipLow, clipHigh, ray.dirPositive) - ray.origin) * invDir);
#if CROPPED
  far = min(far, alongAt(course, cropRange.y) / fromGrid - start);
#endif
  // From absurdly far, rounding lands a ray beside the box, where its march would never end.
  bool lands = maxComponent(abs(ray.origin - clamp(ray.origin, clipLow, clipHigh))) < 1.;
  far = course.enters && lands ? min(far, 2. * GRID_SIDE) : 0.;
  // A march through the whole cube would have overstepped into the box, unless the box begins at the cube's face.
  bool oversteps = start > 0. && maxComponent(abs(ray.origin / GRID_SIDE - 0.5)) < 0.49999;
  float t = oversteps ? OVERSTEP : 0.;

  prepareLookup(ray);
  shadePixel(viewDirection);

  vec3 sum = vec3(0);
  float transmittance = 1.;
  while (t < far && transmittance > MIN_TRANSMITTANCE) {
    // Crossing empty space has a loop of its own, so that neighbouring rays reach the costly part together.
    Cell cell;
    do {
      cell = locate(ray, t);
      t += cell.exit + OVERSTEP;
    } while (cell.leaf == EMPTY && t < far);
    if (cell.leaf == EMPTY) break;

    ivec2 leaf = leafAt(cell.leaf);
    float crossed = cell.exit + OVERSTEP;
#if CROPPED
    crossed -= max(t - far, 0.);
#endif
    float weight = transmittance * (1. - exp(-densityOf(leaf) * crossed * fromGrid));
    transmittance -= weight;
#if OUTPUT == DEPTH || OUTPUT == DISTANCE
    sum.x += weight * (start + t - 0.5 * cell.exit) * fromGrid;
#else
    vec3 colour = 1. / (1. + exp(-logitOf(leaf)));
#if OUTPUT == CELLS
    colour = cellColour(cell, colour, pixelAngle * spreadAt(start + t));
#endif
    sum += weight * colour;
#endif
  }

  float alpha = transmittance > MIN_TRANSMITTANCE ? 1. - transmittance : 1.;
  vec3 average = sum / max(1. - transmittance, 1e-6);
#if OUTPUT == DISTANCE
  fragColour = encodeFloat(alpha > 0.5 ? distanceAt(course, average.x) : 0.);
#else
#if OUTPUT == DEPTH
  average = depthColour(depthAt(course, average.x));
#endif
  fragColour = vec4(average, 1) * alpha + (1. - alpha) * background;
#endif
}
