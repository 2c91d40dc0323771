// The boxes that open over the page.

import { closeDialog, enlargeNext, merge, submitName } from "./label.actions.js";
import { addChosen, mostMegabytes, openCamera, takePhoto } from "./label.adding.js";
import { captionOf } from "./label.cards.js";
import { Button, FileButton, html } from "./label.parts.js";
import { act, countOf, counted, isTags, matches, noun, pictureOf, refresh, state } from "./label.state.js";

const MOST_MATCHES = 12;
const MOST_LIKELIHOODS = 8;

const COLUMNS = {
  classes: ["The name of a new column", "Each image gets one class in each column, such as a kind and a colour."],
  numbers: ["What do the numbers measure?", "This names their column in labels.csv, such as grams or count."],
  defects: ["The name of the column for good or defective", "If labels.csv has a column of this name, its answers are kept."],
};

function open(element) {
  if (!element || element.open) return;
  element.showModal();
  const typed = element.querySelector("#typed");
  typed?.setSelectionRange(state.dialog.refusal ? typed.value.length : 0, typed.value.length);
}

export function Dialog() {
  const { dialog } = state;
  const bodies = { name: Naming, rename: Naming, column: Naming, merge: Merging, zoom: Zoom, add: Adding, camera: Camera, try: Trial };
  // Cancelling is a phone's Back button, for one.
  return dialog && html`<dialog key=${dialog.kind} ref=${open} data-kind=${dialog.kind} aria-labelledby="dialog-title"
    onCancel=${() => act(closeDialog)}><${bodies[dialog.kind]} dialog=${dialog} /></dialog>`;
}

const Close = ({ children = "Close", autofocus }) => html`<${Button} id="close" autofocus=${autofocus} does=${closeDialog}>${children}<//>`;
const Refusal = ({ words }) => words && html`<p id="refusal" class="alert" role="alert">${words}</p>`;

function Naming({ dialog }) {
  const { kind, holds, cards = [], old, text, refusal } = dialog;
  const [title, help] = {
    name: [cards.length > 1 ? `The ${noun()} of ${cards.length} images` : `This image's ${noun()}`, !cards.length && "No image is chosen."],
    rename: [`A new name for ${old}`, `To merge it with another ${noun()}, give it that name.`],
    column: COLUMNS[holds],
  }[kind];
  const others = kind === "column" ? [] : matches(text).filter((name) => name !== old);
  const type = (typed) => ((dialog.text = typed), refresh());
  // Tab completes the beginning of a name. Otherwise it goes to Save, so that Enter saves what is in the box.
  const complete = (event) => {
    const [typed, best] = [text.trim().toLowerCase(), others[0]?.toLowerCase()];
    if (event.key !== "Tab" || event.shiftKey || kind !== "name" || !typed || best === typed || !best?.startsWith(typed)) return;
    event.preventDefault();
    type(others[0]);
  };
  return html`<form onSubmit=${(event) => (event.preventDefault(), act(() => submitName(dialog.text)))}>
    ${cards.length > 0 && html`<img id="named" src=${pictureOf(cards[0].image)} alt=${cards[0].image} />`}
    <label id="dialog-title" for="typed">${title}</label>
    <input id="typed" autocomplete="off" autocapitalize="none" autofocus value=${text}
      onInput=${({ target }) => type(target.value)} onKeyDown=${complete} />
    <${Refusal} words=${refusal} />
    ${help && html`<p class="soft">${help}</p>`}
    <div id="matches" class="row">
      ${others.slice(0, MOST_MATCHES).map((name) => html`<${Button} key=${name} tabindex="-1" does=${() => submitName(name)}>${name}<//>`)}
    </div>
    <div class="row choices"><button id="save" class="primary">Save</button><${Close}>Cancel<//></div>
  </form>`;
}

// Cancel has the focus, so that a second Enter merges nothing.
const Merging = ({ dialog: { old, name } }) => html`
  <h2 id="dialog-title">Merge “${old}” into “${name}”?</h2>
  <p>The ${counted(countOf(old), "image")} of “${old}” will join the ${countOf(name)} of “${name}”. Undo separates them again.</p>
  <div class="row choices">
    <${Button} id="merge" once does=${merge}>Merge<//><${Button} id="close" once autofocus does=${closeDialog}>Cancel<//>
  </div>`;

const Zoom = ({ dialog: { card } }) => html`
  <img src=${pictureOf(card.image, "large")} alt=${card.image} onClick=${() => act(closeDialog)} />
  ${state.notice && html`<p class="warn" role="status">${state.notice}</p>`}
  <div class="row choices">
    <p id="dialog-title"><b>${captionOf(card).join(" ")}</b> <code>${card.image}</code></p>
    ${state.view === "browse" && html`<${Button} does=${() => enlargeNext(-1)}>Previous<//><${Button} does=${() => enlargeNext(1)}>Next<//>`}
    <${Close} autofocus />
  </div>`;

const Adding = () => html`
  <h2 id="dialog-title">Add images</h2>
  <div class="row">
    <${FileButton} id="files" multiple accept=${["image/*", ...state.status.suffixes].join()} takes=${addChosen}>Choose files<//>
    <${FileButton} id="folder" webkitdirectory takes=${addChosen}>Choose a folder<//>
    <${Button} does=${() => openCamera("add")}>Use the camera<//>
  </div>
  <p class="soft">
    You can also drop them on the page. Each may have ${mostMegabytes()} MB. Copies go
    to <code>${state.status.folder}/added</code>, and no file is overwritten.
  </p>
  <div class="row choices"><${Close} /></div>`;

function Camera({ dialog }) {
  const { stream, refusal, shelf, purpose, isLive } = dialog;
  const [taken, failure] = [shelf?.cards.length ?? 0, shelf?.refused.at(-1)];
  return html`
    <h2 id="dialog-title">${purpose === "add" ? "Photograph one class at a time" : "Try the model"}</h2>
    ${stream && html`<video autoplay muted playsinline srcObject=${stream} onPlaying=${() => act(() => (dialog.isLive = true))} />`}
    <${Refusal} words=${refusal ?? (failure && `It was not added. ${failure.reason}`)} />
    <div class="row choices">
      <p id="taken" role="status">${taken > 0 && `${counted(taken, "photograph")} added`}</p>
      <${Button} id="shutter" class="primary" disabled=${!isLive} does=${() => takePhoto(document.querySelector("video"))}>Take a photograph<//>
      <${Close}>${taken ? "Done" : "Close"}<//>
    </div>`;
}

function Trial({ dialog: { address, answer } }) {
  const { likelihoods = [], lines: [headline, ...meaning] = [], unknown, error } = answer ?? {};
  const names = likelihoods.filter(({ chosen }) => chosen).map(({ name }) => name);
  const verdict = unknown ? "This is unlike the labelled images" : headline || names.join(", ") || (isTags() && "No tags");
  const row = ({ name, probability, in_words: words }) => html`<tr>
    <th scope="row">${name}</th><td><meter value=${probability} aria-label=${name} /></td><td>${words}</td>
  </tr>`;
  return html`
    <img id="named" src=${address} alt="The photograph to try" />
    <h2 id="dialog-title" role="status">${!answer ? "Looking…" : error ? "No answer" : verdict}</h2>
    <${Refusal} words=${error} />
    ${unknown && html`<p class="soft">So the model's answer means little.</p>`}
    ${meaning.map((line) => html`<p>${line}</p>`)}
    ${likelihoods.length > 0 && html`<table>${likelihoods.slice(0, MOST_LIKELIHOODS).map(row)}</table>`}
    <div class="row choices"><p class="soft">It is not added to the pile.</p><${Close} /></div>`;
}
