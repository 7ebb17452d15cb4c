// Real spherical harmonics in the order and with the signs of the PlenOctree files.

uniform vec2 bandWeights; // weights of the constant function and of all the others

float Y[BASIS_SIZE];

void evaluateBasis(vec3 direction) {
  float x = direction.x, y = direction.y, z = direction.z;
  float xx = x * x, yy = y * y, zz = z * z, k = bandWeights.y;
  Y[0] = bandWeights.x * 0.2820947918;
#if BASIS_SIZE > 1
  Y[1] = k * -0.4886025119 * y;
  Y[2] = k * 0.4886025119 * z;
  Y[3] = k * -0.4886025119 * x;
#endif
#if BASIS_SIZE > 4
  Y[4] = k * 1.0925484306 * x * y;
  Y[5] = k * -1.0925484306 * y * z;
  Y[6] = k * 0.3153915653 * (3. * zz - 1.);
  Y[7] = k * -1.0925484306 * x * z;
  Y[8] = k * 0.5462742153 * (xx - yy);
#endif
#if BASIS_SIZE > 9
  Y[9] = k * -0.5900435899 * y * (3. * xx - yy);
  Y[10] = k * 2.8906114426 * x * y * z;
  Y[11] = k * -0.4570457995 * y * (5. * zz - 1.);
  Y[12] = k * 0.3731763326 * z * (5. * zz - 3.);
  Y[13] = k * -0.4570457995 * x * (5. * zz - 1.);
  Y[14] = k * 1.4453057213 * z * (xx - yy);
  Y[15] = k * -0.5900435899 * x * (xx - 3. * yy);
#endif
#if BASIS_SIZE > 16
  Y[16] = k * 2.5033429418 * x * y * (xx - yy);
  Y[17] = k * -1.7701307698 * y * z * (3. * xx - yy);
  Y[18] = k * 0.9461746958 * x * y * (7. * zz - 1.);
  Y[19] = k * -0.6690465436 * y * z * (7. * zz - 3.);
  Y[20] = k * 0.1057855469 * (35. * zz * zz - 30. * zz + 3.);
  Y[21] = k * -0.6690465436 * x * z * (7. * zz - 3.);
  Y[22] = k * 0.4730873479 * (xx - yy) * (7. * zz - 1.);
  Y[23] = k * -1.7701307698 * x * z * (xx - 3. * yy);
  Y[24] = k * 0.6258357354 * (xx * xx - 6. * xx * yy + yy * yy);
#endif
}
