// The page of `keras-attr serve`, which asks the server.

import { painted } from "./serve.heat.js";
import { failed, start } from "./serve.page.js";

const MOST_TRIES = 60;
const NO_SERVER = "The server did not answer.";
const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

async function get(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(10_000) });
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

async function look(known) {
  const stats = await get("stats");
  return { stats, model: stats.stamp === known?.stamp ? known : await get("about") };
}

async function answerFor(image, { most_bytes, confidence }) {
  const { file } = image;
  if (file.size > most_bytes) return failed(`This file is larger than ${most_bytes / 2 ** 20} MiB.`);
  const corrections = (image.corrections ?? []).map(([name, value]) => ["correct", `${name}=${value}`]);
  const path = corrections.length ? `predict?${new URLSearchParams(corrections)}` : "predict";
  try {
    for (let tries = 1; ; tries++) {
      const response = await fetch(path, { method: "POST", body: file });
      const { predictions, error, ...model } = await response.json();
      if (response.ok) return { prediction: predictions[0], model: { confidence, ...model }, mayWorkLater: false };
      const isBusy = response.status === 503;
      if (!isBusy || tries === MOST_TRIES) return failed(error, isBusy);
      await pause(Number(response.headers.get("Retry-After") ?? 1));
      if (image.status !== "asking") return failed(error, true);
    }
  } catch {
    return failed(NO_SERVER, true);
  }
}

// Gives { picture } or { problem }.
async function heatMapOf({ file, model: { name, version } }) {
  try {
    const path = `v1/models/${encodeURIComponent(name)}/versions/${version}:predict?again`;
    const body = JSON.stringify({ inputs: [{ b64: await base64(file) }] });
    const response = await fetch(path, { method: "POST", body });
    if (response.status === 404) return { problem: `Version ${version} is gone from the server.` };
    const { outputs, error } = await response.json();
    return error ? { problem: error } : { picture: await painted(file, outputs.heat_map[0]) };
  } catch {
    return { problem: NO_SERVER };
  }
}

function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.slice(reader.result.lastIndexOf(",") + 1));
    reader.onerror = reject;
    reader.readAsDataURL(file);
  });
}

start({ look, answerFor, heatMapOf, atOnce: 3, whyAway: NO_SERVER });
