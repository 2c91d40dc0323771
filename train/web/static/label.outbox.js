// Answers on their way to the server. They wait in the browser's storage until it has them.
//
// An entry is { id, question, changes, newNames, undoes, restores }. A change is made only if its
// cell is still `was`, and the server takes an id once, so an entry can safely be sent again.

import { ask, inTurn, remember, takeChanges } from "./label.server.js";
import { TAGS, cellIn, counted, listeners, refresh, state } from "./label.state.js";

const RETRY_MS = 1000;
const PAGE_ID = crypto.randomUUID();

// Held for as long as this page lives, so that no other takes its entries.
navigator.locks.request(PAGE_ID, () => new Promise(() => {}));

const storagePrefix = () => `unsaved ${JSON.stringify(state.status.folder)} `;
const isSameCell = (a, b) => a.image === b.image && a.column === b.column;
export const imagesIn = (changes) => new Set(changes.map(({ image }) => image)).size;
export const reversed = (changes) => changes.map(({ was, label, ...cell }) => ({ ...cell, was: label, label: was }));
export const forget = (step) => (state.history = state.history.filter((other) => other !== step));

function store() {
  const entries = state.unsaved.map(({ id, question, changes, newNames, undoes, restores }) => (
    { id, question, changes, newNames, undoes, restores }
  ));
  try {
    if (entries.length) localStorage.setItem(storagePrefix() + PAGE_ID, JSON.stringify(entries));
    else localStorage.removeItem(storagePrefix() + PAGE_ID);
    state.isStored = true;
  } catch {
    state.isStored = false; // The storage is full or forbidden.
  }
}

// `edits` and `names` let the page show the changes at once.
function setChanges(entry, changes) {
  Object.assign(entry, { changes, edits: new Map(), names: new Set() });
  for (const { image, column, label } of changes) {
    entry.edits.set(image, (entry.edits.get(image) ?? new Map()).set(column, label));
    if (label) entry.names.add(entry.question === TAGS ? column : label);
  }
}

// `entry.made` is set once the server has answered. `onRefusal` says whether it has shown the reason.
export function send(entry, onRefusal) {
  entry.id ??= crypto.randomUUID();
  setChanges(entry, entry.changes);
  state.unsaved.push(entry);
  store();
  return inTurn(async () => {
    try {
      entry.made = entry.changes.length ? await deliver(entry) : [];
    } catch (error) {
      entry.made = [];
      if (!onRefusal?.(error.message)) reportLoss(entry.changes, error.message);
    }
    state.unsaved.shift();
    correctLaterEntries(entry);
    if (!entry.made.length) forget(entry);
    store();
    remember();
  });
}

// Gives the changes that were made. Only a refusal makes it give up.
async function deliver(entry) {
  const { id, question, changes, newNames, restores } = entry;
  let reply;
  while (!reply) {
    try {
      reply = await ask("answers", { id, question, changes, new_names: newNames, restores });
      state.trouble = "";
    } catch (error) {
      if (error.isRefusal) throw error;
      state.trouble = state.offline ? "" : error.message;
      entry.mayBeSaved = true;
      refresh();
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
  const made = takeChanges(reply);
  const isOnDisk = ({ image, column, label }) => cellIn(state.saved.get(image), column) === label;
  const madeImages = new Set(made.map(({ image }) => image));
  const madeCells = new Set(made.map(({ image, column }) => JSON.stringify([image, column])));
  // A tag that was renamed meanwhile is saved in another column.
  const isMade = ({ image, column }) =>
    Object.hasOwn(reply.renamed, column) ? madeImages.has(image) : madeCells.has(JSON.stringify([image, column]));
  const lost = changes.filter((change) => !isMade(change) && !isOnDisk(change));
  if (lost.length) reportLoss(lost, "The image was changed by another tab or program.");
  // A server that was killed between saving and replying has no record of the id.
  return entry.mayBeSaved && !made.length ? changes.filter(isOnDisk) : made;
}

// Later entries took it for granted that all of this one would be made.
function correctLaterEntries({ id, changes, made }) {
  for (const later of state.unsaved) {
    if (later.undoes === id) setChanges(later, reversed(made));
    else if (!made.length) {
      for (const change of later.changes) {
        const unmade = changes.find((one) => isSameCell(one, change) && one.label === change.was);
        if (unmade && cellIn(state.saved.get(change.image), change.column) === unmade.was) change.was = unmade.was;
      }
    }
  }
}

function reportLoss(changes, reason) {
  for (const { image } of changes) state.lost.images.add(image);
  state.lost.reasons.add(reason);
  state.problem = `${counted(state.lost.images.size, "answer")} could not be saved. ${[...state.lost.reasons].join(" ")}`;
}

// An image counts once for each question, and not at all if its answer was undone.
export function waitingCount() {
  const cells = new Map();
  for (const { question, changes } of state.unsaved) {
    for (const { image, column, was, label } of changes) {
      const key = JSON.stringify([image, column]);
      cells.set(key, { answer: JSON.stringify([image, question]), was, ...cells.get(key), label });
    }
  }
  return new Set([...cells.values()].filter(({ was, label }) => was !== label).map(({ answer }) => answer)).size;
}

// Takes over what a page left behind when it was reloaded or closed.
export async function sendAbandoned() {
  let keys;
  try {
    keys = Object.keys(localStorage).filter((key) => key.startsWith(storagePrefix()));
  } catch {
    return; // The browser forbids storage.
  }
  for (const key of keys) {
    await navigator.locks.request(key.slice(storagePrefix().length), { ifAvailable: true }, (lock) => {
      if (!lock) return;
      const entries = JSON.parse(localStorage.getItem(key)) ?? [];
      localStorage.removeItem(key); // First, since there may be no room for two copies.
      for (const entry of entries) {
        state.history = state.history.filter(({ id }) => id !== entry.id && id !== entry.undoes);
        if (!entry.undoes) state.history.push(entry);
        send(Object.assign(entry, { mayBeSaved: true }));
      }
      listeners.outdated();
    });
  }
}
