// The image on a Konva stage: zooming, panning, and turning pointers and keys into gestures.

import { editor } from "./draw.session.js";
import { act, isReady, state, tell } from "./draw.state.js";

const MOST_SCALE = 32;
const MARGIN = 8;

export const element = Object.assign(document.createElement("div"), { id: "canvas", tabIndex: 0, role: "application" });
export const stage = new Konva.Stage({ container: element, width: 1, height: 1 });
export const layer = new Konva.Layer();
const photograph = new Konva.Image({ listening: false });
const backdrop = new Konva.Layer({ listening: false }).add(photograph);
const pointers = new Map(); // Where each is, in the stage's pixels.
const sight = new Konva.Shape({ sceneFunc: drawSight, listening: false });

let gesture = null; // "draw", "pan" or "keys".
let cursor = null; // In the image's pixels.
let isByKeys = false;
let isFitted = true;

stage.add(backdrop, layer, new Konva.Layer({ listening: false }).add(sight));

export const scale = () => stage.scaleX();
export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const inImage = ({ x, y }) => [(x - stage.x()) / scale(), (y - stage.y()) / scale()];
export const withinImage = (point) => point.map((value, axis) => clamp(value, 0, state.shown.size[axis % 2]));
const middle = () => ({ x: stage.width() / 2, y: stage.height() / 2 });

function fittingScale() {
  const [width, height] = state.shown.size;
  return Math.max(Math.min((stage.width() - 2 * MARGIN) / width, (stage.height() - 2 * MARGIN) / height), 1e-4);
}

// The image cannot be lost beyond the edge.
function place(x, y, newScale) {
  const along = (at, room, length) =>
    length * newScale < room ? (room - length * newScale) / 2 : clamp(at, room / 2 - length * newScale, room / 2);
  const [width, height] = state.shown.size;
  isFitted = newScale <= fittingScale();
  stage.scale({ x: newScale, y: newScale }).position({ x: along(x, stage.width(), width), y: along(y, stage.height(), height) });
  backdrop.imageSmoothingEnabled(newScale < 6);
  editor.repaint();
}

export const fit = () => state.shown && place(0, 0, fittingScale());
const pan = (x, y) => place(stage.x() + x, stage.y() + y, scale());

export function zoom(factor, around = middle()) {
  if (!state.shown) return;
  const [x, y] = inImage(around);
  const newScale = clamp(scale() * factor, fittingScale(), Math.max(MOST_SCALE, fittingScale()));
  place(around.x - x * newScale, around.y - y * newScale, newScale);
}

export function bringIntoView([x, y]) {
  const outside = (at, room) => clamp(at, 4 * MARGIN, room - 4 * MARGIN) - at;
  pan(outside(stage.x() + x * scale(), stage.width()), outside(stage.y() + y * scale(), stage.height()));
}

export function showPicture() {
  const { picture, size } = state.shown ?? {};
  stage.visible(Boolean(picture));
  if (!picture || photograph.image() === picture) return;
  photograph.setAttrs({ image: picture, width: size[0], height: size[1] });
  cursor = isByKeys ? size.map((side) => side / 2) : null;
  fit();
}

function drawSight(context) {
  if (!cursor) return;
  const [x, y] = cursor;
  const [radius, arm] = [editor.radius(), isByKeys ? 14 / scale() : 0];
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.moveTo(x - arm, y), context.lineTo(x + arm, y), context.moveTo(x, y - arm), context.lineTo(x, y + arm);
  for (const [colour, width] of [["black", 3], ["white", 1]]) {
    Object.assign(context, { strokeStyle: colour, lineWidth: width / scale() });
    context.stroke();
  }
}

function moveCursor(point, byKeys) {
  [cursor, isByKeys] = [point, byKeys];
  sight.getLayer().batchDraw();
}

export function dropGesture() {
  gesture = null;
}

// The arrow keys move a cursor, and Space presses and releases it as a mouse's button.
export function moveByKeys(across, down) {
  const [x, y] = (isByKeys && cursor) || inImage(middle());
  moveCursor(withinImage([x + across / scale(), y + down / scale()]), true);
  bringIntoView(cursor);
  if (gesture === "keys") editor.move(cursor);
}

export function pressByKeys() {
  if (state.tool === "pan") return;
  if (gesture !== "keys") {
    moveByKeys(0, 0);
    gesture = "keys";
    editor.begin(cursor);
    if (!editor.isOneClick()) return;
  }
  gesture = null;
  editor.end(cursor);
}

function positionOf(event) {
  const { left, top } = element.getBoundingClientRect();
  return { x: event.clientX - left, y: event.clientY - top };
}

element.addEventListener("pointerdown", (event) => {
  if (!isReady()) return act(() => state.shown && tell("Nothing was drawn, because another image is opening."));
  const at = positionOf(event);
  if (event.isPrimary) pointers.clear();
  pointers.set(event.pointerId, at);
  if (gesture || pointers.size > 1) editor.cancel();
  if (pointers.size > 1 || event.button === 1 || state.tool === "pan") gesture = "pan";
  else if (event.button === 2) act(() => editor.eraseAt(inImage(at)));
  else if (!stage.getIntersection(at)) {
    // Konva itself moves and resizes the selected box.
    gesture = "draw";
    act(() => editor.begin(inImage(at), event.pointerType === "touch"));
  }
});

addEventListener("pointermove", (event) => {
  const [at, before] = [positionOf(event), pointers.get(event.pointerId)];
  const isOver = event.pointerType !== "touch" && element.contains(event.target);
  if (gesture !== "keys" && (isOver || !isByKeys)) moveCursor(isOver ? inImage(at) : null, false);
  if (!before) return;
  pointers.set(event.pointerId, at);
  if (gesture === "draw") editor.move(inImage(at));
  if (gesture !== "pan") return;
  pan((at.x - before.x) / pointers.size, (at.y - before.y) / pointers.size);
  const other = [...pointers.values()].find((one) => one !== at);
  const gap = (one) => Math.hypot(one.x - other.x, one.y - other.y) + 1;
  if (other) zoom(gap(at) / gap(before), { x: (at.x + other.x) / 2, y: (at.y + other.y) / 2 });
});

function release(event) {
  if (!pointers.delete(event.pointerId)) return;
  const wasDrawing = gesture === "draw";
  if (!pointers.size && gesture !== "keys") gesture = null;
  if (wasDrawing) act(() => (event.type === "pointerup" ? editor.end(inImage(positionOf(event))) : editor.cancel()));
}
for (const type of ["pointerup", "pointercancel"]) addEventListener(type, release);

element.addEventListener("contextmenu", (event) => event.preventDefault());
element.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    zoom(Math.exp(-clamp(event.deltaY * (event.ctrlKey ? 5 : 1), -120, 120) / 500), positionOf(event));
  },
  { passive: false },
);

new ResizeObserver(() => {
  stage.size({ width: Math.max(element.clientWidth, 1), height: Math.max(element.clientHeight, 1) });
  if (isFitted) fit();
}).observe(element);
