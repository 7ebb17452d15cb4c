// A tree that lies in the world itself. ndc.glsl has the same functions.

uniform vec3 eye;        // grid space
uniform vec2 depthRange; // world distances at the ends of the depth view's palette

Course courseOf(vec3 direction) { return Course(eye, direction, 1., true); }

float distanceAt(Course course, float along) { return along; }

float alongAt(Course course, float worldDistance) { return worldDistance; }

// From 0 at the front of the scene to 1 at its back.
float depthAt(Course course, float along) { return (along - depthRange.x) / (depthRange.y - depthRange.x); }

// How wide one radian of the picture is in grid space, after a length t of that space.
float spreadAt(float t) { return t; }
