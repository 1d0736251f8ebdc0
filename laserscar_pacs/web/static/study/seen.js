// Which images the grader has had in the viewer. A thumbnail does not count.

import { all, one } from "./page.js";

const GLANCE_MS = 200; // or a key pressed twice would pass for a look
const TICK_MS = 40;

const seen = new Set();
let watched, since;

export const wasSeen = (figure) => seen.has(figure.id);
export const forgetSeen = () => seen.clear();

export function markThumbnails() {
  for (const link of all(".thumbnail")) link.classList.toggle("unseen", !seen.has(link.hash.slice(1)));
}

function isOnScreen(figure) {
  const photograph = one(".photograph", figure);
  const { top, height } = one(".frame", figure).getBoundingClientRect();
  const inWindow = height > 0 && top + height / 4 >= 0 && top + (3 * height) / 4 <= innerHeight;
  const isThere = photograph ? photograph.complete && photograph.naturalWidth : figure.dataset.key;
  return isThere && inWindow && !document.hidden && !one("dialog[open]");
}

setInterval(() => {
  const figure = one(".now.chosen");
  const waiting = figure && !wasSeen(figure) && isOnScreen(figure) ? figure.id : null;
  if (waiting !== watched) [watched, since] = [waiting, performance.now()];
  if (watched && performance.now() - since >= GLANCE_MS) {
    seen.add(watched);
    markThumbnails();
  }
}, TICK_MS);
