// Naming a class, and choosing an image.

import { ask } from "./draw.server.js";
import { addClass, open, renameClass } from "./draw.session.js";
import { act, classes, counted, refresh, state } from "./draw.state.js";
import { html } from "./label.html.js";

export const askForClass = () => (state.dialog = { title: "Name a new class", typed: "", does: addClass });
export const askToRename = (old) =>
  (state.dialog = { title: `Rename ${old} in every image`, typed: old, old, does: (name) => renameClass(old, name) });

export function browse() {
  state.dialog = { isGallery: true, cards: [], total: 0 };
  return search("");
}

async function search(words) {
  const dialog = Object.assign(state.dialog, { words });
  const found = await ask("browse", { words });
  if (dialog.words === words) Object.assign(dialog, found);
}

const close = () => act(() => (state.dialog = null));

function showModal(element) {
  if (!element || element.open) return;
  queueMicrotask(() => {
    if (element.isConnected && !element.open) element.showModal();
    element.querySelector("input")?.select();
  });
}

export function Dialog() {
  const { dialog } = state;
  if (!dialog) return null;
  return html`<dialog id=${dialog.isGallery ? "gallery" : "naming"} aria-labelledby="dialog-title" ref=${showModal} onCancel=${close}>
    ${dialog.isGallery ? Gallery(dialog) : Naming(dialog)}
  </dialog>`;
}

function Naming(dialog) {
  const { title, typed, old, refusal, does, isBusy } = dialog;
  const twin = old && classes().find((name) => name !== old && name.toLowerCase() === typed.trim().toLowerCase());
  const submit = (event) => {
    event.preventDefault();
    if (dialog.isBusy || !typed.trim()) return;
    dialog.isBusy = true;
    const refused = (error) => Object.assign(dialog, { refusal: error.message, isBusy: false });
    act(() => does(typed).then(() => state.dialog === dialog && (state.dialog = null), refused));
  };
  const type = ({ target }) => (Object.assign(dialog, { typed: target.value, refusal: "" }), refresh());
  return html`<form onSubmit=${submit}>
    <label id="dialog-title" for="typed">${title}</label>
    <input id="typed" value=${typed} autocomplete="off" onInput=${type} />
    <p class="warn" role="status">${refusal || (twin && `This merges ${old} into ${twin}, and Undo cannot take that back.`)}</p>
    <div class="row choices">
      <button type="button" onClick=${close}>Cancel</button>
      <button class="primary" disabled=${isBusy || !typed.trim()}>${twin ? "Merge" : old ? "Rename" : "Add"}</button>
    </div>
  </form>`;
}

function Gallery({ cards, total, words }) {
  const choose = (image) => act(() => ((state.dialog = null), state.isOpening || open(image)));
  const card = ({ image, begun, done }) => html`<li key=${image} class=${done ? "card answered" : "card"}>
    <button type="button" class="face" onClick=${() => choose(image)}>
      <img alt="" loading="lazy" src=${`image?small&name=${encodeURIComponent(image)}`} />
      <span class="caption">${image} <span class="state">${done ? "Done" : begun ? "Begun" : "No marks"}</span></span>
    </button>
  </li>`;
  return html`
    <h2 id="dialog-title">Choose an image</h2>
    <input type="search" aria-label="Part of a file's name" placeholder="Part of a file's name" value=${words}
      onInput=${({ target }) => act(() => search(target.value))} />
    <ul class="cards">${cards.map(card)}</ul>
    <div class="row choices">
      <p class="soft">${total > cards.length ? `These are the first ${cards.length} of ${counted(total, "image")}.` : ""}</p>
      <button type="button" onClick=${close}>Close</button>
    </div>`;
}
