// Painting strokes, and showing the fill that the model makes of them.
//
// The server takes a mask as run lengths: a class's number, how many pixels have it, and so on.

import { clamp, dropGesture, layer, scale } from "./draw.canvas.js";
import { edit } from "./draw.session.js";
import { BACKGROUND, classes, colourOf, currentLabel, noteClasses, state, tell } from "./draw.state.js";

const UNLABELLED = 255;
const [STROKE_OPACITY, FILL_OPACITY] = [235, 110];

export const brush = { width: 12 }; // In the screen's pixels, so that zooming in paints finer.
let strokes, whole; // A number of `names` for each pixel. Only a finished image has `whole`.
let names = [];
let fill = null; // { classes, numbers }
let pen = null; // The last point of the stroke under way.
let paintedWith = "";

const canvas = document.createElement("canvas");
const overlay = new Konva.Image({ image: canvas, listening: false });
const radius = () => (state.tool === "pan" ? 0 : brush.width / 2 / scale());
export const hasFill = () => Boolean(fill);

function decoded(runs) {
  const [width, height] = state.shown.mask_size;
  const numbers = new Uint8Array(width * height).fill(UNLABELLED);
  for (let run = 0, start = 0; run < (runs?.length ?? 0); run += 2) numbers.fill(runs[run], start, (start += runs[run + 1]));
  return numbers;
}

function encoded(numbers) {
  const runs = [];
  for (let start = 0, end = 1; end <= numbers.length; end++) {
    if (numbers[end] === numbers[start]) continue;
    runs.push(numbers[start], end - start);
    start = end;
  }
  return runs.length === 2 && runs[0] === UNLABELLED ? null : runs;
}

function numberOf(name) {
  if (!names.includes(name)) names = [...names, name];
  return names.indexOf(name);
}

function palette(classNames, opacity) {
  const bytes = new Uint8Array(4 * 256);
  classNames.forEach((name, number) => {
    const channels = [1, 3, 5].map((at) => parseInt(colourOf(name).slice(at, at + 2), 16));
    bytes.set([...channels, name === BACKGROUND && opacity === FILL_OPACITY ? 0 : opacity], 4 * number);
  });
  return new Uint32Array(bytes.buffer);
}

function paintRows(top = 0, bottom = canvas.height) {
  if (top >= bottom) return;
  const image = new ImageData(canvas.width, bottom - top);
  const [pixels, start] = [new Uint32Array(image.data.buffer), top * canvas.width];
  const under = whole ?? fill?.numbers ?? strokes;
  const [soft, strong] = [palette(whole || !fill ? names : fill.classes, FILL_OPACITY), palette(whole ? [] : names, STROKE_OPACITY)];
  for (let at = 0; at < pixels.length; at++) pixels[at] = strong[strokes[start + at]] || soft[under[start + at]];
  canvas.getContext("2d").putImageData(image, 0, top);
  layer.batchDraw();
}

// Sets the pixels within the brush's radius of the line to the point. A canvas would blur the numbers.
function paintTo(point) {
  const [width, height] = state.shown.mask_size;
  const toMask = width / state.shown.size[0];
  const [[x0, y0], [x1, y1]] = [pen, point].map((one) => one.map((value) => value * toMask));
  const [reach, dx, dy] = [Math.max(radius() * toMask, 0.71), x1 - x0, y1 - y0];
  const span = (a, b, most) => [Math.min(a, b) - reach, Math.max(a, b) + reach + 1].map((edge) => clamp(Math.floor(edge), 0, most));
  const [[left, right], [top, bottom]] = [span(x0, x1, width), span(y0, y1, height)];
  const isErasing = state.tool === "erase";
  const number = numberOf(isErasing ? BACKGROUND : currentLabel());
  for (let y = top; y < bottom; y++) {
    for (let x = left; x < right; x++) {
      const [across, down] = [x + 0.5 - x0, y + 0.5 - y0];
      const along = clamp((across * dx + down * dy) / (dx * dx + dy * dy || 1), 0, 1);
      if ((across - along * dx) ** 2 + (down - along * dy) ** 2 > reach * reach) continue;
      strokes[y * width + x] = isErasing ? UNLABELLED : number;
      if (whole) whole[y * width + x] = number;
    }
  }
  pen = point;
  paintRows(top, bottom);
}

function show({ isNew }) {
  const { marks, shown } = state;
  if (isNew) {
    [canvas.width, canvas.height] = shown.mask_size;
    overlay.size({ width: shown.size[0], height: shown.size[1] });
    fill = null;
  }
  [names, strokes, whole] = [marks.classes, decoded(marks.strokes), marks.whole && decoded(marks.whole)];
  const used = new Set([marks.strokes, marks.whole].flatMap((runs) => runs?.filter((_, at) => at % 2 === 0) ?? []));
  noteClasses(names.filter((_, number) => used.has(number)));
  paintRows();
}

function end(point) {
  if (!pen) return;
  paintTo(point);
  pen = null;
  const painted = { strokes: encoded(strokes), whole: whole && encoded(whole) };
  const isSame = Object.entries(painted).every(([key, runs]) => String(runs) === String(state.marks[key]));
  if (!isSame) edit({ ...state.marks, classes: names, ...painted });
}

function finished() {
  if (!fill) return tell("Paint a stroke on a thing and one on the background first.");
  const numbers = fill.classes.map(numberOf);
  const merged = strokes.map((number, at) => (number === UNLABELLED ? numbers[fill.numbers[at]] : number));
  return { ...state.marks, classes: names, whole: encoded(merged), done: true };
}

export const maskEditor = {
  start: () => layer.add(overlay),
  repaint() {
    overlay.visible(state.showsMarks);
    if (strokes && paintedWith !== (paintedWith = JSON.stringify(classes().map((name) => [name, colourOf(name)])))) paintRows();
  },
  show,
  take(reply) {
    if (state.marks.done) return false;
    fill = reply.fill && { classes: reply.classes, numbers: decoded(reply.fill) };
    paintRows();
    return Boolean(fill);
  },
  begin(point) {
    state.showsMarks = true;
    paintTo((pen = point));
  },
  move: (point) => pen && paintTo(point),
  end,
  cancel() {
    dropGesture();
    if (pen) (pen = null), show({});
  },
  eraseAt() {},
  isOneClick: () => false,
  radius,
  unselect() {},
  relabel() {},
  isBlank: () => !fill,
  finished,
  unfinished: () => ({ ...state.marks, whole: null, done: false }),
};
