// A ray in contracted space: straight within the core and within each of the six regions around it.

const float FURTHEST = 1000.;
const float NUDGE = 1e-5; // takes a ray off the border between two regions

// With M the distance along the region's axis (1 in the core), both 1/M and t/M are linear in the contracted distance.
struct Segment {
  vec3 start;
  vec3 direction; // unit
  float size;
  float tStart, tEnd, tSlope;
  float inverseReach, inverseReachSlope;
  bool isLast;
};

vec3 outwardAxis(vec3 point) {
  vec3 size = abs(point);
  vec3 chosen = size.x >= size.y && size.x >= size.z ? vec3(1, 0, 0) : size.y >= size.z ? vec3(0, 1, 0) : vec3(0, 0, 1);
  return maxComponent(size) > 1. ? chosen * sign(point) : vec3(0);
}

// The t at which room + t·slope falls to 0.
vec4 runsOut(vec4 room, vec4 slope) { return mix(vec4(1e9), room / -min(slope, -NUDGE), lessThan(slope, vec4(-NUDGE))); }

Segment segmentFrom(vec3 origin, vec3 direction, float t) {
  vec3 start = origin + direction * t;
  float nudge = NUDGE * (1. + t);
  vec3 axis = outwardAxis(start + direction * nudge);
  float reach = axis == vec3(0) ? 1. : dot(axis, start);
  float speed = dot(axis, direction);
  vec4 inwards = runsOut(reach - vec4(start, 1), speed - vec4(direction, 0));
  vec4 outwards = runsOut(vec4(reach + start, FURTHEST - reach), vec4(speed + direction, -speed));
  float toBorder = min(minComponent(min(inwards.xyz, outwards.xyz)), inwards.w);
  float travelled = max(min(toBorder, outwards.w), nudge);
  float first = 1. / max(reach, 0.5), last = 1. / max(reach + speed * travelled, 0.5);
  vec3 contracted = (start - axis) * first + axis;
  vec3 way = (start + direction * travelled - axis) * last + axis - contracted;
  float size = length(way), perSize = 1. / max(size, 1e-12);
  return Segment(
    contracted, way * perSize, size, t, t + travelled, travelled * last * perSize, first, (last - first) * perSize,
    outwards.w <= toBorder
  );
}

// How much of a segment lies before the distance t along its ray.
float sizeUpTo(Segment segment, float t) {
  if (t >= segment.tEnd) return segment.size;
  float within = max(t - segment.tStart, 0.);
  return within * segment.inverseReach / max(segment.tSlope - within * segment.inverseReachSlope, 1e-12);
}
