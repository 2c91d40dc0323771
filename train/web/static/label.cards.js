// The images: the screen that the model asks about, or a shelf.

import { askForName, enlarge } from "./label.actions.js";
import { askToAdd } from "./label.adding.js";
import { Overflowing } from "./label.overflow.js";
import { Button, html } from "./label.parts.js";
import { mark } from "./label.queue.js";
import { isSearch, loadMore, openShelf, reloadShelf, searchWords, setOnlyUnlabelled, toggle } from "./label.shelves.js";
import {
  NO, act, cellOf, columns, countOf, counted, givenNames, hasGuess, isAtRest, isDefects, isDone, isEncoding,
  isNumbers, isSkipped, isTags, markedCard, namesIn, offered, pictureOf, shownCells, state, summary, targets,
} from "./label.state.js";

const MOST_ADDED_DRAWN = 240;
const MOST_REFUSALS_DRAWN = 20;

// What a card says: how it stands, and its class or tags.
export function captionOf(card) {
  const list = (names) => names.join(", ") || (isTags() ? "no tags" : "");
  if (card.broken || card.fault) return ["Cannot be read", card.fault ?? ""];
  if (state.digits && targets().includes(card)) return ["Typed:", state.digits];
  if (isSkipped(card)) return ["Skipped", ""];
  if (state.view === "browse") {
    const open = columns().filter((column) => cellOf(card.image, column) === null);
    if (open.length === columns().length) return ["No label", ""];
    return [open.length ? "So far:" : "", list(givenNames(card))];
  }
  const words = list(namesIn(shownCells(card)));
  if (isDone(card)) return ["✓", words];
  if (!hasGuess(card)) return [card.is_check ? "Spot check" : "No guess yet", ""];
  return [Object.keys(card.guess).length ? "Guess:" : "So far:", words];
}

function Caption({ card }) {
  const [standing, words] = captionOf(card);
  return html`<span class="caption"><span class="state">${standing}</span> <span class="words">${words}</span></span>`;
}

const Enlarge = ({ card, first = () => {} }) =>
  html`<${Button} class="enlarge" aria-label=${`Enlarge ${card.image}`} does=${() => (first(), enlarge(card))}>⤢<//>`;
const classNames = (flags) => Object.keys(flags).filter((name) => flags[name]).join(" ");

function hint() {
  const { images, unreadable, folder } = state.status;
  if (!folder) return "Starting…";
  if (state.offline && state.wanted) return "The next images come when the server is back.";
  if (!state.screen.cards.length) {
    if (state.wanted || isEncoding()) return "Looking at the images…";
    return images > unreadable ? "Every image has an answer. Browse them, add more, or export the model." : "";
  }
  if (isNumbers()) return "Type the number of the marked image, and save it.";
  if (isDefects() && !state.screen.cards.some(({ guess }) => Object.keys(guess).length)) {
    return "Say whether the marked image is good or defective. The model guesses once it has learned from five good ones.";
  }
  if (isTags()) return "Switch the marked image's tags on or off, and then confirm it.";
  if (offered().length < 2) return "Name the class of the marked image. With two classes, the model starts to guess.";
  return "Correct the wrong guesses, and confirm the rest. A spot check has no guess, so that the score is fair.";
}

export function Queue() {
  const { images, unreadable, folder } = state.status;
  const card = (one) => html`<div key=${one.image} aria-current=${one === markedCard()}
    class=${classNames({ card: true, current: one === markedCard(), answered: isDone(one), skipped: isSkipped(one) })}>
    <div class="face" onClick=${({ detail }) => detail < 2 && act(() => mark(one))}
      onDblClick=${() => one === markedCard() && act(isNumbers() ? enlarge : askForName)}>
      <img src=${pictureOf(one.image)} alt=${one.image} draggable=${false} /><${Caption} card=${one} />
    </div>
    ${!one.broken && isAtRest() && html`<${Enlarge} card=${one} first=${() => mark(one)} />`}
  </div>`;
  return html`
    <p id="hint" class="soft">${hint()}</p>
    ${folder && images === unreadable && html`<div id="empty" class="box">
      <h2>Start with some images</h2>
      <p>Drop files or folders anywhere on this page, or take photographs. Five of each class are a start.</p>
      <${Button} class="primary" does=${askToAdd}>Add images<//>
    </div>`}
    <div id="queue" class="cards" aria-busy=${!isAtRest()}>${state.screen.cards.map(card)}</div>`;
}

export function Shelf() {
  const { cards, next, kind, isLoading, total } = state.shelf;
  const drawn = kind === "added" ? cards.slice(0, MOST_ADDED_DRAWN) : cards;
  return html`
    <${Search} /><${Shelves} /><${ShelfTitle} />
    <div id="shelf" class="cards" aria-busy=${Boolean(isLoading)}>${drawn.map((one) => html`<${ShelfCard} key=${one.image} card=${one} />`)}</div>
    <p class="row soft">
      ${drawn.length < cards.length && `The first ${drawn.length} are shown. The selection holds the others too.`}
      ${next > 0 && html`<${Button} id="more" does=${loadMore}>Show more<//> ${cards.length} of ${total.toLocaleString("en")}`}
    </p>`;
}

function ShelfCard({ card }) {
  const isSelected = state.selected.has(card.image);
  // A suggestion that has been taken is no longer one.
  const differing = Object.entries(card.guess).filter(([column, cell]) => cellOf(card.image, column) !== cell);
  const suggested = differing.map(([column, cell]) => (isTags() ? `${cell === NO ? "not " : ""}${column}` : cell));
  const isAnswered = givenNames(card).length > 0;
  return html`<div class=${classNames({ card: true, selected: isSelected, answered: isAnswered, skipped: isSkipped(card) })}>
    <${Button} class="face pick" aria-pressed=${isSelected} does=${({ shiftKey }) => toggle(card, shiftKey)}>
      ${card.fault
        ? html`<span class="caption">${card.image}</span>`
        : html`<img src=${pictureOf(card.image)} alt=${card.image} loading="lazy" draggable=${false} />`}
      <${Caption} card=${card} />
      ${suggested.length > 0 && html`<span class="caption doubt">Looks like ${suggested.join(", ")}</span>`}
    <//>
    ${!card.fault && html`<${Enlarge} card=${card} />`}
  </div>`;
}

function Search() {
  const submit = (event) => {
    event.preventDefault();
    document.activeElement.blur();
    act(searchWords);
  };
  return html`<form id="search" class="row" role="search" onSubmit=${submit}>
    <input id="words" type="search" maxlength="300" aria-label="Search by words" placeholder="Search by words, in English"
      value=${state.words} onInput=${({ target }) => (state.words = target.value)} />
    <button>Search</button>
  </form>`;
}

function Shelves() {
  const { images, unreadable } = state.status;
  const { labelled, skipped } = summary();
  const chip = (kind, words, count, name = "") => html`<${Button} key=${`${kind} ${name}`} does=${() => openShelf(kind, name)}
    aria-pressed=${state.shelf.kind === kind && state.shelf.name === name}>${words} <span class="count">${count}</span><//>`;
  return html`<${Overflowing} id="shelves"><nav id="shelves" class="row" aria-label="Parts of the pile">
    ${chip("all", "All", images - unreadable)}
    ${isNumbers() && chip("labelled", "Labelled", labelled)}
    ${chip("unlabelled", "Unlabelled", Math.max(images - unreadable - labelled - skipped, 0))}
    ${chip("skipped", "Skipped", skipped)}
    ${chip("suspect", "To check", state.insight.suspects)}
    ${unreadable > 0 && chip("unreadable", "Unreadable", unreadable)}
    ${offered().map((name) => chip("class", name, countOf(name), name))}
  </nav><//>`;
}

function ShelfTitle() {
  const { shelf } = state;
  const { kind, name, examples, cards, isLoading } = shelf;
  const title = {
    all: "All images",
    labelled: "Labelled",
    unlabelled: "Unlabelled",
    skipped: "Skipped",
    suspect: "Labels that look wrong",
    unreadable: "Files that cannot be read",
    added: "Just added",
    class: name,
    words: `Most like “${name}”`,
    like: name ? `Most like ${name}` : `Most like ${counted(examples?.length ?? 0, "example")}`,
  }[kind];
  const only = ({ target }) => act(() => setOnlyUnlabelled(target.checked));
  const none = state.offline ? "Waiting for the server…" : isLoading || state.adding ? "Loading…" : shelf.isUnknown ? "" : "There are none.";
  const help = cards.length ? "Select images, and then give them a label." : none;
  return html`
    <div id="shelf-title" class="row">
      <h2>${title}</h2>
      ${kind === "class" && html`<${Button} does=${() => openShelf("like", name)}>Find more like these<//>`}
      ${isSearch(shelf) && html`<label><input type="checkbox" checked=${state.onlyUnlabelled} onChange=${only} /> Only unlabelled</label>`}
      <span class="soft">${(kind !== "words" || shelf.read > 0) && help}</span>
    </div>
    ${kind === "words" && html`<${Reading} />`}
    ${kind === "added" && html`<${Added} />`}
    ${kind === "suspect" && html`<p class="soft">${state.insight.cannot_judge}</p>`}`;
}

function Reading() {
  const { done, of, failure } = state.status.reading;
  const searched = state.shelf.read ?? 0;
  if (failure) return html`<p id="reading" class="alert">Words cannot be searched for: ${failure}</p>`;
  if (!of) return html`<p id="reading" class="soft">There are no images to search yet.</p>`;
  if (!searched) return html`<p id="reading" class="soft">Starting the model that reads words. The first time, it downloads about 750 MB.</p>`;
  return searched < of && html`<p id="reading" class="row soft">
    These come from ${searched} of ${counted(of, "image")}. ${done} have been read by now.
    <${Button} disabled=${done === searched} does=${reloadShelf}>Search again<//>
  </p>`;
}

function Added() {
  const { refused, known, others } = state.shelf;
  return html`<div id="added">
    ${known > 0 && html`<p class="soft">The pile had ${counted(known, "image")} already, and no second copy was made.</p>`}
    ${others > 0 && html`<p class="soft">${counted(others, "other file")} ${others === 1 ? "was" : "were"} left out, because only images are added.</p>`}
    ${refused.length > 0 && html`<div class="alert">${counted(refused.length, "file")} could not be added.
      <ul>${refused.slice(0, MOST_REFUSALS_DRAWN).map(({ path, reason }) => html`<li>${path}: ${reason}</li>`)}</ul>
    </div>`}
  </div>`;
}
