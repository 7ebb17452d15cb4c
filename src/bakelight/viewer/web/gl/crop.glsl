// The box that a scene is cropped to. It may be turned, and its corners are measured from the eye along its axes.

uniform vec3 cropAxes[3];
uniform vec3 cropLow, cropHigh;

// The distances between which a ray from the eye is in the box. The second is the smaller if it never is.
vec2 intersectCrop(vec3 direction) {
  vec3 localDir = direction * mat3(cropAxes[0], cropAxes[1], cropAxes[2]);
  vec3 invDir = (2. * step(0., localDir) - 1.) / max(abs(localDir), 1e-9);
  vec3 tLow = cropLow * invDir, tHigh = cropHigh * invDir;
  return vec2(max(maxComponent(min(tLow, tHigh)), 0.), minComponent(max(tLow, tHigh)));
}
