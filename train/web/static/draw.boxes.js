// Drawing boxes and points, and correcting the proposals.
//
// A box is { label, box: [left, top, right, bottom] }. A proposal also has a score.

import { bringIntoView, clamp, dropGesture, layer, scale, withinImage } from "./draw.canvas.js";
import { edit } from "./draw.session.js";
import { act, classes, colourOf, counted, currentLabel, isReady, noteClasses, state, tell } from "./draw.state.js";

const SAME_THING = 0.2; // The overlap at which a new box takes a proposal's place.
const MOST_BOXES = 2000;
const [CLICK_PX, TAP_PX, POINT_PX] = [4, 10, 5];
const GRIP_PX = matchMedia("(pointer: coarse)").matches ? 16 : 10; // How near a corner resizes.
const NAMED_FROM_PX = 60;

export const choices = { leastScore: 0.5 };
let candidates = []; // All that the model offers. Those over the least score are shown.
let selected = null;
let sketch = null; // The box that is being dragged out: { from, to, slack }.

const handle = new Konva.Rect({ draggable: true, fill: "transparent" });
const anchors = new Konva.Transformer({
  ...{ rotateEnabled: false, keepRatio: false, flipEnabled: false, ignoreStroke: true },
  ...{ anchorSize: GRIP_PX - 2, anchorStroke: "black", borderStroke: "white" },
  anchorStyleFunc: (anchor) => anchor.hitStrokeWidth(GRIP_PX + 6),
});
const drawing = new Konva.Shape({ sceneFunc: drawBoxes, listening: false });

export const proposals = () => (state.marks && !state.marks.done ? candidates.filter((one) => one.score >= choices.leastScore || one === selected) : []);
export const selection = () => selected;
export const isProposal = (one) => candidates.includes(one);
const everything = () => [...state.marks.boxes, ...proposals()];
const isPoint = ([left, top, right, bottom]) => left === right && top === bottom;
const areaOf = ([left, top, right, bottom]) => Math.max(right - left, 0) * Math.max(bottom - top, 0);
const centreOf = ([left, top, right, bottom]) => [(left + right) / 2, (top + bottom) / 2];
const widened = (box, by) => box.map((edge, at) => edge + (at < 2 ? -by : by));
const rounded = (box) => withinImage(box).map((edge) => Math.round(10 * edge) / 10);
const around = ([x0, y0], [x1, y1]) => [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
const accepted = ({ label, box }) => ({ label, box });

function isSameThing(...pair) {
  const [first, second] = pair.map((box) => (isPoint(box) ? widened(box, Math.max(...state.shown.size) / 100) : box));
  const shared = areaOf(first.map((edge, at) => (at < 2 ? Math.max : Math.min)(edge, second[at])));
  return shared > SAME_THING * (areaOf(first) + areaOf(second) - shared);
}

// Of the boxes at a place, the smallest, so that one within another can be reached.
function boxAt([x, y], slack) {
  const holds = ([left, top, right, bottom]) => left <= x && x <= right && top <= y && y <= bottom;
  const distance = ({ box }) => Math.hypot(centreOf(box)[0] - x, centreOf(box)[1] - y);
  const reach = (box) => (isPoint(box) ? slack + POINT_PX / 2 : slack / 2) / scale();
  const found = state.showsMarks ? everything().filter(({ box }) => holds(widened(box, reach(box)))) : [];
  return found.sort((a, b) => areaOf(a.box) - areaOf(b.box) || distance(a) - distance(b))[0] ?? null;
}

function drawBoxes(context) {
  const pixel = 1 / scale();
  const outline = (box, colour, isDashed) => {
    context.beginPath();
    if (isPoint(box)) context.arc(box[0], box[1], POINT_PX * pixel, 0, 2 * Math.PI);
    else context.rect(box[0], box[1], box[2] - box[0], box[3] - box[1]);
    context.setLineDash(isDashed && !isPoint(box) ? [4 * pixel, 3 * pixel] : []);
    for (const [strokeStyle, width] of [["#0009", 3.5], [colour, isDashed ? 1.5 : 2]]) {
      Object.assign(context, { strokeStyle, fillStyle: colour, lineWidth: width * pixel });
      context.stroke();
    }
    if (isPoint(box) && !isDashed) context.fill();
  };
  const caption = ([left, top, right], name) => {
    context.setLineDash([]);
    Object.assign(context, { font: `${13 * pixel}px system-ui`, strokeStyle: "black", lineWidth: 3 * pixel, lineJoin: "round" });
    for (const write of ["strokeText", "fillText"]) context[write](name, left + 4 * pixel, top + 15 * pixel, right - left - 8 * pixel);
  };
  const hasSeveral = classes().length > 1;
  for (const one of state.marks && state.showsMarks ? everything() : []) {
    const box = one === selected ? heldBox() : one.box;
    outline(box, colourOf(one.label), "score" in one);
    if (hasSeveral && (box[2] - box[0]) * scale() > NAMED_FROM_PX) caption(box, one.label);
  }
  if (sketch && state.tool === "draw") outline(around(sketch.from, sketch.to), colourOf(currentLabel()), false);
}

const isHeld = () => handle.isDragging() || anchors.isTransforming();

// Where the selected box is, while it is being moved or resized.
function heldBox() {
  const { x, y, width, height } = handle.getClientRect({ relativeTo: layer, skipStroke: true });
  const box = [x, y, x + width, y + height];
  return isPoint(selected.box) ? [...centreOf(box), ...centreOf(box)] : box;
}

function repaint() {
  if (isHeld()) return layer.batchDraw();
  const isShown = Boolean(selected) && state.showsMarks && isReady();
  if (selected) {
    const [left, top, right, bottom] = widened(selected.box, isPoint(selected.box) ? (2 * POINT_PX) / scale() : 0);
    handle.setAttrs({ x: left, y: top, width: right - left, height: bottom - top, scaleX: 1, scaleY: 1 });
  }
  const isListening = isShown && ["draw", "point"].includes(state.tool);
  handle.setAttrs({ visible: isShown, listening: isListening });
  // Around a small box the grips stand off, so that its middle can still be dragged.
  const padding = Math.max(2 * GRIP_PX - (Math.min(handle.width(), handle.height()) * scale()) / 2, 0);
  anchors.setAttrs({ nodes: isShown ? [handle] : [], padding, resizeEnabled: isListening && !isPoint(selected.box) });
  layer.draw(); // At once, since the next press is tested against it.
}

// Puts a box in the place of `old`, which may be a box, a proposal or nothing.
function put(old, label, edges) {
  const one = { label, box: rounded(edges) };
  if (!areaOf(one.box) && !isPoint(edges)) return null;
  const { boxes } = state.marks;
  if (!boxes.includes(old) && boxes.length >= MOST_BOXES) return tell(`An image may have ${counted(MOST_BOXES, "box", "boxes")}.`);
  candidates = candidates.filter((other) => other !== old && !isSameThing(other.box, one.box));
  state.showsMarks = true;
  if (old && boxes.includes(old) && JSON.stringify(old) === JSON.stringify(one)) return old;
  edit({ ...state.marks, boxes: boxes.includes(old) ? boxes.with(boxes.indexOf(old), one) : [...boxes, one] });
  return one;
}

function change(label, edges) {
  const old = selected;
  selected = put(old, label, edges) ?? old;
}

// The model learns that nothing is there, and does not propose it again.
export function remove(one = selected) {
  if (!one || !isReady()) return;
  const { boxes, dismissed } = state.marks;
  candidates = candidates.filter((other) => other !== one);
  selected = null;
  edit({ ...state.marks, boxes: boxes.filter((other) => other !== one), dismissed: [...dismissed, one.box].slice(-MOST_BOXES) });
}

const withProposals = () => [...state.marks.boxes, ...proposals().map(accepted)].slice(0, MOST_BOXES);

// The selected proposal, or else all of them.
export function accept() {
  if (!isReady()) return;
  if (isProposal(selected)) return change(selected.label, selected.box);
  const boxes = withProposals();
  candidates = [];
  edit({ ...state.marks, boxes });
}

export function selectNext(step) {
  const all = everything().sort((a, b) => a.box[1] - b.box[1] || a.box[0] - b.box[0]);
  selected = all.at(selected ? (all.indexOf(selected) + step) % all.length : Math.min(step, 0)) ?? null;
  if (selected) bringIntoView(centreOf(selected.box));
}

export function nudge(across, down, resizes) {
  const { box, label } = selected;
  const moves = [across, down].map((move, axis) => {
    const length = Math.sign(move) * Math.max(Math.abs(move) / scale(), 0.1);
    const least = resizes && !isPoint(box) ? Math.min(box[axis] + 1 - box[axis + 2], 0) : -box[axis];
    return clamp(length, least, state.shown.size[axis] - box[axis + 2]);
  });
  change(label, box.map((edge, at) => (resizes && !isPoint(box) && at < 2 ? edge : edge + moves[at % 2])));
}

function end(point) {
  if (!sketch) return;
  const { from, slack } = sketch;
  const [box, under] = [around(from, point), boxAt(from, slack)];
  const sides = [box[2] - box[0], box[3] - box[1]].map((side) => side * scale());
  sketch = null;
  if (state.tool === "erase") return remove(under);
  if (state.tool === "draw" && Math.max(...sides) > slack) {
    selected = null;
    if (Math.min(...sides) >= 1) put(null, currentLabel(), box);
  } else if (under || state.tool === "draw") {
    if (!under && !selected) tell("Drag to draw a box. To mark things with one click each, choose Point.");
    selected = under;
  } else {
    selected = null;
    if (withinImage(from).every((value, axis) => value === from[axis])) put(null, currentLabel(), [...from, ...from]);
  }
}

export const boxEditor = {
  start() {
    layer.add(drawing, handle, anchors);
    handle.on("dragend transformend", () => {
      const box = selected && isReady() && heldBox();
      // Konva counts as transforming until its handlers have returned.
      if (box) queueMicrotask(() => act(() => change(selected.label, box)));
    });
    Konva.dragButtons = [0];
  },
  repaint,
  show({ isNew }) {
    if (isNew) [candidates, selected] = [[], null];
    candidates = candidates.filter((one) => !state.marks.boxes.some(({ box }) => isSameThing(box, one.box)));
    noteClasses(state.marks.boxes.map(({ label }) => label));
  },
  // Says whether any proposal has come or gone.
  take({ boxes }) {
    const [before, kept] = [proposals(), isProposal(selected) ? [selected] : []];
    candidates = [...kept, ...boxes.filter((one) => !kept.some(({ box }) => isSameThing(box, one.box)))];
    const isKnown = (one) => before.some(({ box, label }) => label === one.label && isSameThing(box, one.box));
    return proposals().length !== before.length || !proposals().every(isKnown);
  },
  begin: (point, isTouch) => (sketch = { from: point, to: point, slack: isTouch ? TAP_PX : CLICK_PX }),
  move: (point) => sketch && ((sketch.to = withinImage(point)), layer.batchDraw()),
  end,
  cancel() {
    sketch = null;
    dropGesture();
    if (!isHeld()) return;
    selected = null;
    handle.stopDrag();
    anchors.stopTransform();
  },
  eraseAt: (point) => remove(boxAt(point, CLICK_PX)),
  isOneClick: () => state.tool !== "draw",
  radius: () => 0,
  unselect: () => (selected = null),
  relabel: (name) => selected && change(name, selected.box),
  isBlank: () => !everything().length,
  finished: () => ((selected = null), { ...state.marks, boxes: withProposals(), done: true }),
  unfinished: () => ({ ...state.marks, done: false }),
};
