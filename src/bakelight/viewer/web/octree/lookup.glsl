// Finds the cell at a point with one read of the top grid, and then one node read per level below it. lookup.js
// describes the data layout.

uniform isampler3D grid;
uniform isampler2D nodes;
uniform vec3 gridLow, gridHigh;
uniform vec3 toGrid; // the scale of each axis of the tree's own space

int skipShift; // bit offset of the skip distance for this ray's octant

void prepareLookup(Ray ray) { skipShift = octantShift(ray.dirPositive); }

int popcount(int byte) {
  byte -= (byte >> 1) & 0x55;
  byte = (byte & 0x33) + ((byte >> 2) & 0x33);
  return (byte + (byte >> 4)) & 15;
}

Cell lookupCell(Ray ray, float t) {
  vec3 point = clamp(ray.origin + t * ray.direction, gridLow, gridHigh);
  int entry = texelFetch(grid, ivec3(point) - ivec3(gridLow), 0).r;
  bool occupied = (entry & 15) == 0;
  bool inner = (entry & 31) == 0;
  int index = wordIndex(entry);
  float side = 1.;
#if COARSE_LEAVES
  side = occupied ? float(1 << ((entry >> 5) & 7)) : 1.;
  point /= side;
#endif
  vec3 localPos = fract(point);
  float skipDistance = occupied ? 0. : float(((entry >> skipShift) & 15) - 1);

  while (inner) {
    ivec2 node = texelFetch(nodes, TEXEL(index, NODE_LOG2_WIDTH), 0).rg;
    vec3 upper = step(0.5, localPos);
    localPos = 2. * localPos - upper;
    side *= 0.5;
    int slot = 1 << int(dot(upper, vec3(4, 2, 1)));
    inner = (node.x & slot) != 0;
    int children = inner ? node.x : node.y;
    occupied = (children & slot) != 0;
    index = wordIndex(children) + popcount(children & (slot - 1));
  }
  float exitDistance = side * minComponent((abs(ray.dirPositive - localPos) + skipDistance) * ray.invAbsDir);
  return Cell(occupied ? index : EMPTY, side, localPos, exitDistance);
}
