// Reads the occupancy and the values at a point of the unit cube. decoder.js, planes.js and atlas.js describe the textures.

uniform highp isampler3D bricks;
uniform highp sampler2D planeColours[3], planeFeatures[3];
uniform vec3 planeScale, planeOffset; // from the unit cube to the part of it that the planes keep
uniform highp isampler3D blockPlaces;
uniform highp sampler3D atlasColours, atlasFeatures;
uniform vec3 atlasScale; // 1 / its size

const float CELLS_ACROSS = float(OCCUPANCY_SIDE);
const float ARRAYS = (PLANE_SIDE > 0 ? 3. : 0.) + (GRID_SIDE > 0 ? 1. : 0.);

// Negative in an occupied cell. Elsewhere, the contracted distance for which the ray is sure to stay in empty ones.
float clearAhead(vec3 point, vec3 dirPositive, vec3 invAbsDir) {
  vec3 place = point * CELLS_ACROSS;
  ivec3 cell = clamp(ivec3(place), 0, OCCUPANCY_SIDE - 1);
  ivec3 brick = texelFetch(bricks, cell >> 2, 0).xyz;
  if ((brick.y | brick.z) == 0) {
    float further = float(((brick.x >> octantShift(dirPositive)) & 15) - 1);
    return 16. / CELLS_ACROSS * minComponent((abs(dirPositive - (0.25 * place - vec3(cell >> 2))) + further) * invAbsDir);
  }
  int bit = 16 * (cell.x & 1) + 4 * (cell.y & 3) + (cell.z & 3);
  if (((((cell.x & 2) == 0 ? brick.y : brick.z) >> bit) & 1) != 0) return -1.;
  return 4. / CELLS_ACROSS * minComponent(abs(dirPositive - (place - vec3(cell))) * invAbsDir);
}

// The point's place in the atlas. False if its block is absent.
bool findInAtlas(vec3 point, out vec3 place) {
  place = vec3(0);
#if GRID_SIDE > 0
  vec3 index = clamp(point.zyx * float(GRID_SIDE) - 0.5, 0., float(GRID_SIDE) - 0.5);
  ivec3 block = ivec3(index) >> 3;
  int entry = texelFetch(blockPlaces, block, 0).r;
  vec3 corner = vec3((ivec3(entry) >> ivec3(0, 13, 22)) & ivec3(8191, 511, 511)) * vec3(1, 9, 9) - vec3(8, 0, 0);
  place = (corner + (index - 8. * vec3(block)) + 0.5) * atlasScale;
  return entry != 0;
#else
  return true;
#endif
}

// A part that is left out has no textures, and WebGL refuses a shader that so much as names them.
#if PLANE_SIDE > 0
#define FROM_PLANES(planes) fromPlanes(planes[0], planes[1], planes[2], point * planeScale + planeOffset)
#else
#define FROM_PLANES(planes) vec4(0)
#endif
#if GRID_SIDE > 0
#define FROM_GRID(atlas) textureLod(atlas, place, 0.)
#else
#define FROM_GRID(atlas) vec4(0)
#endif

vec4 fromPlanes(highp sampler2D yz, highp sampler2D xz, highp sampler2D xy, vec3 at) {
  return textureLod(yz, at.zy, 0.) + textureLod(xz, at.zx, 0.) + textureLod(xy, at.yx, 0.);
}

// Before activation, as shares of their range.
vec4 colourAndDensityAt(vec3 point, vec3 place) { return 2. * (FROM_PLANES(planeColours) + FROM_GRID(atlasColours)) - ARRAYS; }
vec4 featuresAt(vec3 point, vec3 place) { return 2. * (FROM_PLANES(planeFeatures) + FROM_GRID(atlasFeatures)) - ARRAYS; }

vec4 sigmoid(vec4 x) { return 1. / (1. + exp(-x)); }

