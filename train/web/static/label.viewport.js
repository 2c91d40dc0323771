// Which cards can be read: they are on the screen, and under no bar or alert.

import { refresh, state } from "./label.state.js";

const LEAST_SHARE_OF_PICTURE = 2 / 3;
const READING_MS = 300;
const MARGIN = 6;

const boxOf = (element) => element.getBoundingClientRect();
const elementOf = (card) => document.querySelectorAll("#queue .card")[state.screen.cards.indexOf(card)];

// The part of the screen that is free, above and below a card.
function freeSpace({ left, right }) {
  const covers = [...document.querySelectorAll("#top, #alerts .alert")].map(boxOf);
  const controls = document.getElementById("controls");
  return {
    top: Math.max(...covers.filter((box) => box.left < right && box.right > left).map((box) => box.bottom), 0),
    bottom: getComputedStyle(controls).position === "fixed" ? boxOf(controls).top : innerHeight,
  };
}

// All of its caption, and most of its picture or as much as a small screen has room for.
export function isInView(card) {
  const element = elementOf(card);
  if (!element?.offsetHeight) return false;
  const [picture, caption] = ["img", ".caption"].map((part) => boxOf(element.querySelector(part)));
  const { top, bottom } = freeSpace(picture);
  const room = bottom - top - (caption.bottom - picture.bottom) - 2 * MARGIN;
  const needed = Math.min(LEAST_SHARE_OF_PICTURE * picture.height, room);
  return caption.bottom <= bottom + 1 && picture.bottom - top >= needed;
}

export function scrollToCard(card) {
  const element = elementOf(card);
  if (!element?.offsetHeight) return;
  const box = boxOf(element);
  const { top, bottom } = freeSpace(box);
  scrollBy(0, Math.max(box.bottom + MARGIN - bottom, Math.min(box.top - MARGIN - top, 0)));
}

// A card is readable once it has been in view for a moment, and until it leaves.
export function noteReadable() {
  let hasChanged = false;
  for (const card of state.screen.cards) {
    if (isInView(card)) {
      card.timer ??= setTimeout(() => ((card.isReadable = true), refresh()), READING_MS);
    } else {
      clearTimeout(card.timer);
      hasChanged ||= card.isReadable;
      Object.assign(card, { timer: null, isReadable: false });
    }
  }
  if (hasChanged) refresh();
}
