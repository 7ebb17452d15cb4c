// Composites the samples along a ray, front to back, as the Python renderer does.

#define COLOUR 0
#define DIFFUSE 1
#define SPECULAR 2
#define FEATURES 3
#define DEPTH 4
#define CELLS 5
#define DISTANCE 6

const float LEAST_ALPHA = 0.5 / 255.;
const float FEATURE_RANGE = 7., DENSITY_RANGE = 14.;
const float LONGEST_SEGMENT = 7.; // the cube's diagonal; only rounding gives more
const int MOST_SEGMENTS = 16; // a ray has five, and a few more of no length where it grazes a border

uniform vec3 eye;               // in the scene's frame, as are the camera's axes
uniform float radius;           // world units in one of the scene's
uniform float stepInCells, near;
uniform vec3 clipLow, clipHigh; // in the unit cube
uniform vec3 ownBackground;     // what the deferred MLP sees behind the scene, even on a transparent page
uniform vec4 background;        // premultiplied

out vec4 fragColour;

// A hue for each block of the grid, and dark lines between them.
vec3 blockColour(vec3 point, vec3 colour) {
  vec3 place = point * (GRID_SIDE > 0 ? float(GRID_SIDE) / 8. : CELLS_ACROSS) - (GRID_SIDE > 0 ? 1. / 16. : 0.);
  vec3 hue = hueColour(dot(floor(place), vec3(1.7, 2.9, 4.3)));
  vec3 toFace = 0.5 - abs(fract(place) - 0.5);
  return min(hue * mix(0.5, 1., step(0.03, minComponent(toFace))) * shadingFactor(colour), 1.);
}

void main() {
  vec3 direction = rayDirection(2. * gl_FragCoord.xy / viewportSize - 1.);
  float stride = stepInCells * 0.5 / CELLS_ACROSS;
  float transmittance = 1., index = 0.5, passed = 0., t = near, weightedT = 0.;
  vec3 colour = vec3(0);
  vec4 features = vec4(0);
#if CROPPED
  vec2 cropRange = intersectCrop(direction);
#endif

  for (int count = 0; count < MOST_SEGMENTS && transmittance > MIN_TRANSMITTANCE; count++) {
    Segment segment = segmentFrom(eye, direction, t);
    vec3 dirPositive = step(0., segment.direction), invAbsDir = 1. / max(abs(segment.direction), 1e-9);
    float end = min(segment.size, LONGEST_SEGMENT);
#if CROPPED
    // Samples keep their places, so that what stays in the box looks as it did.
    index += max(ceil((passed + sizeUpTo(segment, cropRange.x)) / stride - index), 0.);
    end = min(end, sizeUpTo(segment, cropRange.y));
#endif
    float s = index * stride - passed;
    while (s < end && transmittance > MIN_TRANSMITTANCE) {
      // Crossing empty space has a loop of its own, so that neighbouring rays reach the costly part together.
      vec3 point, place;
      float clear, at;
      do {
        at = s;
        point = (segment.start + s * segment.direction) * 0.25 + 0.5;
        clear = clearAhead(point, dirPositive, invAbsDir);
#if SLICED
        if (clamp(point, clipLow, clipHigh) != point) clear = max(clear, 0.);
#endif
        // A little short, so that rounding never takes a leap past a sample on a cell's wall.
        index += floor(max(min(clear, segment.size - s) / stride - 0.01, 0.)) + 1.;
        s = index * stride - passed;
      } while (clear >= 0. && s < end);
      if (clear < 0. && findInAtlas(point, place)) {
        float reach = 1. / max(segment.inverseReach + at * segment.inverseReachSlope, 1e-6);
        float extent = stride * segment.tSlope * segment.inverseReach * reach * reach;
        vec4 raw = colourAndDensityAt(point, place);
        float alpha = 1. - exp(-exp(DENSITY_RANGE * raw.a - 1.) * extent);
        if (alpha > LEAST_ALPHA) {
          float weight = transmittance * alpha;
          transmittance -= weight;
          weightedT += weight * (segment.tStart + at * segment.tSlope * reach);
#if OUTPUT == CELLS
          colour += weight * blockColour(point, sigmoid(FEATURE_RANGE * raw).rgb);
#else
          colour += weight * sigmoid(FEATURE_RANGE * raw).rgb;
#endif
          features += weight * sigmoid(FEATURE_RANGE * featuresAt(point, place));
        }
      }
    }
    if (segment.isLast) break;
    passed += min(segment.size, LONGEST_SEGMENT);
    t = segment.tEnd;
  }

  float alpha = transmittance > MIN_TRANSMITTANCE ? 1. - transmittance : 1., share = alpha / max(1. - transmittance, 1e-6);
  float depth = weightedT / max(1. - transmittance, 1e-6);
  colour *= share;
  features *= share;
#if OUTPUT == DISTANCE
  fragColour = encodeFloat(alpha > 0.5 ? depth * radius : 0.);
#else
#if OUTPUT == COLOUR || OUTPUT == SPECULAR
  vec3 shine = specular(colour + (1. - alpha) * ownBackground, features, direction);
  colour = OUTPUT == COLOUR ? colour + shine : shine;
#elif OUTPUT == FEATURES
  colour = mix(features.rgb, features.aaa, 0.25);
#elif OUTPUT == DEPTH
  colour = alpha * depthColour(log(max(depth / (0.5 * max(length(eye), 1.)), 1.)) / log(16.));
#endif
  fragColour = vec4(colour, alpha) + (1. - alpha) * background;
  fragColour.rgb = min(fragColour.rgb, fragColour.a); // WebGL leaves open how a colour above its alpha is composited
#endif
}
