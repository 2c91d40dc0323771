// The page around the canvas.

import { accept, choices, isProposal, proposals, remove, selection } from "./draw.boxes.js";
import { element, fit, zoom } from "./draw.canvas.js";
import { Dialog, askForClass, askToRename, browse } from "./draw.dialogs.js";
import { BRUSH_WIDTHS, toggleMarks, useTool } from "./draw.keys.js";
import { brush, hasFill } from "./draw.masks.js";
import { ModelPanel } from "./draw.panel.js";
import { choose, finish, redo, reopen, skip, undo } from "./draw.session.js";
import { BACKGROUND, act, classes, colourOf, counted, currentLabel, isMasks, isReady, state, task, tell } from "./draw.state.js";
import { html } from "./label.html.js";

// With `once`, the second half of a double click does nothing.
function Button({ does, hotkey, once, children, ...attributes }) {
  const onClick = ({ detail }) => {
    if (once && detail === 2) return act(() => tell("A double click counts once."));
    if (detail) element.focus({ preventScroll: true }); // After a click, the keys are for the image again.
    act(does);
  };
  return html`<button type="button" ...${attributes} onClick=${onClick}>
    ${children}${hotkey && html` <kbd aria-hidden="true">${hotkey}</kbd>`}
  </button>`;
}

export const Page = () => html`
  <div class="frame drawing">
    <header id="top"><${Heading} /><${Alerts} /></header>
    <main><${Kit} /><${Work} /><${ModelPanel} /></main>
    <${Dialog} />
  </div>`;

function Heading() {
  const { status, waiting, offline, trouble, hasSaved, problem } = state;
  const saving = waiting ? (offline || trouble ? `${waiting} waiting` : "Saving…") : hasSaved && !problem ? "Saved" : "";
  const go = ({ target }) => location.assign(target.value === "labels" ? "labels" : `draw?task=${target.value}`);
  return html`
    <div id="heading">
      <h1>${status.name || "keras-attr"}</h1>
      <span id="progress" class="soft">${status.done.toLocaleString("en")} of ${status.images.toLocaleString("en")} done</span>
      <span id="saved" class=${waiting ? "soft" : ""} role="status">${saving}</span>
    </div>
    <nav aria-label="Views">
      <select aria-label="What to label" value=${task} onChange=${go}>
        <option value="boxes">Boxes around things</option>
        <option value="masks">Masks: paint the areas</option>
        <option value="labels">Labels of whole images</option>
      </select>
      <${Button} id="browse" does=${browse}>Images<//>
    </nav>`;
}

function Alerts() {
  const { offline, trouble, waiting, isStored, problem, notice } = state;
  const cause = offline ? "The server has stopped. Start it again, and this page carries on." : trouble;
  const kept = waiting ? ` Your changes to ${counted(waiting, "image")} will be saved then.${isStored ? "" : " Keep this tab open."}` : "";
  return html`<div id="alerts" role="alert">
    ${cause && html`<p id="standing" class="alert">${cause}${kept}</p>`}
    ${problem && html`<p id="problem" class="alert"><span>${problem}</span><${Button} does=${() => (state.problem = "")}>Dismiss<//></p>`}
    ${notice && html`<p id="notice">${notice}</p>`}
  </div>`;
}

function Kit() {
  const tool = (name, words, hotkey) =>
    html`<${Button} id=${`tool-${name}`} aria-pressed=${state.tool === name} does=${() => useTool(name)} hotkey=${hotkey}>${words}<//>`;
  const step = (id, words, does, hotkey, isPossible) =>
    html`<${Button} id=${id} once does=${does} hotkey=${hotkey} disabled=${!isPossible}>${words}<//>`;
  return html`<div id="kit">
    <div id="tools" role="group" aria-label="Tools">
      ${tool("draw", isMasks ? "Brush" : "Box", "B")}${!isMasks && tool("point", "Point", "P")}
      ${tool("erase", "Eraser", "E")}${tool("pan", "Pan", "M")}
    </div>
    <div id="edits">
      ${!isMasks && step("accept", isProposal(selection()) ? "Accept this one" : "Accept all", accept, "A", proposals().length)}
      ${!isMasks && step("delete", "Delete", () => remove(), "Del", selection())}
      ${step("undo", "Undo", undo, "U", state.history.length)}${step("redo", "Redo", redo, "Y", state.undone.length)}
    </div>
    <${Slider} />
    <${Classes} />
  </div>`;
}

function Slider() {
  const slider = (words, [min, max], value, set) => html`<label class="slider">${words}
    <input type="range" min=${min} max=${max} value=${value} onInput=${({ target }) => act(() => set(target.valueAsNumber))} />
  </label>`;
  if (isMasks) return slider("Width of the brush", BRUSH_WIDTHS, brush.width, (width) => (brush.width = width));
  return slider("Fewer or more proposals", [35, 65], 100 - 100 * choices.leastScore, (more) => (choices.leastScore = 1 - more / 100));
}

function Classes() {
  const chosen = selection()?.label ?? currentLabel();
  const row = (name, place) => html`<li key=${name}>
    <${Button} class="assign" aria-pressed=${name === chosen} does=${() => choose(name)}>
      <kbd aria-hidden="true">${place < 9 && place + 1}</kbd>
      <span class="swatch" style=${{ background: colourOf(name) }}></span><span class="words">${name}</span>
    <//>
    ${!(isMasks && name === BACKGROUND) && html`<${Button} class="rename" aria-label=${`Rename ${name}`} does=${() => askToRename(name)}>✎<//>`}
  </li>`;
  return html`<section class="box" aria-label="Classes">
    <ol id="names">${classes().map(row)}</ol>
    <${Button} id="add-class" does=${askForClass} hotkey="N">Add a class<//>
  </section>`;
}

function advice() {
  const { shown, marks, isOpening, tool, status } = state;
  if (isOpening) return "Opening an image…";
  if (!shown) {
    return status.images ? "None of the images can be opened." : "There are no images yet. Copy some into the folder.";
  }
  if (marks.done) return "This image is done. You can still correct it, and each change is saved.";
  if (tool === "pan") return "Drag to move the image.";
  if (isMasks) {
    if (tool === "erase") return "Drag over a stroke to erase it.";
    if (hasFill()) return "Paint on any area that is wrong. Press Done when the fill is right.";
    return "Paint a stroke on a thing. Then choose background, and paint one there. The rest fills in.";
  }
  if (tool === "erase") return "Click a wrong box or proposal to delete it.";
  if (selection()) return "Drag it to move it, or drag a corner to resize it. Click a class to give it that class.";
  const verb = tool === "point" ? "Click" : "Box";
  if (proposals().length) return `${verb} what was missed, and erase the wrong proposals. Done accepts the others. Click any box to change it.`;
  return `${verb} a few things, and the model proposes the rest. Press Done once every thing is marked.`;
}

function tally() {
  if (!state.shown) return "";
  const thinking = state.isProposing ? " The model is looking…" : "";
  if (isMasks) return thinking;
  const chosen = selection() && ` Selected: ${selection().label}${isProposal(selection()) ? ", proposed" : ""}.`;
  return `${state.marks.boxes.length} marked, ${proposals().length} proposed.${chosen || thinking}`;
}

const holdCanvas = (easel) => easel && element.parentNode !== easel && easel.append(element);

function Work() {
  const isDone = state.marks?.done;
  const disabled = !state.shown;
  Object.assign(element, { ariaBusy: String(state.isOpening), ariaLabel: `${state.shown?.image ?? "No image"}. The arrow keys move, and Space draws.` });
  element.dataset.tool = state.tool;
  return html`<section id="work" aria-label="Image" data-settled=${isReady() && !state.isProposing && !state.waiting}>
    <div id="above" class="row">
      <h2 id="shown" title=${state.shown?.image}>${state.shown?.image ?? "No image"}</h2>
      <${Button} id="hide" aria-pressed=${!state.showsMarks} does=${toggleMarks}>Hide<//>
      <${Button} id="zoom-out" aria-label="Zoom out" does=${() => zoom(1 / 1.5)}>−<//>
      <${Button} id="zoom-in" aria-label="Zoom in" does=${() => zoom(1.5)}>+<//>
      <${Button} id="fit" does=${fit}>Fit<//>
    </div>
    <p id="advice" class="soft">${advice()}</p>
    <div id="easel" ref=${holdCanvas}></div>
    <div id="below" class="row">
      <p id="tally" aria-live="polite">${tally()}</p>
      ${isDone
        ? html`<${Button} id="reopen" once does=${reopen}>Mark as not done<//>`
        : html`<${Button} id="skip" once does=${skip} hotkey="S" disabled=${disabled}>Skip<//>`}
      <${Button} id="done" once class="primary" does=${finish} hotkey="D" disabled=${disabled}>${isDone ? "Next image" : "Done"}<//>
    </div>
  </section>`;
}
