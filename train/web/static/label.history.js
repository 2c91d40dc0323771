// The browser's Back and Forward go through the views and the shelves that were open.

import { closeDialog } from "./label.actions.js";
import { showQueue } from "./label.queue.js";
import { refreshShelf } from "./label.shelves.js";
import { state } from "./label.state.js";

function place() {
  const { view, showsModel, shelf, dialog } = state;
  const { kind, name, examples } = view === "browse" ? shelf : {};
  return { view, showsModel, shelf: JSON.stringify({ kind, name, examples }), isEnlarged: dialog?.kind === "zoom" };
}

const isSameView = (a, b) => ["view", "showsModel", "shelf"].every((key) => a[key] === b[key]);

// Called after each change. An enlarged image is a step too, so that Back closes it.
export function notePlace() {
  const [now, noted] = [place(), history.state];
  if (isSameView(now, noted) && (noted.isEnlarged || !now.isEnlarged)) return;
  history[noted.isEnlarged || state.shelf.replacesLast ? "replaceState" : "pushState"](now, "");
  state.shelf.replacesLast = false;
}

export function goToNotedPlace() {
  const [now, wanted] = [place(), history.state];
  closeDialog();
  // The enlarged image was closed in another way, so its step shows nothing new.
  if (isSameView(now, wanted) && !now.isEnlarged && !wanted.isEnlarged) return history.back();
  if (now.view !== wanted.view || now.shelf !== wanted.shelf) {
    const { kind, name, examples } = JSON.parse(wanted.shelf);
    if (wanted.view === "label") showQueue();
    else refreshShelf({ kind: kind === "added" ? "all" : kind, name, examples });
  }
  state.showsModel = wanted.showsModel;
  state.shelf.replacesLast = false;
  history.replaceState({ ...place(), isEnlarged: wanted.isEnlarged }, "");
}

history.replaceState(place(), "");
