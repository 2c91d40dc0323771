// The screens of images that the model asks about, and the mark that moves over them.

import { ask, inTurn, takeCards, takeStatus } from "./label.server.js";
import { isAtRest, isDone, markedCard, openCards, pictureOf, refresh, state } from "./label.state.js";
import { scrollToCard } from "./label.viewport.js";

const LOOKING_MS = 400;

// Keys that were meant for the last screen may still be coming, so each one restarts the wait.
let pause;
export function markAfterPause() {
  clearTimeout(pause);
  pause = setTimeout(() => {
    state.screen.marked ??= openCards()[0] ?? null;
    refresh();
  }, LOOKING_MS);
}

export function nextScreen({ ifDone = false } = {}) {
  const wanted = (state.wanted = { ifDone });
  inTurn(() =>
    load(wanted).catch((error) => {
      wanted.failed = true; // The next poll tries again.
      if (!state.offline) throw error;
    }),
  );
}

async function load(wanted) {
  if (state.wanted !== wanted) return;
  if (wanted.ifDone && openCards().length) return show(state.screen, openCards()[0]); // A save failed.
  if (!state.question) takeStatus(await ask("status"));
  const reply = await ask("screen", { question: state.question });
  takeStatus(reply.status);
  takeCards(reply.cards);
  const cards = await Promise.all(reply.cards.map(withPicture));
  if (cards.some(({ broken }) => broken)) await ask("status"); // It fails if the server, and not an image, is at fault.
  if (state.wanted !== wanted) return;
  // Equal guesses side by side, where a wrong one stands out.
  cards.sort((a, b) => a.is_check - b.is_check || JSON.stringify(a.guess).localeCompare(JSON.stringify(b.guess)));
  show({ cards }, null);
  markAfterPause();
}

// The card holds its picture, so that the browser has it at hand when the card is drawn.
async function withPicture(card) {
  const picture = Object.assign(new Image(), { src: pictureOf(card.image) });
  const broken = await picture.decode().then(() => false, () => true);
  return { ...card, picture, broken };
}

export function show(screen, marked) {
  state.screen = Object.assign(screen, { marked });
  state.wanted = null;
}

export function showQueue() {
  Object.assign(state, { view: "label", showsModel: false, digits: "", screen: { cards: [], marked: null } });
  document.activeElement.blur(); // Enter is for the marked image.
  nextScreen();
}

export function mark(card) {
  if (!isAtRest() || !card) return;
  if (card !== state.screen.marked) state.digits = "";
  state.screen.marked = card;
  scrollToCard(card);
}

export function move(steps) {
  if (markedCard()) mark(state.screen.cards[state.screen.cards.indexOf(markedCard()) + steps]);
}

export function moveOn() {
  const { screen } = state;
  const later = screen.cards.slice(screen.cards.indexOf(screen.marked));
  screen.marked = later.find((card) => !isDone(card)) ?? openCards()[0] ?? screen.marked;
  if (!openCards().length) nextScreen({ ifDone: true });
}
