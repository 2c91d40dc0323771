// Draws the state. Whatever comes from a model or a file name is set as text.

import { overlaid } from "./serve.regions.js";
import { showUpright } from "./serve.upright.js";
import { chance, counted, number, percent, thingsIn, whyNoSurer, wordsFor } from "./serve.words.js";

const MOST_NAMED_CLASSES = 8;
const OUTCOMES = {
  answered: "answered",
  review: "for review",
  unknown: "unknown",
  failed: "with no answer",
  stopped: "not asked",
};
const HEAT_LEGEND = "Red marks the places that look defective. The deeper the red, the worse they look.";
const byId = (id) => document.getElementById(id);
const clone = (id) => byId(id).content.firstElementChild.cloneNode(true);
const isOutdated = (image, model) => Boolean(image.model) && image.model.stamp !== model.stamp;

const sections = new Map(); // By batch.
const cardOf = new WeakMap(); // By image.
const lastDrawn = new WeakMap(); // By element.

export function outcomeOf({ status, prediction }) {
  if (status !== "done") return status === "stopped" ? "stopped" : "waiting";
  if (prediction.error) return "failed";
  return prediction.unknown ? "unknown" : prediction.review ? "review" : "answered";
}

export const isToRedo = (image, model) =>
  image.status === "stopped" ||
  (image.status === "done" && (image.mayWorkLater || isOutdated(image, model)));

export function draw({ model, stats, isOffline, refused, batches }, act) {
  byId("offline").hidden = !isOffline;
  say(byId("refused"), refused);
  byId("stats").hidden = !stats;
  if (!model) return;
  drawModel(model);
  if (stats) drawStats(stats);
  for (const [batch, section] of sections) {
    if (!batches.includes(batch)) remove(batch, section);
  }
  for (const batch of batches.toReversed()) {
    if (!sections.has(batch)) add(batch, act);
    drawBatch(sections.get(batch), batch, model, act);
  }
}

// Writing the same text again would drop a selection, and have a screen reader repeat it.
function say(target, text) {
  if (target.textContent !== text) target.textContent = text;
  target.hidden = !text;
}

function hasChanged(target, ...facts) {
  const before = lastDrawn.get(target);
  lastDrawn.set(target, facts);
  return !before || facts.some((fact, at) => fact !== before[at]);
}

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function bar(label, share, text = percent(share)) {
  const item = element("li", element("span", label), element("span", text));
  item.style.setProperty("--share", percent(share));
  return item;
}

function drawModel({ name, version, stamp, classes, tags, columns, promise, warning, wording }) {
  if (!hasChanged(byId("about"), stamp)) return;
  document.title = byId("name").textContent = name;
  const named = columns?.length ? columns : classes;
  const words = columns?.length ? ["column"] : tags ? ["tag"] : ["class", "classes"];
  const rest = named.length - MOST_NAMED_CLASSES;
  byId("about").firstElementChild.textContent =
    `Version ${version} · ${wording?.length ? "It estimates" : `${counted(named.length, ...words)}:`} ` +
    named.slice(0, MOST_NAMED_CLASSES).join(", ") +
    (rest > 0 ? ` and ${number(rest)} more` : "");
  byId("classes").replaceChildren(...classes.map((one) => element("li", one)));
  say(byId("promise"), promise ?? "");
  say(byId("warning"), warning ?? "");
}

function drawStats(stats) {
  if (!hasChanged(byId("stats"), JSON.stringify(stats))) return;
  const { version, images, recent, classes, review, unknown, drift, recorded, skipped } = stats;
  const seen = `Version ${version} has seen ${images ? counted(images, "image") : "no images yet"}`;
  const sent = recent ? `, and sent ${percent(review)} to review` : "";
  say(byId("stats").firstElementChild, seen + sent);
  say(byId("skipped"), skipped ?? "");
  say(byId("drifted"), drift.state === "drifted" ? drift.message : "");
  say(byId("drift"), drift.state === "drifted" ? "" : drift.message);
  const kept = recorded && `The server has kept ${counted(recorded.images, "image")} for labelling.`;
  say(byId("recorded"), recorded ? `${kept} ${recorded.problem ?? ""}`.trim() : "");
  const sharesOf = `These are its answers for the last ${counted(recent, "image")}, whoever sent them:`;
  say(byId("shares-of"), recent ? sharesOf : "");
  const shares = [
    ...Object.entries(classes).sort((one, other) => other[1] - one[1]),
    ["For review: in doubt", review - unknown],
    ["For review: unknown", unknown],
  ];
  byId("shares").replaceChildren(...(recent ? shares : []).map((pair) => bar(...pair)));
}

function add(batch, act) {
  const section = clone("batch");
  for (const action of ["stop", "again", "save", "clear", "more"]) {
    section.querySelector(`.${action}`).addEventListener("click", () => act(action, batch));
  }
  section.querySelector(".arrange").addEventListener("change", () => {
    const [onlyDefects, worstFirst] = [...section.querySelectorAll(".arrange input")].map((box) => box.checked);
    act("arrange", { batch, onlyDefects, worstFirst });
  });
  sections.set(batch, section);
  byId("batches").prepend(section);
}

function remove(batch, section) {
  if (section.contains(document.activeElement)) byId("choose-files").focus({ preventScroll: true });
  for (const image of batch.images) URL.revokeObjectURL(cardOf.get(image)?.querySelector("img")?.src);
  section.remove();
  sections.delete(batch);
}

function drawBatch(section, { images, others, shown, onlyDefects, worstFirst }, model, act) {
  const part = (selector) => section.querySelector(selector);
  const focused = section.contains(document.activeElement) && document.activeElement;
  const counts = {};
  for (const outcome of images.map(outcomeOf)) counts[outcome] = (counts[outcome] ?? 0) + 1;
  const done = images.length - (counts.waiting ?? 0);
  const all = counted(images.length, "image");
  say(part("h2"), counts.waiting ? `${number(done)} of ${all} done` : all);
  const tally = Object.entries(OUTCOMES)
    .filter(([outcome]) => counts[outcome])
    .map(([outcome, words]) => `${number(counts[outcome])} ${words}`);
  const inspected = images.filter((image) => typeof image.prediction?.defect === "boolean");
  part(".arrange").hidden = !inspected.length;
  if (inspected.length && counts.answered) {
    const good = inspected.filter((one) => outcomeOf(one) === "answered" && !one.prediction.defect).length;
    tally[0] = `${number(counts.answered - good)} defective, ${number(good)} good`;
  }
  const listed = onlyDefects ? inspected.filter((image) => image.prediction.defect) : [...images];
  const scoreOf = (image) => image.prediction?.defect_score ?? 0;
  if (worstFirst) listed.sort((one, other) => scoreOf(other) - scoreOf(one));
  if (others) tally.push(`${counted(others, "other file")} left out`);
  say(part(".counts"), tally.join(" · ") || "Waiting for answers…");
  part(".counts").ariaBusy = Boolean(counts.waiting);
  Object.assign(part("progress"), { max: images.length, value: done, hidden: !counts.waiting });

  const toRedo = counts.waiting ? 0 : images.filter((image) => isToRedo(image, model)).length;
  part(".stop").hidden = !counts.waiting;
  say(part(".again"), toRedo ? `Ask version ${model.version} about ${counted(toRedo, "image")}` : "");
  say(part(".more"), listed.length > shown ? `Show more (${number(listed.length - shown)} left)` : "");

  const cards = part(".cards");
  const [before, page] = [cards.children.length, listed.slice(0, shown)];
  for (const [at, image] of page.entries()) {
    if (!cardOf.has(image)) cardOf.set(image, newCard(image, act));
    const card = cardOf.get(image);
    if (cards.children[at] !== card) cards.insertBefore(card, cards.children[at] ?? null);
    drawCard(card, image, model);
  }
  while (cards.children.length > page.length) cards.lastElementChild.remove();
  // Left on the button, the keyboard would skip all the cards that it has just asked for.
  if (focused === part(".more") && cards.children[before]) cards.children[before].focus();
  else if (focused?.hidden) part("h2").focus({ preventScroll: true });
}

function newCard(image, act) {
  const { path, file } = image;
  const card = clone("card");
  const picture = card.querySelector("img");
  function giveUp() {
    URL.revokeObjectURL(picture.src);
    picture.replaceWith("No preview");
  }
  picture.addEventListener("error", giveUp);
  showUpright(picture, file).catch(giveUp);
  card.querySelector(".file").textContent = path;
  card.querySelector(".where").addEventListener("click", () => act("where", image));
  card.querySelector(".question").addEventListener("click", ({ target }) => {
    if (!target.matches("button")) return;
    const name = card.querySelector(".question select").value;
    const others = (image.corrections ?? []).filter(([other]) => other !== name);
    act("correct", { image, corrections: target.value ? [...others, [name, target.value]] : [] });
  });
  return card;
}

function drawCard(card, image, model) {
  if (!hasChanged(card, image.status, image.prediction, image.heat, model.stamp)) return;
  const part = (selector) => card.querySelector(selector);
  const outcome = (card.dataset.outcome = outcomeOf(image));
  const { labels = [], probabilities, answers, defect } = image.prediction ?? {};
  card.classList.toggle("defect", defect === true);
  const [decision, why, listed] = wordsFor(outcome, image, model.wording);
  say(part(".decision"), decision);
  say(part(".why"), why ?? "");
  const columns = ["answered", "review"].includes(outcome) ? Object.entries(answers ?? {}) : [];
  part(".columns").replaceChildren(
    ...columns.flatMap(([column, answer]) => [element("dt", column), element("dd", answer)]),
  );
  part("details").hidden = !listed;
  part("summary").textContent = listed ?? "";
  const { confidence } = image.model ?? model;
  const barFor = (label, rank) => bar(label, probabilities[rank], chance(probabilities[rank], confidence));
  part(".bars").replaceChildren(...labels.map(barFor));
  part(".tested").textContent = whyNoSurer(confidence);
  const source = image.model ? `${image.model.name}, version ${image.model.version}` : "";
  say(part(".source"), source + (isOutdated(image, model) ? " (no longer served)" : ""));
  drawHeat(card, image);
  drawRegions(card, image);
  drawQuestion(card.querySelector(".question"), image);
}

async function drawRegions(card, image) {
  const { file, prediction, model } = image;
  const canvas = card.querySelector(".regions");
  canvas.hidden = !prediction?.size;
  if (canvas.hidden) return;
  const rows = thingsIn(prediction, model).flatMap(({ name, colour, amount }) => {
    const swatch = Object.assign(element("span"), { className: "swatch" });
    swatch.style.background = colour;
    return [element("dt", swatch, name), element("dd", (prediction.counts ? number : percent)(amount))];
  });
  card.querySelector(".columns").replaceChildren(...rows);
  const picture = await overlaid(file, prediction, model);
  if (image.prediction !== prediction) return;
  Object.assign(canvas, { width: picture.width, height: picture.height });
  canvas.getContext("2d").drawImage(picture, 0, 0);
}

function drawQuestion(question, { prediction, corrections = [] }) {
  question.hidden = !prediction?.attributes;
  if (question.hidden) return;
  const names = Object.keys(prediction.attributes);
  const select = question.querySelector("select");
  select.replaceChildren(...names.map((name) => new Option(name, name)));
  const isOpen = (name) => !corrections.some(([other]) => other === name);
  select.value = prediction.ask_about ?? names.find(isOpen) ?? names[0];
  const told = corrections.map(([name, value]) => `${name}: ${value}`).join("; ");
  say(question.querySelector(".told"), told && `You said ${told}.`);
  question.querySelector(".forget").disabled = !told;
}

function drawHeat(card, { prediction, heat }) {
  const [button, figure, canvas] = [".where", ".heat", ".heat canvas"].map((s) => card.querySelector(s));
  const hadFocus = button === document.activeElement;
  // After a failure the button stays, to try again.
  button.hidden = !prediction?.defect || Boolean(heat && !heat.problem);
  figure.hidden = !heat;
  if (!heat) return;
  if (hadFocus && button.hidden) figure.focus({ preventScroll: true });
  const { picture, problem } = heat;
  say(figure.lastElementChild, problem ?? (picture ? HEAT_LEGEND : "Waiting…"));
  canvas.hidden = !picture;
  if (!picture) return;
  Object.assign(canvas, { width: picture.width, height: picture.height });
  canvas.getContext("2d").drawImage(picture, 0, 0);
}
