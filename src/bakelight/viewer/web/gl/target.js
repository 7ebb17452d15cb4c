// An off-screen picture.

export class Target {
  #gl;
  #framebuffer;
  #colour;
  width = 0;
  height = 0;

  /** @param {WebGL2RenderingContext} gl */
  constructor(gl) {
    this.#gl = gl;
    this.#framebuffer = gl.createFramebuffer();
    this.#colour = gl.createRenderbuffer();
  }

  /** Directs drawing here, at this size. @param {number} width @param {number} height */
  bind(width, height) {
    const gl = this.#gl;
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.#framebuffer);
    if (width === this.width && height === this.height) return;
    gl.bindRenderbuffer(gl.RENDERBUFFER, this.#colour);
    gl.renderbufferStorage(gl.RENDERBUFFER, gl.RGBA8, width, height);
    gl.framebufferRenderbuffer(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, gl.RENDERBUFFER, this.#colour);
    Object.assign(this, { width, height });
  }

  /** Stretches the bound picture over the canvas. */
  show() {
    const gl = this.#gl;
    const { drawingBufferWidth, drawingBufferHeight } = gl;
    gl.bindFramebuffer(gl.DRAW_FRAMEBUFFER, null);
    const corners = /** @type {const} */ ([0, 0, this.width, this.height, 0, 0, drawingBufferWidth, drawingBufferHeight]);
    gl.blitFramebuffer(...corners, gl.COLOR_BUFFER_BIT, gl.LINEAR);
  }

  /** The bound picture: premultiplied RGBA, bottom row first. */
  read() {
    const pixels = new Uint8Array(4 * this.width * this.height);
    this.#gl.readPixels(0, 0, this.width, this.height, this.#gl.RGBA, this.#gl.UNSIGNED_BYTE, pixels);
    return pixels;
  }

  /** The bound picture as a PNG. */
  toBlob() {
    const { width, height } = this;
    const pixels = this.read();
    const image = new ImageData(width, height);
    for (let row = 0; row < height; row++) {
      for (let from = 4 * row * width, to = 4 * (height - 1 - row) * width, n = 0; n < width; n++, from += 4, to += 4) {
        const alpha = pixels[from + 3];
        for (let channel = 0; channel < 3; channel++) image.data[to + channel] = (255 * pixels[from + channel]) / alpha;
        image.data[to + 3] = alpha;
      }
    }
    const canvas = new OffscreenCanvas(width, height);
    canvas.getContext("2d")?.putImageData(image, 0, 0);
    return canvas.convertToBlob();
  }
}
