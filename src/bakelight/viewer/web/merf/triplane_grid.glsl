// Samples the occupancy, the planes and the sparse grid at a point of the unit cube. decoder.js, planes.js and atlas.js
// describe the textures.

uniform highp isampler3D bricks;
uniform highp sampler2D planeColours[3], planeFeatures[3];
uniform vec3 planeScale, planeOffset; // map the unit cube to the cropped planes
uniform highp isampler3D indirection;
uniform highp sampler3D atlasColours, atlasFeatures;
uniform vec3 atlasScale; // 1 / the atlas's size

const float OCCUPANCY_CELLS = float(OCCUPANCY_SIDE);
const float LOOKUP_COUNT = (PLANE_SIDE > 0 ? 3. : 0.) + (GRID_SIDE > 0 ? 1. : 0.);

// Returns the contracted distance that a ray can skip through empty cells, or -1 in an occupied cell.
float skipDistance(vec3 point, vec3 dirPositive, vec3 invAbsDir) {
  vec3 cellCoord = point * OCCUPANCY_CELLS;
  ivec3 cell = clamp(ivec3(cellCoord), 0, OCCUPANCY_SIDE - 1);
  ivec3 brick = texelFetch(bricks, cell >> 2, 0).xyz;
  if ((brick.y | brick.z) == 0) {
    float extraBricks = float(((brick.x >> octantShift(dirPositive)) & 15) - 1);
    return 16. / OCCUPANCY_CELLS
      * minComponent((abs(dirPositive - (0.25 * cellCoord - vec3(cell >> 2))) + extraBricks) * invAbsDir);
  }
  int bit = 16 * (cell.x & 1) + 4 * (cell.y & 3) + (cell.z & 3);
  if (((((cell.x & 2) == 0 ? brick.y : brick.z) >> bit) & 1) != 0) return -1.;
  return 4. / OCCUPANCY_CELLS * minComponent(abs(dirPositive - (cellCoord - vec3(cell))) * invAbsDir);
}

// Finds a point's texture coordinates in the atlas. Returns false if its block is absent.
bool findInAtlas(vec3 point, out vec3 atlasCoord) {
  atlasCoord = vec3(0);
#if GRID_SIDE > 0
  vec3 index = clamp(point.zyx * float(GRID_SIDE) - 0.5, 0., float(GRID_SIDE) - 0.5);
  ivec3 block = ivec3(index) >> 3;
  int entry = texelFetch(indirection, block, 0).r;
  vec3 corner = vec3((ivec3(entry) >> ivec3(0, 13, 22)) & ivec3(8191, 511, 511)) * vec3(1, 9, 9) - vec3(8, 0, 0);
  atlasCoord = (corner + (index - 8. * vec3(block)) + 0.5) * atlasScale;
  return entry != 0;
#else
  return true;
#endif
}

// A scene may lack the planes or the grid. The shader must then not use their samplers, or WebGL refuses to draw.
#if PLANE_SIDE > 0
#define SAMPLE_PLANES(planes) samplePlanes(planes[0], planes[1], planes[2], point * planeScale + planeOffset)
#else
#define SAMPLE_PLANES(planes) vec4(0)
#endif
#if GRID_SIDE > 0
#define SAMPLE_GRID(atlas) textureLod(atlas, atlasCoord, 0.)
#else
#define SAMPLE_GRID(atlas) vec4(0)
#endif

vec4 samplePlanes(highp sampler2D yz, highp sampler2D xz, highp sampler2D xy, vec3 coord) {
  return textureLod(yz, coord.zy, 0.) + textureLod(xz, coord.zx, 0.) + textureLod(xy, coord.yx, 0.);
}

// These return values before activation, as fractions of their range.
vec4 colourAndDensityAt(vec3 point, vec3 atlasCoord) {
  return 2. * (SAMPLE_PLANES(planeColours) + SAMPLE_GRID(atlasColours)) - LOOKUP_COUNT;
}
vec4 featuresAt(vec3 point, vec3 atlasCoord) {
  return 2. * (SAMPLE_PLANES(planeFeatures) + SAMPLE_GRID(atlasFeatures)) - LOOKUP_COUNT;
}

vec4 sigmoid(vec4 x) { return 1. / (1. + exp(-x)); }

