// Images that come from outside: to join the pile, or to be tried on the model.

import { closeDialog } from "./label.actions.js";
import { sendFile, takeCards } from "./label.server.js";
import { showShelf } from "./label.shelves.js";
import { givenNames, refresh, state, tell } from "./label.state.js";
import { chosen, dropped, sift } from "./serve.files.js";

export const askToAdd = () => (state.dialog = { kind: "add" });
export const mostMegabytes = () => Math.floor(state.status.most_bytes / 2 ** 20);

function send(path, fields, file) {
  if (file.size <= state.status.most_bytes) return sendFile(path, fields, file);
  return Promise.reject(new Error(`It is larger than ${mostMegabytes()} MB.`));
}

// What is added is shown selected, so that one click labels it all.
function newShelf() {
  showShelf({ kind: "added", cards: [], next: null, refused: [], known: 0, others: 0 });
  return state.shelf;
}

let uploads = Promise.resolve();
function upload(shelf, images) {
  const adding = (state.adding ??= { done: 0, total: 0 });
  adding.total += images.length;
  for (const { path, file } of images) {
    uploads = uploads.then(async () => {
      try {
        const { card, is_new: isNew } = await send("images", { name: path }, file);
        takeCards([card]);
        shelf.known += !isNew;
        if (!shelf.cards.some(({ image }) => image === card.image)) shelf.cards.push({ ...card, folder: path.split("/").at(-2) });
        if (shelf === state.shelf && !givenNames(card).length) state.selected.add(card.image);
      } catch (error) {
        shelf.refused.push({ path, reason: error.message });
        if (shelf !== state.shelf) state.problem = `${path} was not added. ${error.message}`;
      }
      if (++adding.done === adding.total) state.adding = null;
      refresh();
    });
  }
}

function addFound(found) {
  const { images, others } = sift(found, state.status.suffixes);
  closeDialog();
  if (!images.length) return tell("That holds no images. Drop files or folders, since a link cannot be fetched.");
  upload(Object.assign(newShelf(), { others }), images);
}

export const addChosen = (files) => addFound(chosen(files));

export function addDropped(transfer) {
  const isTrial = state.dialog?.kind === "try";
  dropped(transfer)
    .then((found) => (isTrial && found.length ? tryFile(found[0].file) : addFound(found)))
    .catch(() => (state.problem = "That folder could not be read."))
    .then(refresh);
}

export async function tryFile(file) {
  closeDialog();
  const dialog = (state.dialog = { kind: "try", address: URL.createObjectURL(file) });
  refresh();
  dialog.answer = await send("try", { question: state.question }, file).catch(({ message }) => ({ error: message }));
  refresh();
}

// `purpose` is "add" or "try".
export async function openCamera(purpose) {
  closeDialog();
  const dialog = (state.dialog = { kind: "camera", purpose });
  try {
    dialog.stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment", width: { ideal: 1280 } } });
    if (state.dialog !== dialog) for (const track of dialog.stream.getTracks()) track.stop();
  } catch (error) {
    dialog.refusal = error.name === "NotAllowedError" ? "The browser may not use the camera. Allow it, and try again." : "No camera could be opened.";
  }
  refresh();
}

export function takePhoto(video) {
  const { dialog } = state;
  const canvas = Object.assign(document.createElement("canvas"), { width: video.videoWidth, height: video.videoHeight });
  canvas.getContext("2d").drawImage(video, 0, 0);
  const path = `camera-${new Date().toISOString().replace(/[:.]/g, "-")}.jpg`;
  const take = (file) => (dialog.purpose === "try" ? tryFile(file) : upload((dialog.shelf ??= newShelf()), [{ path, file }]));
  canvas.toBlob(take, "image/jpeg", 0.92);
}
