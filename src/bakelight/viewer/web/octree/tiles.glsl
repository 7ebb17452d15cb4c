// Vertex shader: covers a rectangle of the screen with tiles, one strip a row and with no buffer.

uniform vec4 rectangle; // left, bottom, right, top in [-1, 1]
uniform vec2 tiles;     // columns and rows

void main() {
  vec2 corner = vec2(gl_VertexID >> 1, gl_InstanceID + (gl_VertexID & 1));
  vec2 screenPos = mix(rectangle.xy, rectangle.zw, corner / tiles);
  prepareVertex(rayDirection(screenPos));
  gl_Position = vec4(screenPos, 0, 1);
}
