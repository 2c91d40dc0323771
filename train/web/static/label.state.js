// All that the page knows, and what follows from it.
//
// A question is a column of classes, numbers or defects, or all the tags. An image's cells hold, by
// column, a class, a number, YES or NO for a tag, or SKIPPED.

export const [SKIPPED, YES, NO] = ["", "1", "0"];
export const TAGS = "tags";
export const DIGITS = "1234567890";

export const state = {
  status: { name: "", images: 0, encoded: 0, questions: [], reading: {}, export: { stage: "idle" } },
  question: null,
  insight: {}, // How good the model is, as of `basis`.
  view: "label", // Or "browse".
  showsModel: false, // On a phone, in place of the images.

  // `marked` is the card that an answer goes to. It is null until the cards can have been looked at.
  screen: { cards: [], marked: null },
  wanted: null, // The screen that is to follow this one.
  shelf: { kind: "all", cards: [] },
  selected: new Set(), // Of the shelf's images.
  digits: "", // The number that is being typed.
  words: "",
  onlyUnlabelled: true,

  saved: new Map(), // Each image's cells on disk.
  unsaved: [], // The outbox's entries, oldest first.
  isStored: true, // Whether they would outlast this page.
  hasSaved: false,
  history: [], // What Undo takes back.
  isRenaming: false,
  dialog: null,
  adding: null, // { done, total }

  problem: "", // It stays until it is dismissed, so that later answers cannot hide it.
  lost: { images: new Set(), reasons: new Set() }, // The answers that `problem` counts.
  notice: "", // Until the next action.
  trouble: "", // Why the server cannot say how things stand.
  offline: false,
};

export const listeners = { draw() {}, act() {}, outdated() {} };
export const refresh = () => listeners.draw();

// Whatever the user does goes through here.
export function act(action) {
  state.notice = "";
  action();
  refresh();
  listeners.act();
}

export const tell = (notice) => (state.notice = notice);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const pictureOf = (image, size = "small") => `image?${size}&name=${encodeURIComponent(image)}`;

export const isTags = () => state.question === TAGS;
export const isNumbers = () => summary().kind === "numbers";
export const isDefects = () => summary().kind === "defects";
export const noun = () => (isTags() ? "tag" : isDefects() ? "defect" : "class");
export const isEncoding = () => state.status.encoded < state.status.images && !state.status.failure;

const NO_ANSWERS = { kind: "classes", labelled: 0, skipped: 0, classes: [], keys: [], why_no_export: "There are no labels yet." };
export const summary = () => state.status.questions.find(({ name }) => name === state.question) ?? NO_ANSWERS;
export const countOf = (name) => summary().classes.find((one) => one.name === name)?.count ?? 0;

// The classes by number key, with null for a free key. A new name's key works before the server has it.
export function slots() {
  const keys = [...summary().keys];
  for (const { question, names } of state.unsaved) {
    for (const name of question === state.question && !isNumbers() ? names : []) {
      if (!keys.includes(name)) keys[keys.includes(null) ? keys.indexOf(null) : keys.length] = name;
    }
  }
  return keys;
}

export const offered = () => slots().filter(Boolean);
export const isOffered = (name) => offered().includes(name);
export const columns = () => (isTags() ? offered() : [state.question]);

export const cellIn = (cells, column) => (cells && Object.hasOwn(cells, column) ? cells[column] : null);

// As it will be once all is saved. Null is no answer.
export function cellOf(image, column) {
  const edit = state.unsaved.findLast(({ edits }) => edits.get(image)?.has(column));
  return edit ? edit.edits.get(image).get(column) : cellIn(state.saved.get(image), column);
}

export const isSkipped = ({ image }) => columns().some((column) => cellOf(image, column) === SKIPPED);

// What is on the card, by column. Confirming saves this and nothing else.
export function shownCells({ image, guess }) {
  const shown = (column) => cellOf(image, column) ?? cellIn(guess, column) ?? (isTags() ? NO : null);
  return new Map(columns().map((column) => [column, shown(column)]));
}

// The class, or the tags, in some cells.
export const namesIn = (cells) =>
  [...cells].flatMap(([column, cell]) => (isTags() ? (cell === YES ? [column] : []) : cell ? [cell] : []));
export const givenNames = ({ image }) => namesIn(columns().map((column) => [column, cellOf(image, column)]));

// An image takes several tags, so only confirming it moves on.
export const isDone = (card) =>
  isTags() ? state.history.some((step) => step.finished?.includes(card)) : cellOf(card.image, state.question) !== null;

export const isAtRest = () => !state.wanted && !state.isRenaming;
export const markedCard = () => (state.view === "label" && isAtRest() ? state.screen.marked : null);
export const openCards = () => state.screen.cards.filter((card) => !isDone(card));

export function hasGuess(card) {
  if (!isTags()) return Boolean(shownCells(card).get(state.question));
  return Object.keys(card.guess).length > 0 || givenNames(card).length > 0;
}
// A guessed number is seldom exact, so it is never confirmed.
export const confirmable = () =>
  markedCard() && !isNumbers() ? openCards().filter((card) => card.isReadable && !card.broken && hasGuess(card)) : [];

// The cards that an answer would go to.
export function targets() {
  if (state.view === "label") return markedCard() ? [markedCard()] : [];
  if (state.isRenaming) return [];
  return state.dialog?.kind === "zoom" ? [state.dialog.card] : state.shelf.cards.filter(({ image }) => state.selected.has(image));
}

export function matches(typed) {
  const place = (name) => name.toLowerCase().indexOf(typed.trim().toLowerCase());
  return offered().filter((name) => place(name) >= 0).sort((a, b) => place(a) - place(b) || a.length - b.length);
}

// A known name's own spelling, in whatever case it was typed.
export function spelled(typed) {
  const name = typed.trim().replace(/\s+/g, " ").normalize();
  return matches(name).find((known) => known.length === name.length) ?? name;
}
