// Talking to the server. Marks wait in the browser's storage until it has them.
//
// A save holds all of an image's marks, under a new revision. It also names the revisions that it
// may replace, so it can safely be sent again, and it never overwrites another tab's work.

import { noteClasses, refresh, state, task } from "./draw.state.js";

const RETRY_MS = 1000;
const PATIENCE_MS = { status: 5000, save: 30_000, open: 30_000, next: 30_000, following: 30_000 };

const pending = new Map(); // By image.
const ownRevisions = new Set();
let isSending = false;
export const refusals = { listener() {} };

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const pendingFor = (image) => pending.get(image);
export const pendingImages = () => [...pending.values()];
export const isOwn = (revision) => ownRevisions.has(revision);

export async function ask(path, fields = {}) {
  // The folder goes along, since a tab can outlive its server.
  const body = JSON.stringify({ ...fields, task, folder: state.status.folder });
  const signal = PATIENCE_MS[path] ? AbortSignal.timeout(PATIENCE_MS[path]) : null;
  const reply = await fetch(`draw/${path}`, { method: "POST", body, signal }).catch(() => null);
  const content = await reply?.json().catch(() => undefined);
  state.offline = !reply;
  if (reply?.ok && content !== undefined) return content;
  const error = new Error(content?.error ?? (reply ? "The server had a fault." : "That needs the server. Try again when it is back."));
  throw Object.assign(error, { isRefusal: reply?.status === 400 });
}

// Only a refusal makes it give up.
export async function insist(request) {
  for (;;) {
    try {
      return await request();
    } catch (error) {
      if (error.isRefusal) throw error;
      state.trouble = state.offline ? "" : error.message;
      refresh();
      await pause(RETRY_MS);
    }
  }
}

export function takeStatus(status) {
  Object.assign(state, { status, trouble: "" });
  noteClasses(status.classes.map(({ name }) => name));
}

// Returns the new revision.
export function save({ image, digest }, marks, oldRevision) {
  const earlier = pending.get(image);
  // Of the revisions that wait here, the server can have only those that were sent.
  const replaces = earlier ? [...earlier.replaces, ...(earlier.wasSent ? [earlier.revision] : [])] : [oldRevision];
  const entry = { image, digest, marks, revision: crypto.randomUUID(), replaces };
  enter(entry);
  store(entry);
  return entry.revision;
}

// Takes over what a page left behind when it was reloaded or closed.
export function sendAbandoned() {
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(keyOf("")));
    for (const key of keys) enter({ ...JSON.parse(localStorage.getItem(key)), wasSent: true });
  } catch {
    state.isStored = false; // The browser forbids storage.
  }
}

export async function allSaved() {
  while (pending.size) {
    if (state.offline || state.trouble) throw new Error("Your marks are not saved yet. Try again when they are.");
    await pause(50);
  }
}

const keyOf = (image) => `drawn ${JSON.stringify(state.status.folder)} ${task} ${image}`;

function enter(entry) {
  pending.set(entry.image, entry);
  ownRevisions.add(entry.revision);
  state.waiting = pending.size;
  if (!isSending) sendAll();
}

function store(entry) {
  try {
    localStorage.setItem(keyOf(entry.image), JSON.stringify(entry));
  } catch {
    state.isStored = false; // The storage is full or forbidden.
  }
}

function forget({ image, revision, replaces }) {
  pending.delete(image);
  state.waiting = pending.size;
  try {
    const stored = JSON.parse(localStorage.getItem(keyOf(image)));
    if ([revision, ...replaces].includes(stored?.revision)) localStorage.removeItem(keyOf(image));
    if (!pending.size) state.isStored = true;
  } catch {
    state.isStored = false;
  }
}

async function sendAll() {
  isSending = true;
  while (pending.size) {
    const [image] = pending.keys();
    let sent;
    try {
      takeStatus(await insist(() => ask("save", (sent = Object.assign(pending.get(image), { wasSent: true })))));
      state.hasSaved = true;
      if (pending.get(image) === sent) forget(sent);
      else pending.get(image).replaces = [sent.revision];
    } catch (error) {
      forget(pending.get(image));
      state.problem = `Your last change to ${image} was not saved. ${error.message}`;
      refusals.listener(image);
    }
    refresh();
  }
  isSending = false;
}
