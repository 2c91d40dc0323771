// Moving from image to image, changing the marks, undoing, and asking for proposals.

import { allSaved, ask, insist, isOwn, pendingFor, pendingImages, refusals, save, takeStatus } from "./draw.server.js";
import { act, isReady, noteClasses, refresh, state, task, tell } from "./draw.state.js";

const MOST_STEPS = 200;
const TIME_TO_SEE_MS = 400;

// What differs between boxes and masks. draw.js sets it.
export const editor = {};

const pictureOf = ({ image, digest }) => `draw/picture?${new URLSearchParams({ name: image, digest })}`;

// Nothing can be drawn meanwhile, so a mark always goes to the image that is shown.
async function whileOpening(work) {
  editor.cancel();
  state.isOpening = true;
  refresh();
  try {
    await work();
  } finally {
    state.isOpening = false;
    propose();
  }
}

// Without the server, the image at hand stays open for drawing. With none, the page can only wait.
const attempt = (request) => (state.shown ? request() : insist(request));

async function load(image) {
  // A save that is under way may land before or after the server reads the image.
  const unsent = pendingFor(image);
  const { marks, revision, ...shown } = await attempt(async () => {
    const opened = await ask("open", { image });
    const picture = Object.assign(new Image(), { src: pictureOf(opened) });
    await picture.decode().catch(async () => {
      const reply = await fetch(picture.src).catch(() => null);
      throw Object.assign(new Error(`${image} could not be shown.`), { isRefusal: reply?.status === 400 });
    });
    return { ...opened, picture };
  });
  const own = pendingFor(image) ?? unsent;
  Object.assign(state, { shown, marks: own?.marks ?? marks, revision: own?.revision ?? revision });
  state.changedAt = performance.now();
  editor.show({ isNew: true });
  history.replaceState(null, "", `?${new URLSearchParams({ task, image })}`);
}

export const open = (image) => whileOpening(() => load(image));

const notToOffer = () => [...state.passed, ...pendingImages().filter(({ marks }) => marks.done).map(({ image }) => image)];

export const openNext = () =>
  whileOpening(async () => {
    for (;;) {
      const passed = notToOffer();
      const { image } = await attempt(() => ask("next", { passed: [...passed, state.shown?.image ?? ""] }));
      if (!image) break;
      try {
        return await load(image);
      } catch (error) {
        if (!error.isRefusal) throw error;
        state.passed.push(image);
        state.problem = error.message;
      }
    }
    const skipped = state.passed.splice(0);
    if (state.shown && (skipped.length || !state.marks.done)) {
      return tell(skipped.length ? "Only skipped images are left. They will come again now." : "No other image is left to do.");
    }
    const { image } = await attempt(() => ask("following", { image: state.shown?.image ?? "" }));
    if (!image) return;
    await load(image);
    tell("Every image is done. You can look through them, or export the model.");
  });

function setMarks(marks) {
  state.revision = save(state.shown, marks, state.revision);
  state.marks = marks;
  editor.show({});
}

export function edit(marks) {
  const { image, digest } = state.shown;
  if (JSON.stringify(marks) === JSON.stringify(state.marks)) return editor.show({});
  state.history = [...state.history.slice(-MOST_STEPS), { image, digest, before: state.marks, after: marks }];
  state.undone = [];
  setMarks(marks);
  propose();
}

async function retrace(from, to, side) {
  const step = state[from].at(-1);
  if (!step || state.isOpening) return;
  editor.cancel();
  if (step.image !== state.shown?.image) await open(step.image).catch((error) => (error.isRefusal && forgetSteps(step.image), Promise.reject(error)));
  if (step.digest !== state.shown.digest || !isOwn(state.revision)) {
    forgetSteps(step.image);
    return tell(`${step.image} has been changed elsewhere, so that step cannot be taken back.`);
  }
  state[to].push(state[from].pop());
  editor.unselect();
  setMarks(step[side]);
  propose();
}

export const undo = () => retrace("history", "undone", "before");
export const redo = () => retrace("undone", "history", "after");

function forgetSteps(image) {
  for (const steps of ["history", "undone"]) state[steps] = state[steps].filter((step) => step.image !== image);
}

refusals.listener = (image) => {
  forgetSteps(image);
  if (state.isOpening) return setTimeout(refusals.listener, 50, image);
  if (state.shown?.image !== image) return;
  state.shown = null; // Its marks are not those on disk.
  act(() => open(image).catch(openNext));
};

// What is saved is exactly what is shown, so it must have been shown for a moment.
export function finish() {
  if (!isReady()) return;
  if (state.marks.done) return openNext();
  editor.cancel();
  if (!state.showsMarks) return (state.showsMarks = true), tell("The marks were hidden. Look at them, and press Done again.");
  if (state.isProposing && editor.isBlank()) return tell("The model is still looking at this image.");
  if (performance.now() - state.changedAt < TIME_TO_SEE_MS) return tell("This has only just appeared. Look at it, and press Done again.");
  const marks = editor.finished();
  if (!marks) return;
  edit(marks);
  return openNext();
}

export function skip() {
  if (!isReady()) return;
  state.passed.push(state.shown.image);
  return openNext();
}

export const reopen = () => isReady() && state.marks.done && edit(editor.unfinished());

export async function addClass(typed) {
  const { name } = await ask("name", { name: typed });
  const known = state.added.find((other) => other.toLowerCase() === name.toLowerCase());
  noteClasses([known ?? name]);
  choose(known ?? name);
}

export function choose(name) {
  state.label = name;
  if (["erase", "pan"].includes(state.tool)) state.tool = "draw";
  if (isReady()) editor.relabel(name);
}

export const renameClass = (old, typed) =>
  whileOpening(async () => {
    await allSaved();
    const { name } = await ask("rename", { old, new: typed });
    state.added = [...new Set([...state.added, old].map((other) => (other === old ? name : other)))];
    Object.assign(state, { history: [], undone: [], label: state.label === old ? name : state.label });
    takeStatus(await ask("status"));
    if (state.shown) await load(state.shown.image);
  });

// One request at a time. An answer to older marks is dropped, and the newest are asked about.
let answered = null;
let prepared = null;
export async function propose() {
  if (state.isProposing) return;
  state.isProposing = true;
  while (isReady() && (answered?.marks !== state.marks || answered.shown !== state.shown)) {
    const { shown, marks } = state;
    refresh();
    const reply = await ask("propose", { image: shown.image, digest: shown.digest, marks }).catch((error) => ({ error }));
    if (state.offline) break;
    answered = { shown, marks };
    if (shown !== state.shown || marks !== state.marks) continue;
    if (reply.error) tell(`The model could not help here. ${reply.error.message}`);
    else if (editor.take(reply)) state.changedAt = performance.now();
  }
  state.isProposing = false;
  refresh();
  if (isReady() && prepared !== state.shown && !editor.isBlank()) {
    prepared = state.shown;
    ask("prepare", { passed: [...notToOffer(), prepared.image] }).catch(() => {});
  }
}
