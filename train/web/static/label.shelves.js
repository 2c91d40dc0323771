// Browsing and searching. A shelf is a list of images, of which some are selected.

import { ask, inTurn, takeCards, takeStatus } from "./label.server.js";
import { cellIn, isOffered, state, summary, targets, tell } from "./label.state.js";

export const isSearch = ({ kind }) => kind === "like" || kind === "words";

export function showShelf(shelf) {
  Object.assign(state, { view: "browse", showsModel: false, digits: "", shelf, selected: new Set() });
  scrollTo(0, 0);
}

export function openShelf(kind, name = "", examples = []) {
  showShelf({ kind, name, examples, cards: [], next: 0 });
  loadMore();
}

export function reloadShelf() {
  const { kind, name, examples } = state.shelf;
  if (kind !== "added") openShelf(kind, name, examples);
}

// After the classes have changed. A class's shelf follows it to its new name.
export function refreshShelf({ kind, name, examples } = state.shelf) {
  if (kind === "added") return;
  const renamed = cellIn(summary().renamed, name);
  if (!name || kind === "words" || isOffered(name)) return openShelf(kind, name, examples);
  if (isOffered(renamed)) openShelf(kind, renamed);
  else openShelf("all");
  state.shelf.replacesLast = true; // Back must not lead to a class that is gone.
}

// Images that were copied into the folder come last in the pile, from its place `first` on.
export function showArrivals(first) {
  const { shelf } = state;
  if (!["all", "unlabelled"].includes(shelf.kind) || shelf.next !== null) return;
  Object.assign(shelf, { next: first, total: shelf.total + state.status.images - first });
  loadMore();
}

// Early results for words give way to the final ones, unless the user has begun to work with them.
export function hasFinalResults() {
  const [{ kind, read, isTouched }, { done, of }] = [state.shelf, state.status.reading];
  return kind === "words" && !isTouched && read < done && done === of;
}

// Images stay where they are when they are labelled, so that nothing moves under the pointer.
export function loadMore() {
  const { shelf, question, onlyUnlabelled } = state;
  if (shelf.isLoading) return;
  shelf.isLoading = true;
  inTurn(async () => {
    const { kind, name, examples, next: start } = shelf;
    try {
      if (shelf !== state.shelf) return;
      if (kind === "words" && !state.status.reading.started) takeStatus(await ask("read", {}));
      const page = await ask("shelf", { question, kind, name, examples, start, only_unlabelled: onlyUnlabelled });
      takeCards(page.cards);
      const known = new Set(shelf.cards.map(({ image }) => image));
      shelf.cards.push(...page.cards.filter(({ image }) => !known.has(image)));
      shelf.read ??= page.read;
      shelf.total ??= page.total;
      shelf.next = page.next;
    } catch (error) {
      shelf.failed = state.offline && !start; // The next poll tries again.
      shelf.isUnknown = true;
      if (!state.offline) throw error;
    } finally {
      shelf.isLoading = false;
    }
  });
}

export function searchWords() {
  if (state.words.trim()) openShelf("words", state.words.trim());
}

export function findSimilar() {
  const examples = targets().map(({ image }) => image);
  if (examples.length) openShelf("like", "", examples);
  else tell("Choose an image first.");
}

export function setOnlyUnlabelled(only) {
  state.onlyUnlabelled = only;
  reloadShelf();
}

// With `isRange`, it selects all from the card that was last clicked.
export function toggle(card, isRange) {
  const { shelf, selected } = state;
  const [from, to] = [shelf.anchor ?? card, card].map((one) => shelf.cards.indexOf(one)).sort((a, b) => a - b);
  if (isRange) for (const { image } of shelf.cards.slice(from, to + 1)) selected.add(image);
  else if (!selected.delete(card.image)) selected.add(card.image);
  Object.assign(shelf, { anchor: card, isTouched: true });
}

export function selectAll() {
  state.selected = new Set(state.shelf.cards.map(({ image }) => image));
  state.shelf.isTouched = true;
}

export const selectNone = () => (state.selected = new Set());
