// The frame of the page: its header, what it says of the server, and the controls.

import * as actions from "./label.actions.js";
import { askToAdd } from "./label.adding.js";
import { Queue, Shelf } from "./label.cards.js";
import { Dialog } from "./label.dialogs.js";
import { NumberPad } from "./label.numbers.js";
import { waitingCount } from "./label.outbox.js";
import { Overflowing } from "./label.overflow.js";
import { ModelPanel } from "./label.panel.js";
import { Button, html } from "./label.parts.js";
import { showQueue } from "./label.queue.js";
import { findSimilar, openShelf, selectAll, selectNone } from "./label.shelves.js";
import {
  DIGITS, act, confirmable, countOf, counted, hasGuess, isDefects, isEncoding, isNumbers, isTags, noun,
  offered, openCards, slots, state, summary, targets,
} from "./label.state.js";

const KINDS = { classes: "One class an image", numbers: "A number for each image", defects: "Good or defective" };
const DRAWING_TASKS = { boxes: "Boxes around things", masks: "Masks: paint the areas" };

export const Page = () => html`
  <div class=${state.showsModel ? "frame shows-model" : "frame"}>
    <header id="top"><${Heading} /><${Tabs} /><${Alerts} /></header>
    <main>
      <div id="controls"><${Toolbar} /><${isNumbers() ? NumberPad : Classes} /></div>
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

// The list has the questions, and then ways to start others. No column's name begins with a semicolon.
function Question() {
  const { questions, can_draw: canDraw } = state.status;
  const choose = ({ target }) => act(() => {
    const task = target.value.startsWith(";") && target.value.slice(1);
    target.blur();
    if (!task) actions.chooseQuestion(target.value);
    else if (task in DRAWING_TASKS) location.assign(`draw?task=${task}`);
    else actions.askForColumn(task);
  });
  const option = (value, words) => html`<option key=${value} value=${value}>${words}</option>`;
  const isNew = (kind) => kind === "numbers" || !questions.some((one) => one.kind === kind);
  return html`<div id="question" class="row">
    <select aria-label="What to label" value=${state.question} onChange=${choose}>
      ${questions.map(({ name, kind }) => option(name, kind === "tags" ? "Tags: several an image" : `${KINDS[kind]}: ${name}`))}
      ${Object.keys(KINDS).filter(isNew).map((kind) => option(`;${kind}`, `${KINDS[kind]}: start a column…`))}
      ${canDraw && Object.entries(DRAWING_TASKS).map(([task, words]) => option(`;${task}`, words))}
    </select>
    <${Button} id="add-column" does=${() => actions.askForColumn("classes")}>Add a column<//>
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
      ? !isNumbers() && [
          tool("confirm-all", isPart ? `Confirm ${readable}` : "Confirm all", actions.confirmAll, "A", { class: "primary", disabled: !readable }),
          tool("confirm", "Confirm", actions.confirmMarked, "Enter", ofSelected),
        ]
      : [
          count
            ? tool("select", `Unselect ${count}`, selectNone, "Esc")
            : tool("select", "Select all", selectAll, "A", { disabled: !cards.length }),
          kind === "suspect" && !isNumbers() && tool("suggestions", "Take advice", actions.takeSuggestions, "", ofSelected),
          !isNumbers() && cards.some(({ folder }) => folder) && tool("by-folders", "Label by folder", actions.labelByFolders, "", ofSelected),
          isTags() && tool("no-other", "No other tags", actions.noOtherTags, "", ofSelected),
          tool("unlabel", "Unlabel", actions.unlabel, "Del", ofSelected),
        ];
  return html`<div id="toolbar" class="row">
    ${ofView}
    ${!isNumbers() && tool("type", `Name a ${noun()}`, actions.askForName, "N", ofSelected)}
    ${tool("skip", "Skip", actions.skip, "S", ofSelected)}
    ${tool("similar", "Find similar", findSimilar, "F", ofSelected)}
    ${tool("undo", "Undo", actions.undo, "U", { once: "slow", disabled: !state.history.length || state.isRenaming })}
  </div>`;
}

function Classes() {
  const fixed = isDefects() ? summary().classes.slice(0, 2).map(({ name }) => name) : [];
  const row = (name, key) => html`<li key=${name}>
    <${Button} class="assign" once=${!isTags()} does=${() => actions.assign(name)}>
      <kbd aria-hidden="true">${DIGITS[key]}</kbd><span class="words">${name}</span><span class="count soft">${countOf(name)}</span>
    <//>
    ${!fixed.includes(name) && html`<${Button} class="rename" aria-label=${`Rename ${name}`} does=${() => actions.askToRename(name)}>✎<//>`}
  </li>`;
  const whom = state.view === "label" ? "the marked image" : counted(targets().length, "selected image");
  return html`<section id="class-section" class="box">
    <h2>${isTags() ? "Tags" : isDefects() ? KINDS.defects : "Classes"}</h2>
    <${Overflowing} id="classes"><ol id="classes">${slots().map((name, key) => name && row(name, key))}</ol><//>
    <p class="soft">${offered().length ? `Click one to give it to ${whom}.` : `There is no ${noun()} yet.`}</p>
  </section>`;
}
