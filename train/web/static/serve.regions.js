// Paints a model's boxes or its mask over the image.

import { upright } from "./serve.upright.js";

const LONGEST_SIDE = 720;
const MASK_OPACITY = 115;

// A mask has `numbers`, a `width` and a `height`, or else is a PNG of them in base64.
export async function overlaid(file, { boxes, mask, size: [width, height] }, { classes, colours }) {
  const scale = LONGEST_SIDE / Math.max(width, height);
  const picture = new OffscreenCanvas(Math.ceil(width * scale), Math.ceil(height * scale));
  const pen = picture.getContext("2d");
  // The server reads formats that a browser cannot. Of those, the answer is shown over grey.
  const photo = await upright(file).catch(() => null);
  pen.fillStyle = "#555";
  pen.fillRect(0, 0, picture.width, picture.height);
  photo?.fill(pen);
  photo?.close();
  if (mask) pen.drawImage(tinted(await numbersOf(mask), colours), 0, 0, picture.width, picture.height);
  pen.lineWidth = 2 * Math.max(LONGEST_SIDE / innerWidth, 1); // A phone shrinks the picture.
  for (const { label, box } of boxes ?? []) {
    const [left, top, right, bottom] = box.map((edge) => edge * scale);
    pen.strokeStyle = colours[classes.indexOf(label)] ?? "white";
    pen.strokeRect(left, top, right - left, bottom - top);
  }
  return picture;
}

async function numbersOf(mask) {
  if (typeof mask !== "string") return mask;
  const png = new Blob([Uint8Array.from(atob(mask), (letter) => letter.charCodeAt(0))]);
  const grey = await createImageBitmap(png, { colorSpaceConversion: "none" });
  const { width, height } = grey;
  const pen = new OffscreenCanvas(width, height).getContext("2d");
  pen.drawImage(grey, 0, 0);
  const numbers = pen.getImageData(0, 0, width, height).data.filter((_, at) => at % 4 === 0);
  return { numbers, width, height };
}

function tinted({ numbers, width, height }, colours) {
  const channel = (colour, at) => parseInt(colour.slice(at, at + 2), 16);
  const tints = colours.map((one) => one && [...[1, 3, 5].map((at) => channel(one, at)), MASK_OPACITY]);
  const pixels = new ImageData(width, height);
  numbers.forEach((number, at) => tints[number] && pixels.data.set(tints[number], 4 * at));
  const layer = new OffscreenCanvas(width, height);
  layer.getContext("2d").putImageData(pixels, 0, 0);
  return layer;
}
