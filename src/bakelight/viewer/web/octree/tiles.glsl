// Vertex shader that covers a screen rectangle with tiles. It draws one triangle strip per row, with no vertex buffer.

uniform vec4 rectangle; // left, bottom, right, top in [-1, 1]
uniform vec2 tiles;     // columns and rows

void main() {
  vec2 corner = vec2(gl_VertexID >> 1, gl_InstanceID + (gl_VertexID & 1));
  vec2 screenPos = mix(rectangle.xy, rectangle.zw, corner / tiles);
  prepareVertex(rayDirection(screenPos));
  gl_Position = vec4(screenPos, 0, 1);
}
