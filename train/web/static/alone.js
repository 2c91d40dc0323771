// The page of `export --format web`, which answers by itself. No image leaves the browser.

import { offerCamera } from "./alone.camera.js";
import { painted } from "./serve.heat.js";
import { failed, start, take } from "./serve.page.js";

const NO_MODEL = "The model could not be loaded. Reload the page to try again.";
const byId = (id) => document.getElementById(id);

// In a worker, the model does not freeze the page.
const worker = new Worker("alone.worker.js", { type: "module" });
const crashed = new Promise((resolve) => {
  worker.addEventListener("error", () => resolve({ error: NO_MODEL }));
});
const about = fetch("model.json", { cache: "no-cache" }).then((response) => response.json());
const loaded = about.then(({ stamp }) => ask({ stamp })).catch(() => ({ error: NO_MODEL }));

// The reply is an `error`, or the model's outputs by name.
function ask(request) {
  const { port1, port2 } = new MessageChannel();
  worker.postMessage(request, [port2]);
  const reply = new Promise((resolve) => (port1.onmessage = ({ data }) => resolve(data)));
  return Promise.race([reply, crashed]).finally(() => port1.close());
}

async function look() {
  return { model: await about };
}

async function answerFor({ file }, model) {
  if ((await loaded).error) return failed(NO_MODEL);
  const outputs = await ask({ file, size: model.size, canvas: model.canvas });
  if (outputs.error) return failed(outputs.error);
  return { prediction: predictionOf(outputs, model), model };
}

// As `keras-attr predict` gives it.
function predictionOf(outputs, { classes, columns, top_k }) {
  const { probabilities, priorities = probabilities, present, answers, defect } = outputs;
  if (outputs.size) return regionsOf(outputs, classes);
  const order = [...(probabilities ?? []).keys()].sort((one, other) => priorities[other] - priorities[one]);
  const best = order.slice(0, top_k);
  const firsts = Object.entries(outputs).map(([name, values]) => [name, values[0]]);
  return {
    ...Object.fromEntries(firsts),
    labels: best.map((at) => classes[at]),
    probabilities: best.map((at) => probabilities[at]),
    unknown: Boolean(outputs.unknown[0]),
    review: Boolean(outputs.review[0]),
    present: present && order.filter((at) => present[at]).map((at) => classes[at]),
    answers: answers && Object.fromEntries(columns.map((column, at) => [column, answers[at]])),
    defect: defect && Boolean(defect[0]),
    heat_map: outputs.heat_map,
  };
}

function regionsOf(outputs, classes) {
  const { size, mask, boxes, box_count, box_classes, counts, areas } = outputs;
  const named = (amounts) => amounts && Object.fromEntries(classes.map((name, at) => [name, amounts[at]]));
  return {
    labels: [],
    unknown: Boolean(outputs.unknown[0]),
    review: Boolean(outputs.review[0]),
    boxes: boxes?.slice(0, box_count[0]).map((box, at) => ({ label: classes[box_classes[at]], box })),
    counts: named(counts),
    areas: named(areas),
    size,
    mask,
  };
}

async function heatMapOf({ file, prediction }) {
  return { picture: await painted(file, prediction.heat_map) };
}

byId("needs-server").remove();
byId("offline").textContent = NO_MODEL;
byId("loading").textContent = "Loading the model…";
loaded.then(({ error }) => {
  byId("loading").textContent = error
    ? NO_MODEL
    : "Ready. The model runs in this browser, and your images are sent nowhere.";
});
offerCamera((file) => take([{ path: file.name, file }]));
start({ look, answerFor, heatMapOf, atOnce: 1, whyAway: NO_MODEL });
