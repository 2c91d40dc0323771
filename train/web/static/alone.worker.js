// Loads the model when it is sent a `stamp`, and then runs it on each `file`.

import { canvasOf, pixelsOf } from "./alone.pixels.js";
import { env, InferenceSession, Tensor } from "./onnxruntime.js";

// More threads need headers that static hosts do not send.
env.wasm.numThreads = 1;
env.wasm.wasmPaths = { wasm: new URL("onnxruntime.wasm", import.meta.url).href };
let session;

// With the stamp, a browser's cache cannot pair an earlier model with this one's class names.
async function load({ stamp }) {
  session = await InferenceSession.create(`model.onnx?${stamp}`);
  return {};
}

async function answer({ file, size, canvas }) {
  if (canvas) return answerOnCanvas(file, canvas);
  const pixels = new Tensor("uint8", await pixelsOf(file, size), [1, size, size, 3]);
  return allListed(await session.run({ pixels }));
}

async function answerOnCanvas(file, canvas) {
  const { pixels, size, extent } = await canvasOf(file, canvas);
  const { mask, ...outputs } = await session.run({
    pixels: new Tensor("uint8", pixels, [1, canvas[1], canvas[0], 3]),
    image_size: new Tensor("float32", size, [1, 2]),
  });
  const [width, height] = extent;
  const isInside = (_, at) => at % canvas[0] < width && at < canvas[0] * height;
  const numbers = mask && Uint8Array.from(mask.data).filter(isInside);
  return { ...allListed(outputs), size, mask: mask && { numbers, width, height } };
}

const allListed = (outputs) =>
  Object.fromEntries(Object.entries(outputs).map(([name, tensor]) => [name, listed(tensor)]));

// One image's values. A heat map is a list of rows, and so are boxes.
function listed({ data, dims: [, height, width] }) {
  if (!width) return [...data];
  return Array.from({ length: height }, (_, row) => [...data.slice(row * width, (row + 1) * width)]);
}

onmessage = async ({ data, ports: [port] }) => {
  const work = data.file ? answer(data) : load(data);
  port.postMessage(await work.catch((error) => ({ error: error.message ?? String(error) })));
};
