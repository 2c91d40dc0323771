const SKIPPED = "";
const DIGITS = "1234567890";
const byId = (id) => document.getElementById(id);
const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);
const imageUrl = (image) => `image?name=${encodeURIComponent(image)}`;

let status = { classes: [], export: { stage: "idle", lines: [] } };
let batch = { cards: [], suspects: [], estimate: null, checks: 0 };
let screen = { cards: [], current: 0, reviewing: false };
let classOrder = []; // A class keeps its number key while the page is open.
let onTyped = null;
const undoable = [];

// One action at a time, so that keys pressed quickly apply in order, each to its own image.
let pending = Promise.resolve();
function queue(action) {
  pending = pending.then(action).catch((error) => say(error.message, true)).then(draw);
}

async function ask(path, body) {
  const options = body && { method: "POST", body: JSON.stringify(body) };
  const reply = await fetch(path, options).catch(() => {
    throw new Error(`${body ? "Not saved. " : ""}The server has stopped: start it again.`);
  });
  const content = await reply.json();
  if (!reply.ok) throw new Error(content.error);
  return content;
}

function say(text, isWarning = false) {
  byId("saved").textContent = text;
  byId("saved").classList.toggle("warn", isWarning);
}

// Actions

async function nextBatch() {
  status = await ask("status");
  batch = await ask("batch");
  // Equal guesses side by side, where a wrong one stands out.
  const cards = batch.cards.sort((a, b) => (a.suggested ?? "").localeCompare(b.suggested ?? ""));
  screen = { cards, current: 0, reviewing: false };
}

async function save(path, body) {
  say("Saving…");
  const reply = await ask(path, body);
  status = reply.status;
  const refused = body.changes ? body.changes.length - reply.made.length : 0;
  say(refused ? `${refused} of these were answered in another tab, and stay so.` : "Saved", refused);
  for (const { image, label } of reply.made) {
    for (const card of screen.cards) if (card.image === image) card.label = label;
  }
  return reply.made;
}

async function answer(cards, labelOf) {
  if (!cards.length) return;
  const changes = cards.map((card) => ({ image: card.image, was: card.label, label: labelOf(card) }));
  const made = await save("answers", { changes });
  if (made.length) undoable.push({ made, screen, cards });
  for (const card of cards) card.done = true;
  const { current } = screen;
  const open = [...screen.cards.keys()].filter((at) => !screen.cards[at].done);
  if (open.length) screen.current = open.find((at) => at > current) ?? open[0];
  else await nextBatch();
}

const currentCards = () => screen.cards.slice(screen.current, screen.current + 1);
const guessOf = (card) => card.label || card.suggested;
const confirmable = () => screen.cards.filter((card) => !card.done && guessOf(card));
const assign = (label) => answer(currentCards(), () => label);
const confirmAll = () => answer(confirmable(), guessOf);

async function undo() {
  const last = undoable.at(-1);
  if (!last) return;
  screen = last.screen;
  const changes = last.made.map(({ image, was, label }) => ({ image, was: label, label: was }));
  await save("answers", { changes });
  undoable.pop();
  for (const card of last.cards) card.done = false;
  if (last.cards.length) screen.current = screen.cards.indexOf(last.cards[0]);
  if (last.renamed) follow(last.renamed.now, last.renamed.old);
}

async function rename(old, typed) {
  const made = await save("rename", { old, new: typed });
  if (!made.length) return;
  undoable.push({ made, screen, cards: [], renamed: { old, now: made[0].label } });
  follow(old, made[0].label);
}

function follow(old, now) {
  if (!classOrder.includes(now)) classOrder = classOrder.map((name) => (name === old ? now : name));
  for (const card of [...screen.cards, ...batch.suspects]) {
    if (card.suggested === old) card.suggested = now;
    if (card.label === old && !status.classes.some(({ name }) => name === old)) card.label = now;
  }
}

function review() {
  if (!batch.suspects.length) return;
  screen = { cards: batch.suspects.map((card) => ({ ...card })), current: 0, reviewing: true };
}

function move(steps) {
  const to = screen.current + steps;
  if (to >= 0 && to < screen.cards.length) screen.current = to;
}

function askForName(title, value, action, card) {
  Object.assign(byId("named-image"), { hidden: !card }, card && { src: imageUrl(card.image) });
  onTyped = action;
  byId("naming-title").textContent = title;
  byId("typed").value = value;
  drawMatches();
  byId("naming").showModal();
  byId("typed").select();
}

const nameClass = () => askForName("This image's class, new or known", "", assign, currentCards()[0]);

// Drawing

function draw() {
  const counts = new Map(status.classes.map(({ name, count }) => [name, count]));
  classOrder = [...new Set([...classOrder, ...counts.keys()])].filter((name) => counts.has(name));
  const labelled = [...counts.values()].reduce((sum, count) => sum + count, 0);
  const { images = 0, encoded = 0, skipped, unreadable } = status;
  document.title = byId("name").textContent = status.name ?? "keras-attr";
  byId("progress").textContent = [
    `${labelled.toLocaleString()} of ${images.toLocaleString()} labelled`,
    skipped && `${skipped} skipped`,
    unreadable && `${unreadable} unreadable`,
    encoded < images && `looking through them, ${Math.floor((100 * encoded) / images)}% done`,
  ].filter(Boolean).join(" · ");
  byId("confirm-all").disabled = !confirmable().length;
  byId("type").disabled = byId("skip").disabled = !screen.cards.length;
  byId("undo").disabled = !undoable.length;
  byId("next").hidden = !screen.reviewing;
  byId("hint").textContent = hint();
  drawCards();
  drawClasses(counts);
  drawQuality();
  drawExport();
}

function hint() {
  if (status.failure) return `Encoding stopped: ${status.failure}`;
  if (!screen.cards.length) {
    return status.encoded === status.images ? "Every image has an answer." : "Looking at the first images…";
  }
  if (screen.reviewing) return "Enter keeps the label. A number or N changes it.";
  if (!screen.cards.some((card) => card.suggested)) {
    return "Type N to name the marked image's class, or a number for one that you have named. S skips an image of no class.";
  }
  return "Correct the wrong guesses with a number or N, then confirm the rest with A. Enter confirms one, arrows move, Space enlarges.";
}

function caption(card) {
  if (card.done && card.label === null) return ["Answered in another tab", ""];
  if (card.done) return card.label === SKIPPED ? ["Skipped", ""] : ["✓", card.label];
  if (screen.reviewing) return [`Looks like ${card.suggested}. Labelled`, card.label];
  return card.suggested ? ["Guess:", card.suggested] : ["No guess yet", ""];
}

let drawn = { screen: null, current: null };
function drawCards() {
  const grid = byId("cards");
  grid.classList.toggle("reviewing", screen.reviewing);
  if (drawn.screen !== screen) grid.replaceChildren(...screen.cards.map(newCard));
  screen.cards.forEach((card, at) => {
    const element = grid.children[at];
    const [state, words] = caption(card);
    element.querySelector(".state").textContent = state;
    element.querySelector(".words").textContent = words;
    element.classList.toggle("current", at === screen.current);
    element.classList.toggle("answered", Boolean(card.done && card.label));
    element.classList.toggle("skipped", card.label === SKIPPED);
  });
  if (drawn.screen !== screen || drawn.current !== screen.current) {
    grid.children[screen.current]?.scrollIntoView({ block: "nearest" });
  }
  drawn = { screen, current: screen.current };
}

function newCard(card, at) {
  const element = fromTemplate("card");
  Object.assign(element.querySelector("img"), { src: imageUrl(card.image), alt: card.image, title: card.image });
  element.addEventListener("focus", () => queue(() => (screen.current = at)));
  element.addEventListener("dblclick", nameClass);
  return element;
}

// Only what has changed, or a redraw between pressing a button and releasing it would lose the click.
function redraw(id, content, elements) {
  const key = JSON.stringify(content);
  if (byId(id).dataset.shown !== key) byId(id).replaceChildren(...elements());
  byId(id).dataset.shown = key;
}

function drawClasses(counts) {
  byId("no-classes").hidden = counts.size > 0;
  redraw("classes", [classOrder, [...counts]], () =>
    classOrder.map((name, at) => {
      const item = fromTemplate("class");
      item.querySelector("kbd").textContent = DIGITS[at] ?? "";
      item.querySelector(".words").textContent = name;
      item.querySelector(".count").textContent = counts.get(name);
      item.querySelector(".assign").addEventListener("click", () => queue(() => assign(name)));
      const button = item.querySelector(".rename");
      button.title = button.ariaLabel = `Rename ${name}`;
      button.addEventListener("click", () =>
        askForName("Its new name. Another class's name merges the two", name, (typed) => rename(name, typed)),
      );
      return item;
    }),
  );
}

function drawQuality() {
  const { estimate, checks, suspects } = batch;
  const [value, low, high] = [estimate?.value, estimate?.low, estimate?.high].map(Math.round);
  byId("estimate").textContent = estimate ? `About ${value}% (likely ${low} to ${high})` : "Not known yet";
  byId("estimate-note").textContent = estimate
    ? `On ${checks} images drawn at random, by a model that learned from the rest. It holds only if you checked each guess.`
    : `The images that it chooses are no fair test, so from the third batch some are drawn at random. It needs ${status.fewest_checks ?? 10} of those, and has ${checks}.`;
  byId("suspect-section").hidden = !suspects.length;
  redraw("suspects", suspects, () =>
    suspects.slice(0, 5).map(({ image }) => Object.assign(new Image(), { src: imageUrl(image), alt: image })),
  );
}

function drawExport() {
  const { stage, lines } = status.export;
  byId("export").disabled = stage === "running" || status.classes.length < 2;
  byId("export").textContent = stage === "running" ? "Exporting…" : "Export the model";
  redraw("export-lines", lines, () =>
    lines.map((textContent) =>
      Object.assign(document.createElement("p"), { textContent, className: stage === "failed" ? "warn" : "" }),
    ),
  );
}

function matches() {
  const typed = byId("typed").value.trim().toLowerCase();
  const place = (name) => name.toLowerCase().indexOf(typed);
  return classOrder.filter((name) => place(name) >= 0).sort((a, b) => place(a) - place(b));
}

function drawMatches() {
  const items = matches().slice(0, 12).map((name) => {
    const item = document.createElement("li");
    const button = Object.assign(document.createElement("button"), { type: "button", textContent: name });
    item.appendChild(button).addEventListener("click", () => submitName(name));
    return item;
  });
  byId("matches").replaceChildren(...items);
}

// Input

function submitName(name) {
  const action = onTyped;
  byId("naming").close();
  queue(() => action(name));
}

function enlarge() {
  const [card] = currentCards();
  if (!card) return;
  byId("zoom").querySelector("img").src = `${imageUrl(card.image)}&large`;
  byId("zoom").showModal();
}

const columns = () => getComputedStyle(byId("cards")).gridTemplateColumns.split(" ").length;
const KEYS = {
  enter: () => answer(currentCards().filter(guessOf), guessOf),
  a: confirmAll,
  s: () => assign(SKIPPED),
  u: undo,
  r: review,
  escape: () => screen.reviewing && nextBatch(),
  arrowleft: () => move(-1),
  arrowright: () => move(1),
  arrowup: () => move(-columns()),
  arrowdown: () => move(columns()),
  " ": enlarge,
};
[...DIGITS].forEach((digit, at) => (KEYS[digit] = () => at < classOrder.length && assign(classOrder[at])));

document.addEventListener("keydown", (event) => {
  if (byId("naming").open) return;
  if (byId("zoom").open) return byId("zoom").close(), event.preventDefault();
  const withControl = event.ctrlKey || event.metaKey;
  const key = withControl && event.key === "z" ? "u" : event.key.toLowerCase();
  const pressesButton = ["enter", " "].includes(key) && event.target.matches("button");
  if (event.altKey || (withControl && event.key !== "z") || pressesButton) return;
  if (key !== "n" && !Object.hasOwn(KEYS, key)) return;
  event.preventDefault();
  // A key that is held down must not confirm images that nobody has seen.
  if (event.repeat && !key.startsWith("arrow")) return;
  if (key === "n") nameClass();
  else queue(KEYS[key]);
});

const BUTTONS = { "confirm-all": confirmAll, skip: KEYS.s, undo, review, next: nextBatch };
BUTTONS.export = async () => (status = await ask("export", {}));
for (const [id, action] of Object.entries(BUTTONS)) byId(id).addEventListener("click", () => queue(action));
byId("type").addEventListener("click", nameClass);
// After a click, Enter is for the marked image again.
document.addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault());
byId("zoom").addEventListener("click", () => byId("zoom").close());
byId("typed").addEventListener("input", drawMatches);
byId("typed").addEventListener("keydown", (event) => {
  if (event.key !== "Tab" || !matches().length) return;
  event.preventDefault();
  byId("typed").value = matches()[0];
});
byId("naming").querySelector("form").addEventListener("submit", (event) => {
  event.preventDefault();
  submitName(byId("typed").value);
});

async function poll() {
  const wasDone = status.encoded === status.images;
  status = await ask("status");
  if (!screen.cards.length && !wasDone) await nextBatch();
}
queue(nextBatch);
setInterval(() => queue(poll), 1000);
