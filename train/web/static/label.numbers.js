// Typing a number for the marked or selected images: by keyboard, or on a pad for mouse and touch.

import { assign } from "./label.actions.js";
import { Button, html } from "./label.parts.js";
import { counted, state, targets, tell } from "./label.state.js";

const MOST_DIGITS = 15;
const PAD = [..."1234567890", ".", "-"];
const SPOKEN = { ".": "Decimal point", "-": "Minus" };

// Digits are taken before an image is marked too, or a quick typist's number would lose its beginning.
export function typeDigit(key) {
  const { digits } = state;
  if (key === "-") state.digits = digits.startsWith("-") ? digits.slice(1) : `-${digits}`;
  else if (digits.replace(/\D/g, "").length < MOST_DIGITS) state.digits += key;
}

export const eraseDigit = () => (state.digits = state.digits.slice(0, -1));

// A comma is a decimal mark too, but 1,234 may mean a thousand and more.
export function saveNumber() {
  const typed = state.digits;
  const [, sign, whole, fraction = ""] = /^(-?)0*(\d*)(?:[.,](\d*?)0*)?$/.exec(typed) ?? [];
  if (!/\d/.test(typed)) return tell("Type a number first.");
  if (whole === undefined || /^-?[1-9]\d{0,2},\d{3}$/.test(typed)) {
    state.digits = "";
    return tell(`${typed} was not saved. Type it with one point before any decimals, and no mark between thousands.`);
  }
  if (!targets().length && state.view === "label") state.digits = "";
  assign(`${whole || fraction ? sign : ""}${whole || 0}${fraction && `.${fraction}`}`);
}

export function NumberPad() {
  const whom = state.view === "label" ? "the marked image" : counted(targets().length, "selected image");
  const key = (digit) => html`<${Button} key=${digit} aria-label=${SPOKEN[digit]} does=${() => typeDigit(digit)}>${digit.replace("-", "−")}<//>`;
  return html`<section id="number-section" class="box">
    <h2>The number for ${whom}</h2>
    <div id="pad">
      <output id="digits" aria-label="The number so far">${state.digits}</output>
      <${Button} id="erase" aria-label="Erase the last digit" does=${eraseDigit}>⌫<//>
      ${PAD.map(key)}
      <${Button} id="save-number" class="primary" once does=${saveNumber} hotkey="Enter">Save<//>
    </div>
  </section>`;
}
