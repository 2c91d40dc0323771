// Starts the workbench. The page is drawn from label.state.js, whole, after every change.

import { addDropped } from "./label.adding.js";
import { goToNotedPlace, notePlace } from "./label.history.js";
import { onKey } from "./label.keys.js";
import { sendAbandoned } from "./label.outbox.js";
import { noteHidden } from "./label.overflow.js";
import { markAfterPause, nextScreen } from "./label.queue.js";
import { ask, inTurn, takeStatus } from "./label.server.js";
import { hasFinalResults, refreshShelf, reloadShelf, showArrivals } from "./label.shelves.js";
import { act, isEncoding, listeners, markedCard, refresh, state } from "./label.state.js";
import { Page } from "./label.view.js";
import { noteReadable, scrollToCard } from "./label.viewport.js";
import { render } from "./vendor.preact.js";

const POLL_MS = 1000;

function draw() {
  // Closing it before it is removed gives the focus back.
  if (!state.dialog) document.querySelector("dialog[open]")?.close();
  const marked = document.querySelector(".card.current");
  render(Page(), document.getElementById("page"));
  const now = document.querySelector(".card.current");
  if (now !== marked) scrollToCard(markedCard());
  document.title = `${state.status.name} · keras-attr`;
  noteReadable();
  notePlace();
  requestAnimationFrame(noteHidden);
}

const basis = () => JSON.stringify([state.question, state.status.revision, state.status.encoded, state.status.fits]);
const progress = () => JSON.stringify([state.status.encoded, state.status.reading.done]);

// Scoring takes longer than answering, so it waits for a pause and holds nothing up.
let isScoring = false;
async function score() {
  const [asked, { question }] = [basis(), state];
  if (isScoring || state.insight.basis === asked) return;
  isScoring = true;
  const insight = await ask("insight", { question }).catch((error) => !state.offline && { error: error.message });
  isScoring = false;
  if (insight !== false && question === state.question) state.insight = { ...insight, basis: asked };
  refresh();
}

let imagesShown = Infinity;
async function poll() {
  await inTurn(async () => {
    const [basisBefore, progressBefore, wasEncoding] = [basis(), progress(), isEncoding()];
    try {
      takeStatus(await ask("status"));
      state.trouble = "";
    } catch (error) {
      state.trouble = state.offline ? "" : error.message;
      return;
    }
    await sendAbandoned();
    if (state.view === "browse" && state.status.images > imagesShown) showArrivals(imagesShown);
    imagesShown = state.status.images;
    const hasMoved = basis() !== basisBefore || progress() !== progressBefore;
    if (state.view === "browse") {
      if (state.shelf.failed || (hasMoved && !state.shelf.cards.length) || hasFinalResults()) reloadShelf();
    } else if (state.wanted?.failed || (!state.wanted && !state.screen.cards.length && (hasMoved || wasEncoding))) {
      nextScreen(state.wanted ?? {});
    }
    if (basis() === basisBefore) score();
  });
  setTimeout(poll, POLL_MS);
}

listeners.draw = draw;
listeners.act = () => state.screen.marked || markAfterPause();
// A shelf that the user has begun to work with stays as it is.
listeners.outdated = () => (state.view === "label" ? nextScreen() : state.shelf.isTouched || refreshShelf());
document.addEventListener("keydown", onKey);
// After a click, the keys are for the images again.
document.addEventListener("mousedown", (event) => {
  if (!event.target.closest("button") || event.target.closest(".pick, dialog")) return;
  event.preventDefault();
  document.activeElement.blur();
});
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  act(() => addDropped(event.dataTransfer));
});
for (const type of ["scroll", "resize"]) addEventListener(type, () => (noteReadable(), noteHidden()), true);
addEventListener("popstate", () => act(goToNotedPlace));
addEventListener("beforeunload", (event) => (state.unsaved.length || state.adding) && event.preventDefault());

poll();
act(nextScreen);
