// ViewerError, the one error type that users see: a code for scripts, and a headline and a remedy for people.

export const HEADLINES = {
  webgl: "This browser cannot show 3D scenes",
  "context-lost": "The graphics card was reset",
  network: "The scene could not be loaded",
  damaged: "The scene file is damaged",
  unsupported: "This viewer cannot read the file",
  memory: "The scene is too large for this device",
  internal: "The viewer ran into a problem",
};

export class ViewerError extends Error {
  /** @param {keyof typeof HEADLINES} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** Returns the error for a corrupt scene file. @param {string} cause */
export function damaged(cause) {
  return new ViewerError("damaged", `${cause}. Export or copy it again.`);
}

/** Returns the error for a scene that exceeds the device's memory or limits. @param {string} cause */
export function tooLarge(cause) {
  return new ViewerError("memory", `${cause}. Close other tabs, or make a smaller file with “bakelight compress”.`);
}

/** Converts any thrown value to a ViewerError. @param {unknown} error */
export function asViewerError(error) {
  if (error instanceof ViewerError) return error;
  // Browsers report a failed allocation as a RangeError.
  if (error instanceof RangeError) return tooLarge("There is not enough memory");
  return new ViewerError("internal", String(error));
}
