// Turns keys into actions.

import * as actions from "./label.actions.js";
import { eraseDigit, saveNumber, typeDigit } from "./label.numbers.js";
import { move, showQueue } from "./label.queue.js";
import { findSimilar, openShelf, selectAll, selectNone } from "./label.shelves.js";
import { DIGITS, act, isNumbers, state } from "./label.state.js";

const perRow = () => getComputedStyle(document.querySelector(".cards")).gridTemplateColumns.split(" ").length;
const arrows = (go) => ({
  arrowleft: () => go(-1),
  arrowright: () => go(1),
  arrowup: () => go(-perRow()),
  arrowdown: () => go(perRow()),
});

function moveMark(steps) {
  document.activeElement.blur();
  move(steps);
}

function moveFocus(steps) {
  const picks = [...document.querySelectorAll(".pick")];
  const focused = picks.indexOf(document.activeElement);
  picks[focused < 0 ? 0 : focused + steps]?.focus();
}

const EVERYWHERE = {
  n: actions.askForName,
  s: actions.skip,
  u: actions.undo,
  f: findSimilar,
  r: () => openShelf("suspect"),
  b: () => openShelf("all"),
  l: showQueue,
  ...Object.fromEntries([...DIGITS].map((digit, key) => [digit, () => actions.assignNumber(key)])),
};
const KEYS = {
  label: { ...EVERYWHERE, ...arrows(moveMark), enter: actions.confirmMarked, a: actions.confirmAll, " ": () => actions.enlarge() },
  browse: { ...EVERYWHERE, ...arrows(moveFocus), a: selectAll, escape: selectNone, delete: actions.unlabel },
};

const ENLARGED_IN_BROWSE = { ...arrows((steps) => actions.enlargeNext(Math.sign(steps))), a: () => {} };
const NUMBER_KEYS = {
  ...Object.fromEntries([...DIGITS, ".", ",", "-"].map((key) => [key, () => typeDigit(key)])),
  backspace: eraseDigit,
  enter: saveNumber,
};

function keysNow(isEnlarged) {
  return {
    ...KEYS[state.view],
    ...(isEnlarged && state.view === "browse" && ENLARGED_IN_BROWSE),
    ...(isEnlarged && { " ": actions.closeDialog, enter: state.view === "label" ? actions.confirmMarked : actions.closeDialog }),
    ...(isNumbers() && NUMBER_KEYS),
    ...(state.digits && { escape: () => (state.digits = "") }),
  };
}

// Under Label, an answer moves on to an image that the box would hide. Under Browse, one can go on looking.
function keepsEnlarged(key) {
  if (state.view === "browse") return !"bflru".includes(key);
  return isNumbers() && key !== "enter" && Object.hasOwn(NUMBER_KEYS, key);
}

export function onKey(event) {
  const withControl = event.ctrlKey || event.metaKey;
  const key = withControl && event.key === "z" ? "u" : event.key.toLowerCase();
  // A key that is held down must not answer for images that nobody has looked at.
  if (event.repeat && key === "enter") return event.preventDefault();
  if (state.dialog && key === "escape") return event.preventDefault(), act(actions.closeDialog);
  // Keys are for the enlarged image.
  const isEnlarged = state.dialog?.kind === "zoom";
  const isTyping = event.target.matches("input:not([type=checkbox]), select");
  const savesNumber = key === "enter" && state.digits && !event.target.closest("#pad");
  const isOnControl = event.target.matches("button, a, input") && !(isEnlarged && event.target.id === "close");
  const presses = ["enter", " "].includes(key) && isOnControl && !savesNumber;
  if ((state.dialog && !isEnlarged) || isTyping || presses || event.altKey || (withControl && event.key !== "z")) return;
  const keys = keysNow(isEnlarged);
  if (!Object.hasOwn(keys, key)) return;
  event.preventDefault();
  if (event.repeat && !key.startsWith("arrow") && key !== "backspace") return;
  act(() => {
    if (isEnlarged && state.view === "browse" && key === "f") state.selected = new Set([state.dialog.card.image]);
    if (!keepsEnlarged(key)) actions.closeDialog();
    keys[key]();
  });
}
