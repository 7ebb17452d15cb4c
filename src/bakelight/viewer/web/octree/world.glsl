// A tree that lies in the world itself. ndc.glsl has the same functions.

uniform vec3 eye;        // grid space
uniform vec2 depthRange; // world distances at the ends of the depth view's palette

MarchParams marchParams(vec3 direction) { return MarchParams(eye, direction, 1., true); }

float toWorldDistance(MarchParams params, float treeDistance) { return treeDistance; }

float toTreeDistance(MarchParams params, float worldDistance) { return worldDistance; }

// From 0 at the front of the scene to 1 at its back.
float normalisedDepth(MarchParams params, float treeDistance) { return (treeDistance - depthRange.x) / (depthRange.y - depthRange.x); }

// How wide one radian of the picture is in grid space, after a length t of that space.
float footprintPerRadian(float t) { return t; }
