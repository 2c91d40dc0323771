// A list that a small screen cuts off says how much is hidden, and pages on at a tap.

import { Button, html } from "./label.parts.js";
import { refresh } from "./label.state.js";

const hidden = new Map(); // By the list's id: how many items lie after what is shown, and how many before.

function measured(list) {
  const frame = list.getBoundingClientRect();
  const boxes = [...list.children].map((item) => item.getBoundingClientRect());
  const after = boxes.filter(({ right, bottom }) => right > frame.right + 1 || bottom > frame.bottom + 1);
  const before = boxes.filter(({ left, top }) => left < frame.left - 1 || top < frame.top - 1);
  return { frame, after, before };
}

// Called after each change, and after anything scrolls.
export function noteHidden() {
  let hasChanged = false;
  for (const list of document.querySelectorAll(".overflowing > :first-child")) {
    const { after, before } = measured(list);
    const counts = [after.length, before.length];
    hasChanged ||= String(counts) !== String(hidden.get(list.id) ?? [0, 0]);
    hidden.set(list.id, counts);
  }
  if (hasChanged) refresh();
}

function pageOn(list) {
  const { frame, after: [next] } = measured(list);
  if (next) list.scrollBy(next.left - frame.left, next.top - frame.top);
  else list.scrollTo(0, 0);
}

// Its one child is the list, which has this `id`.
export function Overflowing({ id, children }) {
  const [after, before] = hidden.get(id) ?? [0, 0];
  return html`<div class="overflowing">
    ${children}
    ${after + before > 0 && html`<${Button} class="page-on" does=${() => pageOn(document.getElementById(id))}>${after ? `${after} more` : "To the first"}<//>`}
  </div>`;
}
