// Samples the occupancy, the planes and the sparse grid at a point of the unit cube. decoder.js, planes.js and atlas.js
// describe the textures.

uniform highp isampler3D bricks;
uniform highp sampler2D planeColours[3], planeFeatures[3];
uniform vec3 planeScale, planeOffset; // map the unit cube to the cropped planes
uniform highp isampler3D pages;
uniform highp isampler2D indirection;
uniform highp sampler3D atlasColours, atlasFeatures;
uniform vec3 atlasScale; // 1 / the atlas's size

const float OCCUPANCY_CELLS = float(OCCUPANCY_SIDE);
const float RESOLUTION = float(max(PLANE_SIDE, GRID_SIDE));
const float LOOKUP_COUNT = (PLANE_SIDE > 0 ? 3. : 0.) + (GRID_SIDE > 0 ? 1. : 0.);

// The occupancy cell that holds a point.
struct Cell {
  ivec3 index;
  vec3 within; // from 0 to 1, or slightly less than 0 before the first octant
  ivec4 brick;
};

Cell cellAt(vec3 point) {
  vec3 coord = point * OCCUPANCY_CELLS - (OCTANTS == 1 ? 0.125 : 0.); // octants start half a voxel later
  ivec3 index = clamp(ivec3(coord), 0, OCCUPANCY_SIDE - 1);
  return Cell(index, coord - vec3(index), texelFetch(bricks, index >> 2, 0));
}

int indexInBrick(ivec3 index) { return 16 * (index.x & 3) + 4 * (index.y & 3) + (index.z & 3); }

// Returns the contracted distance that a ray can skip through empty cells, or -1 in an occupied cell.
float skipDistance(Cell cell, vec3 dirPositive, vec3 invAbsDir) {
  int bit = indexInBrick(cell.index), word = bit < 32 ? cell.brick.y : cell.brick.z;
  if (((word >> (bit & 31)) & 1) != 0) return -1.;
  // Leave the largest empty cube round the cell: its brick, its eighth of the brick, or itself.
  const int EIGHTH = 0x330033; // the bits of a word's first 2³ cells
  bool emptyBrick = (cell.brick.y | cell.brick.z) == 0;
  int side = emptyBrick ? 4 : ((word >> (bit & 10)) & EIGHTH) == 0 ? 2 : 1;
  int extraBricks = emptyBrick ? ((cell.brick.x >> octantShift(dirPositive)) & 15) - 1 : 0;
  vec3 toFace = abs(dirPositive * float(side) - (vec3(cell.index & (side - 1)) + cell.within));
  return 4. / OCCUPANCY_CELLS * minComponent((toFace + float(4 * extraBricks)) * invAbsDir);
}

// Finds the texture coordinates in the atlas of a point in an occupied cell. Returns false if its block is absent.
bool findInAtlas(vec3 point, Cell cell, out vec3 atlasCoord) {
  atlasCoord = vec3(0);
#if GRID_SIDE > 0
#if OCTANTS
  ivec3 octant = cell.index;
  vec3 within = max(cell.within, 0.);
  int page = cell.brick.w;
#else
  vec3 coord = 0.25 * clamp(point * float(GRID_SIDE) - 0.5, 0., float(GRID_SIDE) - 0.5);
  ivec3 octant = ivec3(coord);
  vec3 within = coord - vec3(octant);
  int page = texelFetch(pages, octant >> 2, 0).r;
#endif
  int index = page + indexInBrick(octant);
  ivec2 texel = ivec2(index & ((1 << INDIRECTION_WIDTH_BITS) - 1), index >> INDIRECTION_WIDTH_BITS);
  int entry = texelFetch(indirection, texel, 0).r;
  vec3 corner = vec3((ivec3(entry) >> ivec3(0, 10, 20)) & ivec3(1023, 1023, 2047));
  atlasCoord = (corner + 4. * within.zyx + 0.5) * atlasScale;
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

