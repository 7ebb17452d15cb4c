// The box that a scene is cropped to. It may be turned, and its corners are measured from the eye along its axes.

uniform vec3 cropAxes[3];
uniform vec3 cropLow, cropHigh;

// The distances between which a ray from the eye is in the box. The second is the smaller if it never is.
vec2 cropSpan(vec3 direction) {
  vec3 turned = direction * mat3(cropAxes[0], cropAxes[1], cropAxes[2]);
  vec3 inverse = (2. * step(0., turned) - 1.) / max(abs(turned), 1e-9);
  vec3 toLow = cropLow * inverse, toHigh = cropHigh * inverse;
  return vec2(max(most(min(toLow, toHigh)), 0.), least(max(toLow, toHigh)));
}
