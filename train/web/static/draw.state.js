// All that the drawing page knows, and what follows from it.

export const BACKGROUND = "background";
export const task = new URLSearchParams(location.search).get("task") === "masks" ? "masks" : "boxes";
export const isMasks = task === "masks";

export const state = {
  status: { name: "", images: 0, done: 0, classes: [], colours: [], export: { stage: "idle" } },
  estimate: {},

  shown: null, // The image: { image, digest, size, mask_size, picture }.
  marks: null, // As the server takes them. They are replaced, and never changed.
  revision: "", // Of the marks.
  isOpening: true,
  isProposing: false,
  changedAt: 0, // When the image or the proposals last changed by themselves.
  passed: [], // The images that were skipped.
  history: [], // Each step is { image, digest, before, after }.
  undone: [],

  tool: "draw", // Or "point", "erase" or "pan".
  label: null,
  added: [], // The classes that were named or used here, which the server may not have yet.
  showsMarks: true,
  dialog: null,

  waiting: 0, // Images whose marks the server does not have yet.
  isStored: true, // Whether those would outlast this page.
  hasSaved: false,
  offline: false,
  trouble: "", // Why the server cannot read or write the marks.
  problem: "", // It stays until it is dismissed.
  notice: "", // Until the next action.
};

export const listeners = { draw() {} };
export const refresh = () => listeners.draw();
export const tell = (notice) => void (state.notice = notice);
export const isReady = () => Boolean(state.shown) && !state.isOpening;
export const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

// Whatever the user does goes through here.
export async function act(action) {
  state.notice = "";
  const outcome = (async () => action())().catch((error) => (state.offline ? tell(error.message) : (state.problem = error.message)));
  refresh();
  await outcome;
  refresh();
}

// A class keeps its place, and so its key and its colour, for as long as the page is open.
export function noteClasses(names) {
  state.added = [...new Set([...state.added, ...names])];
}

export function classes() {
  const things = state.added.filter((name) => !isMasks || name !== BACKGROUND);
  return [...(isMasks ? [BACKGROUND] : []), ...(things.length ? things : ["object"])];
}

const FIRST_THING = isMasks ? 1 : 0;
export const currentLabel = () => (classes().includes(state.label) ? state.label : classes()[FIRST_THING]);

export function colourOf(name) {
  const { colours } = state.status;
  return isMasks && name === BACKGROUND ? "#101018" : (colours[(classes().indexOf(name) - FIRST_THING) % colours.length] ?? "#ffffff");
}
