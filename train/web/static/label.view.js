// The frame of the page: its header, what it says of the server, and the controls.

import * as actions from "./label.actions.js";
import { askToAdd } from "./label.adding.js";
import { Queue, Shelf } from "./label.cards.js";
import { Dialog } from "./label.dialogs.js";
import { waitingCount } from "./label.outbox.js";
import { ModelPanel } from "./label.panel.js";
import { Button, html } from "./label.parts.js";
import { showQueue } from "./label.queue.js";
import { findSimilar, openShelf, selectAll, selectNone } from "./label.shelves.js";
import {
  DIGITS, act, confirmable, countOf, counted, hasGuess, isEncoding, isTags, noun, offered, openCards, slots, state,
  summary, targets,
} from "./label.state.js";

const DRAWING_TASKS = { boxes: "Boxes around things", masks: "Masks: paint the areas" };

export const Page = () => html`
  <div class=${state.showsModel ? "frame shows-model" : "frame"}>
    <header id="top"><${Heading} /><${Tabs} /><${Alerts} /></header>
    <main>
      <div id="controls"><${Toolbar} /><${Classes} /></div>
      <div id="images"><${Question} />${state.view === "label" ? html`<${Queue} />` : html`<${Shelf} />`}</div>
      <${ModelPanel} />
    </main>
    <${Dialog} />
  </div>`;

function Heading() {
  const { name, images, encoded, unreadable } = state.status;
  const { labelled, skipped } = summary();
  const progress = [
    `${labelled.toLocaleString("en")} of ${images.toLocaleString("en")} labelled`,
    skipped && `${skipped} skipped`,
    unreadable && `${unreadable} unreadable`,
    isEncoding() && `looked at ${encoded.toLocaleString("en")}`,
  ];
  return html`<div id="heading">
    <h1>${name || "keras-attr"}</h1>
    <span id="progress" class="soft">${progress.filter(Boolean).join(" · ")}</span>
    <span id="saved" class=${state.unsaved.length ? "soft" : ""} role="status">${savingWords()}</span>
  </div>`;
}

function savingWords() {
  const { adding, unsaved, isRenaming, hasSaved, problem, dialog, offline, trouble } = state;
  if (adding) return `Adding ${adding.done + 1} of ${adding.total}…`;
  if ((offline || trouble) && waitingCount()) return `${waitingCount()} waiting`;
  if (unsaved.length || isRenaming) return "Saving…";
  return hasSaved && !problem && !dialog?.refusal ? "Saved" : "";
}

function Tabs() {
  const current = state.showsModel ? "model" : state.view;
  const open = {
    label: () => (state.view === "label" ? (state.showsModel = false) : showQueue()),
    browse: () => (state.showsModel && state.view === "browse" ? (state.showsModel = false) : openShelf("all")),
    model: () => (state.showsModel = true),
  };
  const tab = (name, words, hotkey) =>
    html`<${Button} id=${`tab-${name}`} aria-pressed=${current === name} does=${open[name]} hotkey=${hotkey}>${words}<//>`;
  return html`<nav aria-label="Views">
    ${tab("label", "Label", "L")}${tab("browse", "Browse", "B")}${tab("model", "Model")}
    <${Button} id="add" does=${askToAdd}>Add images<//>
  </nav>`;
}

function standingWords() {
  const { offline, trouble, isStored, status } = state;
  const cause = offline ? "The server has stopped." : trouble;
  if (!cause) return status.failure && `Looking at the images failed: ${status.failure}`;
  const count = waitingCount();
  if (!count) return offline ? `${cause} Start it again, and this page carries on.` : cause;
  const waiting = `${counted(count, "answer")} will be saved ${offline ? "when it is back" : "once that is put right"}.`;
  return `${cause} ${waiting}${isStored ? "" : " Keep this tab open."}`;
}

function Alerts() {
  const { problem, notice } = state;
  const standing = standingWords();
  const dismiss = () => Object.assign(state, { problem: "", lost: { images: new Set(), reasons: new Set() } });
  return html`<div id="alerts" role="alert">
    ${standing && html`<p id="standing" class="alert">${standing}</p>`}
    ${problem && html`<p id="problem" class="alert"><span>${problem}</span><${Button} does=${dismiss}>Dismiss<//></p>`}
    ${notice && html`<p id="notice">${notice}</p>`}
  </div>`;
}

function Question() {
  const choose = ({ target }) => {
    const { page } = target.selectedOptions[0].dataset;
    if (page) location.assign(page);
    act(() => (page || actions.chooseQuestion(target.value), target.blur()));
  };
  // No column's name has a semicolon, so these values cannot be taken for one.
  const drawing = ([task, text]) => html`<option key=${`;${task}`} value=${`;${task}`} data-page=${`draw?task=${task}`}>${text}</option>`;
  const words = ({ name, is_tags: isOfTags }) => (isOfTags ? "Tags: several an image" : `One class an image: ${name}`);
  return html`<div id="question" class="row">
    <select aria-label="What to label" value=${state.question} onChange=${choose}>
      ${state.status.questions.map((one) => html`<option key=${one.name} value=${one.name}>${words(one)}</option>`)}
      ${state.status.can_draw && Object.entries(DRAWING_TASKS).map(drawing)}
    </select>
    <${Button} id="add-column" does=${actions.askForColumn}>Add a column<//>
  </div>`;
}

function Toolbar() {
  const count = targets().length;
  const tool = (id, words, does, hotkey, more) =>
    html`<${Button} key=${id} id=${id} once does=${does} hotkey=${hotkey} ...${more}>${words}<//>`;
  const ofSelected = { disabled: !count };
  const { kind, cards } = state.shelf;
  const readable = confirmable().length;
  const isPart = readable > 0 && openCards().some((card) => hasGuess(card) && !card.isReadable);
  const ofView =
    state.view === "label"
      ? [
          tool("confirm-all", isPart ? `Confirm ${readable}` : "Confirm all", actions.confirmAll, "A", { class: "primary", disabled: !readable }),
          tool("confirm", "Confirm", actions.confirmMarked, "Enter", ofSelected),
        ]
      : [
          count
            ? tool("select", `Unselect ${count}`, selectNone, "Esc")
            : tool("select", "Select all", selectAll, "A", { disabled: !cards.length }),
          kind === "suspect" && tool("suggestions", "Take advice", actions.takeSuggestions, "", ofSelected),
          cards.some(({ folder }) => folder) && tool("by-folders", "Label by folder", actions.labelByFolders, "", ofSelected),
          isTags() && tool("no-other", "No other tags", actions.noOtherTags, "", ofSelected),
          tool("unlabel", "Unlabel", actions.unlabel, "Del", ofSelected),
        ];
  return html`<div id="toolbar" class="row">
    ${ofView}
    ${tool("type", `Name a ${noun()}`, actions.askForName, "N", ofSelected)}
    ${tool("skip", "Skip", actions.skip, "S", ofSelected)}
    ${tool("similar", "Find similar", findSimilar, "F", ofSelected)}
    ${tool("undo", "Undo", actions.undo, "U", { disabled: !state.history.length || state.isRenaming })}
  </div>`;
}

function Classes() {
  const row = (name, key) => html`<li key=${name}>
    <${Button} class="assign" once=${!isTags()} does=${() => actions.assign(name)}>
      <kbd aria-hidden="true">${DIGITS[key]}</kbd><span class="words">${name}</span><span class="count soft">${countOf(name)}</span>
    <//>
    <${Button} class="rename" aria-label=${`Rename ${name}`} does=${() => actions.askToRename(name)}>✎<//>
  </li>`;
  const whom = state.view === "label" ? "the marked image" : counted(targets().length, "selected image");
  return html`<section id="class-section" class="box">
    <h2>${isTags() ? "Tags" : "Classes"}</h2>
    <ol id="classes">${slots().map((name, key) => name && row(name, key))}</ol>
    <p class="soft">${offered().length ? `Click one to give it to ${whom}.` : "None yet."}</p>
  </section>`;
}
