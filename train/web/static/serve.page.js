// The page's state, and what changes it. serve.view.js draws it.
//
// A source gives the answers: the server in serve.js, or the browser itself in alone.js. It has
// `look(model)`, `answerFor(image, model)`, `heatMapOf(image)`, `atOnce` and `whyAway`.

import { chosen, dropped, saveCsv, sift } from "./serve.files.js";
import { draw, isToRedo, outcomeOf } from "./serve.view.js";

const CARDS_A_PAGE = 50;
const MOST_IMAGES = 20_000;
const SECONDS_BETWEEN_LOOKS = 2;
const NO_LINKS =
  "That is a link, and this page fetches nothing from other sites. " +
  "Save the image and drop the file, or copy the image itself and paste it.";

// A batch has `images`, each with a `status`: waiting, asking, done or stopped. One that is done
// has a `prediction`, and the `model` that gave it, or else is marked `mayWorkLater`. Once it
// is asked where its defect is, it has `heat`: a `picture`, a `problem`, or neither while it waits.
// Its `corrections` are pairs of an attribute and a person's yes or no.
const state = { model: null, stats: null, isOffline: false, refused: "", batches: [] };
const byId = (id) => document.getElementById(id);
let source;
let asking = 0;
let looking = null;
let isDrawDue = false;

const actions = {
  stop(batch) {
    for (const image of batch.images) if (image.status !== "done") image.status = "stopped";
  },
  again(batch) {
    for (const image of batch.images.filter((one) => isToRedo(one, state.model))) {
      Object.assign(image, { status: "waiting", prediction: null, model: null, heat: null });
      image.corrections = [];
    }
    askNext();
  },
  async where(image) {
    const heat = (image.heat = {});
    const found = await source.heatMapOf(image);
    if (image.heat === heat) image.heat = found;
    redraw();
  },
  // The card keeps its last answer meanwhile, so that its buttons stay under the pointer.
  async correct({ image, corrections }) {
    image.corrections = corrections;
    const answer = await answerFor(image);
    if (image.corrections === corrections) Object.assign(image, answer);
    redraw();
  },
  arrange: ({ batch, ...choices }) => Object.assign(batch, choices),
  more: (batch) => (batch.shown += CARDS_A_PAGE),
  clear(batch) {
    actions.stop(batch);
    state.batches = state.batches.filter((one) => one !== batch);
  },
  save: (batch) => saveCsv(`${state.model.name}-answers.csv`, tableOf(batch.images)),
};

function redraw() {
  if (isDrawDue) return;
  isDrawDue = true;
  requestAnimationFrame(() => {
    isDrawDue = false;
    draw(state, (action, subject) => {
      actions[action](subject);
      redraw();
    });
  });
}

function tableOf(images) {
  // A model without labels names its outputs in its wording.
  const fields = [...(state.model.wording ?? []).join().matchAll(/{(\w+)}/g)].map(([, name]) => name);
  const columns = [...new Set(images.flatMap((one) => Object.keys(one.prediction?.answers ?? {})))];
  const hasDefects = images.some((one) => typeof one.prediction?.defect === "boolean");
  const kind = ["counts", "areas"].find((name) => images.some((one) => one.prediction?.[name]));
  const things = [...new Set(images.flatMap((one) => Object.keys(one.prediction?.[kind] ?? {})))];
  const rows = images.map((image) => {
    const { answers, error } = image.prediction ?? {};
    let guesses = columns.length ? columns.map((one) => answers?.[one]) : best(image.prediction);
    if (fields.length) guesses = fields.map((name) => image.prediction?.[name]);
    if (kind) guesses = things.map((name) => image.prediction?.[kind]?.[name]);
    return [image.path, outcomeOf(image), ...guesses, error, image.model?.name, image.model?.version];
  });
  const usual = ["label", hasDefects ? "defect_score" : "probability"];
  const amounts = things.map((name) => `${kind.slice(0, -1)}: ${name}`);
  const headings = [amounts, fields, columns, usual].find((names) => names.length);
  return [["image", "decision", ...headings, "error", "model", "version"], ...rows];
}

function best(prediction) {
  const { labels, probabilities, present, defect, defect_score } = prediction ?? {};
  if (typeof defect === "boolean") return [defect ? "defect" : "good", defect_score.toFixed(4)];
  return present ? [present.join("; "), ""] : [labels?.[0], probabilities?.[0]?.toFixed(4)];
}

// One look at a time, so that an old reply never replaces a newer one.
function look() {
  looking ??= (async () => {
    try {
      Object.assign(state, await source.look(state.model));
      state.isOffline = false;
    } catch {
      state.isOffline = true;
    }
    looking = null;
    redraw();
  })();
  return looking;
}

export const failed = (error, mayWorkLater = false) => ({ prediction: { error }, mayWorkLater });

async function answerFor(image) {
  const { file } = image;
  if (!file.size) return failed("This file is empty.");
  try {
    await file.slice(0, 1).arrayBuffer();
  } catch {
    return failed("This file cannot be opened. It may have been moved or changed.");
  }
  return source.answerFor(image, state.model);
}

// The newest batch goes first, so one image need not wait behind a folder.
function askNext() {
  while (asking < source.atOnce) {
    const isWaiting = ({ status }) => status === "waiting";
    const image = state.batches.map(({ images }) => images.find(isWaiting)).find(Boolean);
    if (!image) return;
    ask(image);
  }
}

async function ask(image) {
  asking++;
  image.status = "asking";
  const answer = await answerFor(image);
  if (answer.model && answer.model.stamp !== state.model.stamp) await look();
  if (image.status === "asking") Object.assign(image, answer, { status: "done" });
  asking--;
  askNext();
  if (!asking) look();
  redraw();
}

export async function take(finding, whyNone) {
  try {
    const found = await finding;
    if (!state.model) await look();
    state.refused = state.model ? addBatch(found, whyNone) : source.whyAway;
  } catch {
    state.refused = "That folder cannot be read. Try “Choose a folder”.";
  }
  redraw();
}

// Gives the reason if it adds none.
function addBatch(found, whyNone = "That folder holds no images.") {
  const { images, others } = sift(found, state.model.suffixes);
  if (!images.length) return whyNone;
  if (images.length > MOST_IMAGES) {
    return `This page takes ${MOST_IMAGES.toLocaleString("en")} images at once. For more, use keras-attr predict.`;
  }
  const waiting = images.map((image) => ({ ...image, status: "waiting" }));
  state.batches.unshift({ images: waiting, others, shown: CARDS_A_PAGE });
  askNext();
  return "";
}

function takeTransfer(transfer) {
  if (transfer.types.includes("Files")) return take(dropped(transfer));
  const isLink = /^\s*(https?|file|data|blob):/.test(
    transfer.getData("text/uri-list") || transfer.getData("text/plain"),
  );
  return take([], isLink ? NO_LINKS : "That is text. Drop or paste an image, or drop a folder.");
}

export function start(given) {
  source = given;
  for (const id of ["files", "folder"]) {
    byId(`choose-${id}`).addEventListener("click", () => byId(id).click());
    byId(id).addEventListener("change", ({ target }) => {
      take(chosen(target.files));
      target.value = "";
    });
  }
  document.addEventListener("paste", (event) => takeTransfer(event.clipboardData));
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      event.preventDefault();
      byId("drop").classList.toggle("over", type === "dragover");
      if (type === "drop") takeTransfer(event.dataTransfer);
    });
  }
  document.addEventListener("visibilitychange", look);
  setInterval(() => document.hidden || look(), 1000 * SECONDS_BETWEEN_LOOKS);
  look();
}
