// Composites the leaves along a ray, front to back, as the Python renderer does.

#define COLOUR 0
#define DEPTH 1
#define CELLS 2
#define DISTANCE 3

const float OVERSTEP = 1e-5 * GRID_SIDE; // carries a ray into the next cell, and counts towards opacity

uniform vec3 clipLow, clipHigh; // grid space
uniform vec4 background;        // premultiplied

out vec4 pixel;

// A leaf in the hue of its level. Once it is a few pixels wide, it gets shaded faces and dark edges.
vec3 cellColour(Cell cell, vec3 colour, float pixelWidth) {
  vec3 toFace = min(cell.within, 1. - cell.within) * cell.side / pixelWidth;
  float toEdge = toFace.x + toFace.y + toFace.z - least(toFace) - most(toFace);
  float face = toFace.x == least(toFace) ? 0.7 : toFace.y == least(toFace) ? 0.85 : 1.;
  float cube = face * mix(0.35, 1., smoothstep(0.3, 1., toEdge));
  float level = float(GRID_LEVEL) - log2(cell.side);
  vec3 hue = hueOf(1.7 * level);
  return min(hue * brightnessOf(colour) * mix(0.9, cube, smoothstep(1.5, 5., cell.side / pixelWidth)), 1.);
}

void main() {
  vec3 viewDirection = directionAt(2. * gl_FragCoord.xy / pictureSize - 1.);
  float pixelAngle = 2. * length(up) / pictureSize.y;
  Course course = courseOf(viewDirection);
  vec3 scaled = course.direction * toGrid;
  float fromGrid = inversesqrt(dot(scaled, scaled));

  Ray ray;
  ray.direction = scaled * fromGrid;
  ray.ahead = step(0., ray.direction);
  ray.slowness = 1. / max(abs(ray.direction), 1e-9);
  vec3 inverse = (2. * ray.ahead - 1.) * ray.slowness;
  float start = max(most((mix(clipHigh, clipLow, ray.ahead) - course.origin) * inverse), 0.);
#if CROPPED
  vec2 span = cropSpan(viewDirection);
  start = max(start, alongAt(course, span.x) / fromGrid);
#endif
  // Measuring from the box keeps t small, so that a step is never lost to rounding however far the eye is.
  ray.origin = course.origin + start * ray.direction;
  float far = least((mix(clipLow, clipHigh, ray.ahead) - ray.origin) * inverse);
#if CROPPED
  far = min(far, alongAt(course, span.y) / fromGrid - start);
#endif
  // From absurdly far, rounding lands a ray beside the box, where its march would never end.
  bool lands = most(abs(ray.origin - clamp(ray.origin, clipLow, clipHigh))) < 1.;
  far = course.enters && lands ? min(far, 2. * GRID_SIDE) : 0.;
  // A march through the whole cube would have overstepped into the box, unless the box begins at the cube's face.
  bool oversteps = start > 0. && most(abs(ray.origin / GRID_SIDE - 0.5)) < 0.49999;
  float t = oversteps ? OVERSTEP : 0.;

  prepareLookup(ray);
  shadePixel(viewDirection);

  vec3 sum = vec3(0);
  float light = 1.;
  while (t < far && light > OPAQUE_BELOW) {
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
    float weight = light * (1. - exp(-densityOf(leaf) * crossed * fromGrid));
    light -= weight;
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

  float alpha = light > OPAQUE_BELOW ? 1. - light : 1.;
  vec3 average = sum / max(1. - light, 1e-6);
#if OUTPUT == DISTANCE
  pixel = bytesOf(alpha > 0.5 ? distanceAt(course, average.x) : 0.);
#else
#if OUTPUT == DEPTH
  average = depthColour(depthAt(course, average.x));
#endif
  pixel = vec4(average, 1) * alpha + (1. - alpha) * background;
#endif
}
