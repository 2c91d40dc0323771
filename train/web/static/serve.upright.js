// Shows and draws an image the way up that `keras-attr predict` sees it.

import { separated } from "./serve.orientation.js";

// By EXIF's orientation: the matrix that turns a picture upright about its centre.
const TURNS = {
  2: [-1, 0, 0, 1],
  3: [-1, 0, 0, -1],
  4: [1, 0, 0, -1],
  5: [0, 1, 1, 0],
  6: [0, 1, -1, 0],
  7: [0, -1, -1, 0],
  8: [0, -1, 1, 0],
};
const turnFor = (orientation) => TURNS[orientation] ?? [1, 0, 0, 1];

// Gives the upright `width` and `height`, `fill(pen)` to draw it over a whole canvas, and `close()`.
export async function upright(file, options = {}) {
  const { picture, orientation } = await separated(file);
  const [bitmap, turn] = [await createImageBitmap(picture, options), turnFor(orientation)];
  const turned = ({ width, height }) => (turn[0] ? [width, height] : [height, width]);
  const [width, height] = turned(bitmap);
  function fill(pen) {
    const [across, down] = turned(pen.canvas);
    pen.setTransform(...turn, pen.canvas.width / 2, pen.canvas.height / 2);
    pen.drawImage(bitmap, -across / 2, -down / 2, across, down);
    pen.resetTransform();
  }
  return { width, height, fill, close: () => bitmap.close() };
}

// The <img> must be square, so that it fits its place when it is turned.
export async function showUpright(img, file) {
  const { picture, orientation } = await separated(file);
  img.style.transform = `matrix(${turnFor(orientation)}, 0, 0)`;
  img.src = URL.createObjectURL(picture);
}
