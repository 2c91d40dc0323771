// Talking to the server, and what a tab remembers over a reload.

import { isTags, listeners, refresh, slots, state, tell } from "./label.state.js";

const MOST_REMEMBERED_STEPS = 100;
const PATIENCE_MS = 2000;
const RESEND_AFTER_MS = 30_000;

// Requests that change anything go one at a time, in the order in which the user acted.
let requests = Promise.resolve();
export function inTurn(job) {
  requests = requests.then(job).catch((error) => (state.problem = error.message)).then(refresh);
  return requests;
}

// A suspended server takes requests and never replies. One that is only busy still sends a file.
function watchServer() {
  const check = () =>
    fetch("style.css", { method: "HEAD", cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) }).then(() => false, () => true);
  let isWatching = true;
  const timer = setInterval(async () => {
    if (state.offline || !(await check()) || !isWatching) return;
    state.offline = true;
    refresh();
  }, PATIENCE_MS);
  return () => ((isWatching = false), clearInterval(timer));
}

async function post(path, body) {
  const stopWatching = watchServer();
  // A connection can die without a word. These two are asked again.
  const signal = ["answers", "status"].includes(path) ? AbortSignal.timeout(RESEND_AFTER_MS) : null;
  const reply = await fetch(path, { method: "POST", body, signal }).catch(() => null);
  const content = await reply?.json().catch(() => undefined);
  stopWatching();
  state.offline = !reply;
  if (reply?.ok && content !== undefined) return content;
  const error = new Error(content?.error ?? (reply ? "The server had a fault." : "The server did not answer."));
  throw Object.assign(error, { isRefusal: reply?.status === 400 });
}

// The folder goes along, since a tab can outlive its server.
export const ask = (path, fields) => post(path, JSON.stringify(fields ? { ...fields, folder: state.status.folder } : {}));
export const sendFile = (path, fields, file) =>
  post(`${path}?${new URLSearchParams({ ...fields, folder: state.status.folder })}`, file);

export function takeStatus(status) {
  if (state.status.folder && status.folder !== state.status.folder) return location.reload();
  const isFirst = !state.status.folder;
  const keysBefore = slots();
  state.status = status;
  if (isFirst) recall();
  else if (!state.isRenaming && haveChangedElsewhere(keysBefore)) {
    tell("The names or their numbers have changed.");
    listeners.outdated();
  }
}

// A class that this tab's own answer has emptied is no news.
function haveChangedElsewhere(keysBefore) {
  const keys = slots();
  const emptiedHere = (name) => state.unsaved[0]?.changes.some(({ column, was }) => (isTags() ? column : was) === name);
  return keysBefore.some((name, key) => name && keys[key] !== name && (keys.includes(name) || !emptiedHere(name)));
}

export function takeCards(cards) {
  for (const { image, cells } of cards) state.saved.set(image, cells);
}

export function takeChanges({ made, cells, status }) {
  for (const [image, row] of Object.entries(cells)) state.saved.set(image, row);
  state.hasSaved = true;
  takeStatus(status);
  return made;
}

export function remember() {
  const saved = state.history.filter(({ made }) => made?.length);
  const steps = saved.map(({ id, question, made, renaming }) => ({ id, question, made, renaming }));
  // The browser has room for a few megabytes. The oldest steps give way.
  for (let kept = MOST_REMEMBERED_STEPS; kept >= 0; kept = kept ? kept >> 1 : -1) {
    const memory = { question: state.question, asked: state.status.first_question, history: kept ? steps.slice(-kept) : [] };
    try {
      return sessionStorage.setItem(state.status.folder, JSON.stringify(memory));
    } catch {
      continue;
    }
  }
}

function recall() {
  const { questions, folder, first_question: asked } = state.status;
  state.question = asked ?? (questions.find(({ labelled, classes }) => labelled || classes.some(({ count }) => count)) ?? questions[0]).name;
  let memory;
  try {
    memory = JSON.parse(sessionStorage.getItem(folder));
  } catch {
    return; // The browser forbids storage.
  }
  if (!memory) return;
  // A server that was started again for another task overrules what the tab had open.
  if (questions.some(({ name }) => name === memory.question) && (!asked || memory.asked === asked)) state.question = memory.question;
  state.history = memory.history;
}
