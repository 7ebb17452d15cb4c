// MERF's piecewise-projective contraction. A ray stays straight within the core and within each of the six regions
// around it, so it is marched as a few segments.

const float MAX_DISTANCE = 1000.;
const float EPSILON = 1e-5; // moves a ray off the border between two regions

// With M the max norm of the point (1 in the core), both 1/M and t/M are linear in the contracted distance.
struct Segment {
  vec3 start;
  vec3 direction; // unit
  float contractedLength;
  float tStart, tEnd, tSlope;
  float invNorm, invNormSlope;
  bool isLast;
};

// Returns the signed axis of a point's region, or zero in the core.
vec3 dominantAxis(vec3 point) {
  vec3 magnitude = abs(point);
  vec3 chosen = magnitude.x >= magnitude.y && magnitude.x >= magnitude.z ? vec3(1, 0, 0)
    : magnitude.y >= magnitude.z ? vec3(0, 1, 0)
    : vec3(0, 0, 1);
  return maxComponent(magnitude) > 1. ? chosen * sign(point) : vec3(0);
}

// Returns the t at which margin + t·slope falls to 0.
vec4 timeToZero(vec4 margin, vec4 slope) {
  return mix(vec4(1e9), margin / -min(slope, -EPSILON), lessThan(slope, vec4(-EPSILON)));
}

// Returns the segment of a ray that starts at distance t.
Segment segmentFrom(vec3 origin, vec3 direction, float t) {
  vec3 start = origin + direction * t;
  float epsilon = EPSILON * (1. + t);
  vec3 axis = dominantAxis(start + direction * epsilon);
  float maxNorm = axis == vec3(0) ? 1. : dot(axis, start);
  float maxNormSlope = dot(axis, direction);
  vec4 inwards = timeToZero(maxNorm - vec4(start, 1), maxNormSlope - vec4(direction, 0));
  vec4 outwards = timeToZero(
    vec4(maxNorm + start, MAX_DISTANCE - maxNorm), vec4(maxNormSlope + direction, -maxNormSlope)
  );
  float toBorder = min(minComponent(min(inwards.xyz, outwards.xyz)), inwards.w);
  float tLength = max(min(toBorder, outwards.w), epsilon);
  float invNormStart = 1. / max(maxNorm, 0.5), invNormEnd = 1. / max(maxNorm + maxNormSlope * tLength, 0.5);
  vec3 contracted = (start - axis) * invNormStart + axis;
  vec3 delta = (start + direction * tLength - axis) * invNormEnd + axis - contracted;
  float contractedLength = length(delta), invLength = 1. / max(contractedLength, 1e-12);
  return Segment(
    contracted, delta * invLength, contractedLength,
    t, t + tLength, tLength * invNormEnd * invLength,
    invNormStart, (invNormEnd - invNormStart) * invLength,
    outwards.w <= toBorder
  );
}

// Returns the contracted length of the part of a segment before distance t along its ray.
float lengthUpTo(Segment segment, float t) {
  if (t >= segment.tEnd) return segment.contractedLength;
  float tOffset = max(t - segment.tStart, 0.);
  return tOffset * segment.invNorm / max(segment.tSlope - tOffset * segment.invNormSlope, 1e-12);
}
