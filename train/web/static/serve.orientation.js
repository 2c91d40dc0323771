// Separates a picture from its orientation, by the steps of keras_attr/preprocessing/metadata.py.
//
// Each browser follows some of the places where a file can hold an orientation, and ignores the
// others. So a browser is handed the picture alone. It turns only an AVIF by itself.

const EXIF_BLOCK = /^(?:Exif\0\0|eXIf|tEXtexif\0|EXIF)(?:Exif\0\0)?/;
const HEX_EXIF_BLOCK = /^(?:tEXt|zTXt|iTXt)Raw profile type exif\0/;
const XMP_BLOCK = /^(?:http:\/\/ns\.adobe\.com\/xap\/1\.0\/\0|(?:tEXt|zTXt|iTXt)XML:com\.adobe\.xmp|XMP )/;
const DEFLATED_BLOCK = /^(?:zTXt[^\0]*\0\0|iTXt[^\0]*\0\x01\0[^\0]*\0[^\0]*\0)/;
const NOT_HEX = /^[^\n]*\n[^\n]*\n[^\n]*\n|\s/g;
const XMP_ORIENTATION = /tiff:Orientation(?:="|>)([0-9])/;
const [ORIENTATION_TAG, SHORT, LONG] = [0x0112, 3, 4];
const MOST_TEXT_BYTES = 2 ** 18;

const viewOf = (bytes) => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
// One letter a byte, so that a place in the text is the same place in the bytes.
const textOf = (bytes) => new TextDecoder("latin1").decode(bytes.subarray(0, MOST_TEXT_BYTES));

// Gives the `picture` as a blob, and EXIF's `orientation`, where 1 is upright.
export async function separated(file) {
  const start = textOf(new Uint8Array(await file.slice(0, 12).arrayBuffer()));
  const separate = [
    [/^\xff\xd8\xff/, fromJpeg],
    [/^.PNG/s, fromPng],
    [/^.{8}WEBP/s, fromWebp],
  ].find(([signature]) => signature.test(start))?.[1];
  if (!separate) return { picture: file, orientation: 1 };
  const { kept, blocks } = separate(new Uint8Array(await file.arrayBuffer()));
  // Firefox tells the format from a blob's first piece, so the pieces are joined.
  const picture = new Blob([await new Blob(kept).arrayBuffer()], { type: file.type });
  return { picture, orientation: await orientationIn(blocks) };
}

function fromJpeg(bytes) {
  const spans = [];
  for (let at = 2; at + 4 <= bytes.length && viewOf(bytes).getUint16(at) !== 0xffda; ) {
    const isSegment = bytes[at] === 0xff && bytes[at + 1] >= 0xc0 && bytes[at + 1] < 0xff;
    const end = at + (isSegment ? 2 + viewOf(bytes).getUint16(at + 2) : 1);
    if (isSegment && bytes[at + 1] === 0xe1) spans.push([at, end]);
    at = end;
  }
  return without(bytes, spans, 0);
}

function fromPng(bytes) {
  const spans = [];
  for (let at = 8, name; at + 8 <= bytes.length && name !== "IEND"; ) {
    const end = at + 12 + viewOf(bytes).getUint32(at);
    name = textOf(bytes.subarray(at + 4, at + 8));
    if (["eXIf", "tEXt", "zTXt", "iTXt"].includes(name)) spans.push([at, end]);
    at = end;
  }
  return without(bytes, spans, 4);
}

function without(bytes, spans, trailer) {
  const starts = [0, ...spans.map(([, end]) => end)];
  return {
    kept: starts.map((start, at) => bytes.subarray(start, spans[at]?.[0])),
    blocks: spans.map(([start, end]) => bytes.subarray(start + 4, end - trailer)),
  };
}

// A WebP's header counts its bytes, so its blocks stay, under a name that decoders skip.
function fromWebp(bytes) {
  const blocks = [];
  for (let at = 12; at + 8 <= bytes.length; ) {
    const [name, length] = [bytes.subarray(at, at + 4), viewOf(bytes).getUint32(at + 4, true)];
    if (["EXIF", "XMP "].includes(textOf(name))) {
      const content = bytes.subarray(at + 8, at + 8 + Math.min(length, MOST_TEXT_BYTES));
      blocks.push(Uint8Array.from([...name, ...content]));
      name.set(new TextEncoder().encode("JUNK"));
    }
    at += 8 + length + (length % 2);
  }
  return { kept: [bytes], blocks };
}

async function orientationIn(blocks) {
  const first = (pattern) => blocks.find((block) => pattern.test(textOf(block))) ?? new Uint8Array();
  let exif = after(EXIF_BLOCK, first(EXIF_BLOCK));
  if (!exif.length) {
    const digits = (await inflated(first(HEX_EXIF_BLOCK))).replace(NOT_HEX, "");
    exif = after(/^Exif\0\0/, Uint8Array.from(digits.match(/../g) ?? [], (pair) => parseInt(pair, 16)));
  }
  return inExif(exif) || Number((await inflated(first(XMP_BLOCK))).match(XMP_ORIENTATION)?.[1] ?? 1);
}

const after = (pattern, bytes) => bytes.subarray(textOf(bytes).match(pattern)?.[0].length ?? 0);

async function inflated(block) {
  if (!DEFLATED_BLOCK.test(textOf(block))) return textOf(block);
  const deflated = new Blob([after(DEFLATED_BLOCK, block)]).stream();
  const reader = deflated.pipeThrough(new DecompressionStream("deflate")).getReader();
  let text = "";
  try {
    // Deflated text can grow a thousandfold, so only its start is read.
    for (let piece; text.length < MOST_TEXT_BYTES && !(piece = await reader.read()).done; ) {
      text += textOf(piece.value);
    }
    await reader.cancel();
  } catch {
    // A damaged note costs no picture.
  }
  return text;
}

function inExif(exif) {
  const [view, isLittle] = [viewOf(exif), textOf(exif).startsWith("II")];
  try {
    const directory = view.getUint32(4, isLittle);
    for (let entry = 0; entry < view.getUint16(directory, isLittle); entry++) {
      const at = directory + 2 + 12 * entry;
      if (view.getUint16(at, isLittle) !== ORIENTATION_TAG) continue;
      const kind = view.getUint16(at + 2, isLittle);
      if (kind === SHORT) return view.getUint16(at + 8, isLittle);
      if (kind === LONG) return view.getUint32(at + 8, isLittle);
    }
  } catch {
    // It ends too early.
  }
  return 0;
}
