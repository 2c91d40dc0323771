// Gives the model the pixels that `keras-attr predict` would: upright, opaque, and resized.
// A canvas shrinks differently in each browser, so the last step follows Pillow's rule.

import { upright } from "./serve.upright.js";

const DETAIL_KEPT = 3;
const MOST_PIXELS = 120_000_000;
const LONGEST_SIDE = 65_535;
const NEARLY_WHITE = 240;
const PADDING = 114;
const MOST_PIXELS_ROUNDED_ONCE = 128 * 128;
const WEIGHT_STEPS = 2 ** 22;

export async function pixelsOf(file, size) {
  return resized((await decoded(file, DETAIL_KEPT * size)).image, size, size);
}

// For boxes and masks the image keeps its shape, and lies in the canvas's top left corner.
export async function canvasOf(file, [columns, rows]) {
  const { image, size } = await decoded(file, DETAIL_KEPT * Math.min(columns, rows));
  const scale = Math.fround(Math.min(columns / size[0], rows / size[1]));
  const extent = size.map((side) => Math.max(roundedToEven(Math.fround(side * scale)), 1));
  const [fitted, line] = [resized(image, ...extent), 3 * extent[0]];
  const pixels = new Uint8Array(rows * columns * 3).fill(PADDING);
  for (let row = 0; row < extent[1]; row++) {
    pixels.set(fitted.subarray(row * line, (row + 1) * line), 3 * row * columns);
  }
  return { pixels, size, extent };
}

const roundedToEven = (value) => (value % 1 === 0.5 ? 2 * Math.round(value / 2) : Math.round(value));

function resized({ data, width, height }, newWidth, newHeight) {
  let columns = narrowedAndTransposed(data, width, height, newWidth);
  const isRoundedOnce = newWidth === newHeight && width * height <= MOST_PIXELS_ROUNDED_ONCE;
  if (!isRoundedOnce) columns = columns.map(Math.round);
  return Uint8Array.from(narrowedAndTransposed(columns, height, newWidth, newHeight), Math.round);
}

async function decoded(file, leastSide) {
  const picture = await upright(file, { colorSpaceConversion: "none" }).catch(() => {
    throw new Error("This file is damaged, or is no image that this browser reads.");
  });
  try {
    if (picture.width * picture.height > MOST_PIXELS) {
      throw new Error(`This image has more than ${MOST_PIXELS.toLocaleString("en")} pixels.`);
    }
    if (Math.max(picture.width, picture.height) > LONGEST_SIDE) {
      throw new Error(`This image has a side of more than ${LONGEST_SIDE.toLocaleString("en")} pixels.`);
    }
    // A large photograph is first halved, as often as leaves enough detail.
    const halvings = Math.floor(Math.log2(Math.min(picture.width, picture.height) / leastSide));
    const shrunk = (side) => Math.ceil(side / 2 ** Math.max(halvings, 0));
    const [width, height] = [shrunk(picture.width), shrunk(picture.height)];
    const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
    context.imageSmoothingQuality = "high";
    picture.fill(context);
    context.fillStyle = backgroundFor(context.getImageData(0, 0, width, height).data);
    context.globalCompositeOperation = "destination-over";
    context.fillRect(0, 0, width, height);
    return { image: context.getImageData(0, 0, width, height), size: [picture.width, picture.height] };
  } finally {
    picture.close();
  }
}

// A white drawing would vanish over white.
function backgroundFor(rgba) {
  let excess = 0;
  for (let red = 0; red < rgba.length; red += 4) {
    excess += rgba[red + 3] * (rgba[red] + rgba[red + 1] + rgba[red + 2] - 3 * NEARLY_WHITE);
  }
  return excess > 0 ? "black" : "white";
}

// RGB or RGBA [height, width] to RGB [count, height]. Each pixel is a mean of old ones.
function narrowedAndTransposed(values, width, height, count) {
  const channels = values.length / (width * height);
  const result = new Float64Array(count * height * 3);
  for (let column = 0; column < count; column++) {
    const { first, weights } = triangle(column, width, count);
    for (let row = 0; row < height; row++) {
      for (let channel = 0; channel < 3; channel++) {
        const start = (row * width + first) * channels + channel;
        let sum = 0;
        for (let at = 0; at < weights.length; at++) sum += weights[at] * values[start + channels * at];
        result[(column * height + row) * 3 + channel] = sum;
      }
    }
  }
  return result;
}

function triangle(column, width, count) {
  const step = width / count;
  const radius = Math.max(step, 1);
  const centre = (column + 0.5) * step;
  const first = Math.max(Math.round(centre - radius), 0);
  const length = Math.min(Math.round(centre + radius), width) - first;
  const heights = Array.from({ length }, (_, at) =>
    Math.max(1 - Math.abs(first + at + 0.5 - centre) / radius, 0),
  );
  const total = heights.reduce((sum, one) => sum + one);
  const weights = heights.map((one) => Math.round((one / total) * WEIGHT_STEPS) / WEIGHT_STEPS);
  return { first, weights };
}
