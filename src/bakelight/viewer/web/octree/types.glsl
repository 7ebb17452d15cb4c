// Types shared by the octree's shaders. Grid space is the tree's unit cube scaled by GRID_SIDE, so a cell of the top
// grid has side 1. Distances along a ray (t) are in grid space.

precision highp sampler2D;
precision highp isampler2D;
precision highp isampler3D;

const float GRID_SIDE = float(1 << GRID_LEVEL);
const int EMPTY = -1;

struct Ray {
  vec3 origin;
  vec3 direction;   // unit
  vec3 dirPositive; // 1 where the direction is positive, else 0: the corner of a unit cell that the ray heads for
  vec3 invAbsDir;   // 1 / |direction|
};

struct Cell {
  int leaf;           // or EMPTY
  float side;
  vec3 localPos;      // the point that was looked up, in [0, 1)³ of the cell
  float exitDistance; // from that point to where the ray leaves the cell, or the empty space around it
};

#define TEXEL(index, log2Width) ivec2((index) & ((1 << log2Width) - 1), (index) >> log2Width)

// Returns the index in a word's top 24 bits.
int wordIndex(int word) { return int(uint(word) >> 8); }

// A pixel's ray in the tree's own space (world space or NDC). Density is per unit length of that space.
struct MarchParams {
  vec3 origin;     // grid space
  vec3 direction;  // unit, in the tree's own space
  float cosToAxis; // cosine between the world direction and the reference camera's axis
  bool valid;
};
