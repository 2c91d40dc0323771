// Turns keys into actions.

import * as actions from "./label.actions.js";
import { move, showQueue } from "./label.queue.js";
import { findSimilar, openShelf, selectAll, selectNone } from "./label.shelves.js";
import { DIGITS, act, state } from "./label.state.js";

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

export function onKey(event) {
  const withControl = event.ctrlKey || event.metaKey;
  const key = withControl && event.key === "z" ? "u" : event.key.toLowerCase();
  // A key that is held down must not answer for images that nobody has looked at.
  if (event.repeat && key === "enter") return event.preventDefault();
  if (state.dialog && key === "escape") return event.preventDefault(), act(actions.closeDialog);
  // The enlarged image is the marked one, so keys are for it.
  const isEnlarged = state.dialog?.kind === "zoom" && state.view === "label";
  const isTyping = event.target.matches("input:not([type=checkbox]), select");
  const presses = ["enter", " "].includes(key) && event.target.matches("button, a, input") && !isEnlarged;
  if ((state.dialog && !isEnlarged) || isTyping || presses || event.altKey || (withControl && event.key !== "z")) return;
  if (!Object.hasOwn(KEYS[state.view], key)) return;
  event.preventDefault();
  if (event.repeat && !key.startsWith("arrow")) return;
  act(() => {
    actions.closeDialog();
    if (!(isEnlarged && key === " ")) KEYS[state.view][key]();
  });
}
