// The keyboard can do all that the mouse does.

import { accept, nudge, remove, selectNext, selection } from "./draw.boxes.js";
import { clamp, element, fit, moveByKeys, pressByKeys, zoom } from "./draw.canvas.js";
import { askForClass } from "./draw.dialogs.js";
import { brush } from "./draw.masks.js";
import { choose, editor, finish, redo, skip, undo } from "./draw.session.js";
import { act, classes, isMasks, isReady, state } from "./draw.state.js";

export const BRUSH_WIDTHS = [2, 80];
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const REPEATING = ["[", "]", "+", "=", "-", ...Object.keys(ARROWS)];

export const useTool = (tool) => (editor.cancel(), editor.unselect(), (state.tool = tool));
export const toggleMarks = () => (state.showsMarks = !state.showsMarks);
const widen = (factor) => (brush.width = clamp(Math.round(brush.width * factor + Math.sign(factor - 1) / 2), ...BRUSH_WIDTHS));

const KEYS = {
  ...{ b: () => useTool("draw"), e: () => useTool("erase"), m: () => useTool("pan"), h: toggleMarks },
  ...{ d: finish, s: skip, u: undo, y: redo, n: askForClass },
  ...{ "+": () => zoom(1.5), "=": () => zoom(1.5), "-": () => zoom(1 / 1.5), 0: fit },
  escape: () => (editor.cancel(), editor.unselect()),
  ...(isMasks
    ? { "[": () => widen(0.8), "]": () => widen(1.25) }
    : {
        ...{ p: () => useTool("point"), a: accept, delete: () => remove(), backspace: () => remove() },
        ...{ "[": () => selectNext(-1), "]": () => selectNext(1) },
      }),
};

function actionFor({ key, target, shiftKey, ctrlKey, metaKey }) {
  if (ctrlKey || metaKey) return { z: shiftKey ? redo : undo, y: redo }[key.toLowerCase()];
  const isOnImage = target === element || target === document.body;
  if (key === " ") return isOnImage && pressByKeys;
  if (Object.hasOwn(ARROWS, key)) {
    const by = (pixels) => ARROWS[key].map((direction) => direction * pixels);
    return isOnImage && (() => (selection() ? nudge(...by(2), shiftKey) : moveByKeys(...by(shiftKey ? 32 : 4))));
  }
  if (/^[1-9]$/.test(key)) return key <= classes().length && (() => choose(classes()[key - 1]));
  return Object.hasOwn(KEYS, key.toLowerCase()) && KEYS[key.toLowerCase()];
}

export function onKey(event) {
  // Many keyboards need Alt for [ and ].
  if (state.dialog || !isReady() || event.target.matches("select") || (event.altKey && !"[]".includes(event.key))) return;
  const action = actionFor(event.altKey ? { key: event.key, target: event.target } : event);
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || REPEATING.includes(event.key)) act(action);
}
