// Starts the page for boxes and masks. It is drawn from draw.state.js, whole, after every change.

import { boxEditor } from "./draw.boxes.js";
import { showPicture } from "./draw.canvas.js";
import { onKey } from "./draw.keys.js";
import { maskEditor } from "./draw.masks.js";
import { ask, insist, pause, sendAbandoned, takeStatus } from "./draw.server.js";
import { editor, open, openNext, propose } from "./draw.session.js";
import { act, isMasks, listeners, refresh, state } from "./draw.state.js";
import { Page } from "./draw.view.js";
import { render } from "./vendor.preact.js";

const POLL_MS = 1000;

listeners.draw = () => {
  // Closing it before it is removed gives the focus back.
  if (!state.dialog) document.querySelector("dialog[open]")?.close();
  render(Page(), document.getElementById("page"));
  document.title = `${state.status.name} · keras-attr`;
  showPicture();
  editor.repaint();
};

// Scoring takes seconds, so it waits for a pause and holds nothing up.
const basis = () => JSON.stringify([state.status.revision, state.status.encoded]);
let isScoring = false;
async function score() {
  const asked = basis();
  if (isScoring || state.isProposing || state.isOpening || state.estimate.basis === asked) return;
  isScoring = true;
  const estimate = await ask("estimate").catch((error) => !state.offline && { error: error.message });
  if (estimate) state.estimate = { ...estimate, basis: asked };
  isScoring = false;
  refresh();
}

async function poll() {
  const [before, { images }] = [basis(), state.status];
  try {
    const status = await ask("status");
    if (state.waiting) return; // A save's reply is newer.
    takeStatus(status);
  } catch (error) {
    return (state.trouble = state.offline ? "" : error.message);
  }
  if (!state.shown && !state.isOpening && state.status.images > images) act(openNext);
  await Promise.race([propose(), pause(0)]); // It may have found the server stopped.
  if (basis() === before) score();
}

Object.assign(editor, isMasks ? maskEditor : boxEditor).start();
document.addEventListener("keydown", onKey);
addEventListener("beforeunload", (event) => state.waiting && event.preventDefault());
refresh();

// It waits for a stopped server, and for a faulty file of marks to be mended.
takeStatus(await insist(() => ask("status").catch((error) => Promise.reject(new Error(error.message)))));
sendAbandoned();
const named = new URLSearchParams(location.search).get("image");
act(() => (named ? open(named).catch(openNext) : openNext()));
(async () => {
  for (;;) {
    await pause(POLL_MS);
    await poll();
    refresh();
  }
})();
