// Polls a training job's server for its status, and swaps in each new preview scene.

const POLL_MS = 700;
const MAX_FAILURES = 4;

/**
 * @typedef {object} TrainingStatus
 * @property {number} scene the number of scenes published so far
 * @property {"training" | "finished" | "stopped"} state "stopped" means that the server no longer answers
 * @property {[string, number, number][]} curve the stage, seconds and PSNR of each validation
 */

/**
 * Polls until training ends or `signal` aborts.
 * @param {string} url of the status; scene.bake and cameras.json are in the same folder
 * @param {import("../element/controller.js").ViewerController} controller
 * @param {import("./panel.js").TrainingPanel} panel
 * @param {AbortSignal} signal
 */
export async function pollTraining(url, controller, panel, signal) {
  const get = async (/** @type {string} */ name) => {
    const response = await fetch(new URL(name, new URL(url, document.baseURI)), { signal });
    if (!response.ok) throw new Error(`${name}: ${response.status}`);
    return response;
  };
  /** @type {TrainingStatus} */
  let status = { scene: 0, state: "training", curve: [] };
  for (let failures = 0; status.state === "training" && !signal.aborted;) {
    try {
      // Previews cost training time, so a hidden tab requests none. It still fetches the final scene.
      /** @type {TrainingStatus} */
      const latest = await (await get(document.hidden ? "?hidden" : "")).json();
      const isNew = latest.scene !== status.scene;
      const cameras = isNew ? await (await get("cameras.json")).json() : null;
      const scene = isNew ? await (await get("scene.bake")).blob() : null;
      if (latest.state !== "training") get("?goodbye").catch(() => {}); // the job waits for this before it exits
      if (scene) await controller.replace(scene);
      if (cameras) panel.showCameras(cameras);
      [status, failures] = [latest, 0];
    } catch {
      if (++failures === MAX_FAILURES) status.state = "stopped";
    }
    panel.show(status);
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}
