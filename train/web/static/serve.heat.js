// Paints where a model of defects sees one over the image.

import { upright } from "./serve.upright.js";

const LONGEST_SIDE = 360;
const LEAST_OPAQUE = 60;
const MOST_OPAQUE = 210;

export async function painted(file, rows) {
  // The server reads formats that a browser cannot. Of those, the map is shown alone.
  const photo = await upright(file).catch(() => null);
  const { width, height } = photo ?? { width: 1, height: 1 };
  const fitted = (side) => Math.ceil((side * LONGEST_SIDE) / Math.max(width, height));
  const picture = new OffscreenCanvas(fitted(width), fitted(height));
  const pen = picture.getContext("2d");
  photo?.fill(pen);
  photo?.close();
  // The model saw the image squashed to a square, so its map is stretched back.
  pen.drawImage(redOverThreshold(rows), 0, 0, picture.width, picture.height);
  return picture;
}

// The threshold is at 1, and all images share one scale, so a worse place is always redder.
function redOverThreshold(rows) {
  const opacity = (score) => (score > 1 ? MOST_OPAQUE - (MOST_OPAQUE - LEAST_OPAQUE) / score : 0);
  const pixels = rows.flat().flatMap((score) => [255, 0, 0, opacity(score)]);
  const layer = new OffscreenCanvas(rows[0].length, rows.length);
  layer.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(pixels), layer.width), 0, 0);
  return layer;
}
