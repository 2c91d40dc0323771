// What every part of the page is drawn with.

import { html } from "./label.html.js";
import { act, tell } from "./label.state.js";

export { html };

// A browser counts steady clicks as one long double click, so the time between them decides.
const DOUBLE_CLICK_MS = 250;
let lastCounted = -Infinity;

// With `once`, the second half of a double click does nothing: it would answer for the next image.
// With `once="slow"`, that holds for a double click of any speed. A third click counts again.
export function Button({ does, hotkey, once, children, ...attributes }) {
  const onClick = (event) => {
    const isQuick = event.detail > 1 && event.timeStamp - lastCounted < DOUBLE_CLICK_MS;
    if (once && (isQuick || (once === "slow" && event.detail === 2))) return act(() => tell("A double click counts once."));
    lastCounted = event.timeStamp;
    act(() => does(event));
  };
  return html`<button type="button" ...${attributes} onClick=${onClick}>
    ${children}${hotkey && html` <kbd aria-hidden="true">${hotkey}</kbd>`}
  </button>`;
}

export function FileButton({ takes, children, ...attributes }) {
  const onChange = ({ target }) => {
    const files = [...target.files];
    target.value = "";
    if (files.length) act(() => takes(files));
  };
  return html`
    <${Button} does=${({ currentTarget }) => currentTarget.nextElementSibling.click()}>${children}<//>
    <input type="file" hidden ...${attributes} onChange=${onChange} />`;
}
