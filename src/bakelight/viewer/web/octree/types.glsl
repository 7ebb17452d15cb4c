// Grid space is tree space times GRID_SIDE, so that a cell of the top grid is a unit cube. Lengths along a ray (t)
// are in grid space too.

precision highp sampler2D;
precision highp isampler2D;
precision highp isampler3D;

const float GRID_SIDE = float(1 << GRID_LEVEL);
const int EMPTY = -1;

struct Ray {
  vec3 origin;
  vec3 direction; // unit
  vec3 dirPositive;     // 1 where the direction is positive, else 0: the corner of a unit cell that the ray heads for
  vec3 invAbsDir;  // 1 / |direction|
};

struct Cell {
  int leaf;    // or EMPTY
  float side;
  vec3 localPos; // the point that was looked up, in [0, 1)³ of the cell
  float exitDistance;  // length from that point to where the ray leaves the cell, or the empty space around it
};

#define TEXEL(index, log2Width) ivec2((index) & ((1 << log2Width) - 1), (index) >> log2Width)

int wordIndex(int word) { return int(uint(word) >> 8); }

// A pixel's ray in the tree's own space: the world, or a forward-facing tree's NDC. Density is per unit length of it.
struct MarchParams {
  vec3 origin;    // grid space
  vec3 direction; // unit, in the tree's own space
  float cosToAxis;  // the world direction's part along a reference camera's axis
  bool valid;
};
