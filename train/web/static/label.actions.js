// Answering, undoing and naming. An action takes its images and its class from the state at once,
// which is as they are drawn. Only the request waits, so no delay can move an answer to another image.

import { forget, imagesIn, reversed, send } from "./label.outbox.js";
import { moveOn, show, showQueue } from "./label.queue.js";
import { ask, inTurn, remember, takeChanges, takeStatus } from "./label.server.js";
import { openShelf, refreshShelf, selectNone } from "./label.shelves.js";
import {
  NO, SKIPPED, YES, cellOf, columns, confirmable, counted, hasGuess, isDefects, isNumbers, isOffered, isTags,
  markedCard, noun, refresh, shownCells, slots, spelled, state, targets, tell,
} from "./label.state.js";
import { isInView, scrollToCard } from "./label.viewport.js";

const noTarget = () =>
  tell(state.view === "label" ? "That was not saved, because no image was marked yet." : "Select some images first.");
const allColumns = (cell) => new Map(columns().map((column) => [column, cell]));

// `cellsOf` gives a card's new cells. `newNames` are those that the user means to create.
function answer(cards, cellsOf, { finishes = true, newNames = [], onRefusal } = {}) {
  const { question, screen, view } = state;
  const changes = cards.flatMap((card) =>
    [...cellsOf(card)].map(([column, label]) => ({ image: card.image, column, label, was: cellOf(card.image, column) })),
  );
  const step = { question, changes, newNames: newNames.filter((name) => !isOffered(name)) };
  if (view === "label") Object.assign(step, { screen, first: cards[0], finished: finishes ? cards : [] });
  state.history.push(step);
  // A name box must not come back long after it was closed.
  send(step, state.offline || state.trouble ? null : onRefusal);
  state.digits = "";
  if (finishes) view === "label" ? moveOn() : state.dialog || selectNone();
}

// Whether an answer has an image to go to. If not, it says why.
function hasTargets() {
  const card = markedCard();
  if (!targets().length) noTarget();
  else if (card && !isInView(card)) {
    state.showsModel = false;
    scrollTo(0, 0); // So that it comes up from below, clear of the notice.
    scrollToCard(card);
    tell("That was not saved, because the marked image was out of view. Here it is.");
  } else return true;
  return false;
}

// A tag is taken off if all the cards show it, unless it was typed.
export function assign(name, cards = targets(), { onRefusal, isTyped } = {}) {
  if (!cards.length) return noTarget();
  if (!isTyped && !hasTargets()) return; // The name box shows its image.
  if (cards.some((card) => card.broken || card.fault)) return tell("An image that cannot be read cannot have a label.");
  if (!isTags()) return answer(cards, () => allColumns(name), { newNames: [name], onRefusal });
  const has = (card) => (state.view === "label" ? shownCells(card).get(name) : cellOf(card.image, name)) === YES;
  const cell = !isTyped && cards.every(has) ? NO : YES;
  const unskipped = ({ image }) => columns().filter((tag) => cellOf(image, tag) === SKIPPED).map((tag) => [tag, null]);
  answer(cards, (card) => new Map([...unskipped(card), [name, cell]]), { finishes: false, newNames: [name], onRefusal });
}

export function assignNumber(key) {
  if (slots()[key]) assign(slots()[key]);
  else tell(`No ${isDefects() ? "answer" : noun()} has that number.`);
}

function answerTargets(cellsOf) {
  if (!hasTargets()) return;
  if (!columns().length) tell("Name a tag first.");
  else answer(targets(), cellsOf);
}

export const skip = () => answerTargets(() => allColumns(SKIPPED));
export const unlabel = () => answerTargets(() => allColumns(null));
export const noOtherTags = () => answerTargets((card) => shownCells({ ...card, guess: {} }));
export const takeSuggestions = () => answerTargets(({ guess }) => new Map(Object.entries(guess)));

export function confirmMarked() {
  const card = markedCard();
  if (card && (card.broken || !(isTags() || hasGuess(card)))) tell("This image has no guess to confirm. Give it an answer yourself.");
  else answerTargets(shownCells);
}

export function confirmAll() {
  const cards = confirmable().filter(isInView);
  if (cards.length) answer(cards, shownCells);
}

export function labelByFolders() {
  const cards = state.shelf.cards.filter((card) => card.folder && state.selected.has(card.image));
  const cellsOf = ({ folder }) => (isTags() ? new Map([[spelled(folder), YES]]) : allColumns(spelled(folder)));
  if (cards.length) answer(cards, cellsOf, { newNames: [...new Set(cards.map(({ folder }) => spelled(folder)))] });
  else noTarget();
}

// Undoing

export function undo() {
  const step = state.history.at(-1);
  if (state.isRenaming || !step) return;
  if (step.question !== state.question) chooseQuestion(step.question);
  forget(step);
  state.digits = "";
  if (step.screen) {
    Object.assign(state, { view: "label", showsModel: false });
    show(step.screen, step.first);
  }
  const { id, question, renaming } = step;
  const entry = { question, changes: reversed(step.made ?? step.changes), undoes: id, restores: renaming };
  const sent = send(entry).then(() => {
    if (entry.made.length && !step.screen) tell(`The last change to ${counted(imagesIn(entry.made), "image")} was undone.`);
    refresh();
  });
  if (renaming) whileRenaming(() => sent);
  else if (state.view === "label" && !step.screen) showQueue(); // The guesses rest on what is undone.
}

// Names and questions

// The guesses are about to have other names, so nothing can be answered meanwhile.
// `job` gives false if it changed nothing.
function whileRenaming(job) {
  state.isRenaming = true;
  inTurn(async () => {
    try {
      if ((await job()) === false) return;
      if (state.view === "label") showQueue();
      else refreshShelf();
    } finally {
      state.isRenaming = false;
      remember();
    }
  });
}

// The server says whether the name is another's, since this tab may not know them all.
function rename(old, name, { onRefusal, merges = false }) {
  const { question } = state;
  if (state.offline || state.trouble) return tell("Nothing was renamed, because the server cannot save it now.");
  whileRenaming(async () => {
    const reply = await ask("rename", { question, old, new: name, merge: merges }).catch((error) => {
      if (!(error.isRefusal && onRefusal?.(error.message))) throw new Error(`Nothing was renamed. ${error.message}`);
    });
    if (reply?.would_merge) {
      takeStatus(reply.status);
      closeDialog();
      state.dialog = { kind: "merge", old, name: reply.would_merge };
    }
    if (!reply?.made.length) return false;
    state.history.push({ id: crypto.randomUUID(), question, made: takeChanges(reply), renaming: reply.renaming });
  });
}

export function merge() {
  const { old, name } = state.dialog;
  closeDialog();
  rename(old, name, { merges: true });
}

export function chooseQuestion(question) {
  Object.assign(state, { question, digits: "", insight: {}, screen: { cards: [], marked: null } });
  remember();
  if (state.view === "label") showQueue();
  else if (state.shelf.kind !== "added") openShelf("all");
}

function addColumn(name, kind, onRefusal) {
  inTurn(async () => {
    try {
      const reply = await ask("columns", { name, kind });
      takeStatus(reply.status);
      chooseQuestion(reply.name);
    } catch (error) {
      if (!(error.isRefusal && onRefusal(error.message))) throw error;
    }
  });
}

export function startExport() {
  const { question } = state;
  inTurn(async () => takeStatus(await ask("export", { question })));
}

export const startShrinking = (to) => inTurn(async () => takeStatus(await ask("shrink", { to })));

// Dialogs

// It opens even with no image to name, or the letters of the name would act as keys.
export function askForName() {
  if (isNumbers()) tell("Type the number, and press Enter.");
  else state.dialog = { kind: "name", cards: targets(), text: "" };
}

export const askForColumn = (holds) => (state.dialog = { kind: "column", holds, text: state.status.free_headings[holds] ?? "" });
export const askToRename = (old) => (state.dialog = state.isRenaming ? null : { kind: "rename", old, text: old });

export function enlarge(card = targets()[0]) {
  if (!card) return noTarget();
  scrollToCard(card); // A key closes the box and answers for the card.
  state.dialog = { kind: "zoom", card };
}

export function enlargeNext(steps) {
  const readable = state.shelf.cards.filter(({ fault }) => !fault);
  state.dialog.card = readable[readable.indexOf(state.dialog.card) + steps] ?? state.dialog.card;
  state.digits = "";
}

export function closeDialog() {
  for (const track of state.dialog?.stream?.getTracks() ?? []) track.stop();
  if (state.dialog?.address) URL.revokeObjectURL(state.dialog.address);
  state.dialog = null;
}

// The box closes at once, for quick typists. It comes back with its text if the name is refused.
export function submitName(text) {
  const { dialog, question } = state;
  const name = spelled(text);
  if (!name) return (dialog.refusal = "Type a name.");
  const onRefusal = (refusal) => {
    if (state.dialog || question !== state.question) return false;
    return (state.dialog = { ...dialog, text, refusal });
  };
  closeDialog();
  if (dialog.kind === "column") addColumn(text, dialog.holds, onRefusal);
  else if (dialog.kind === "rename") rename(dialog.old, text, { onRefusal });
  else assign(name, dialog.cards, { onRefusal, isTyped: true });
}
