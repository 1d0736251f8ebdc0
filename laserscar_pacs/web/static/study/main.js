// The study page's keys and clicks.

import { wasUnread } from "./changes.js";
import { warn } from "./notice.js";
import { all, ask, one } from "./page.js";
import { choose, chosen, figuresOf, flip, stepEarlier } from "./viewer.js";
import { acknowledge, begin, decide, dropExplanation, nextStudy, refuseWhileLeaving, saveExplained, setSide } from "./work.js";
import { pan, toggleZoom } from "./zoom.js";

const VERDICTS = ["present", "absent", "undetermined"];

const chosenEye = () => one(".eye.chosen");

function chooseEye(side) {
  if (side && side !== chosen().dataset.side) choose(figuresOf(side)[0]);
}

function stepEye(by) {
  const eyes = all(".eye:has(.thumbnail)");
  chooseEye(eyes[eyes.indexOf(chosenEye()) + by]?.dataset.side);
}

function stepImage(by) {
  const figures = figuresOf(chosen().dataset.side);
  choose(figures[figures.indexOf(chosen()) + by]);
}

function review(verdict, ofImage) {
  const alone = figuresOf(chosen().dataset.side).length === 1;
  const form = one(".review", ofImage && !alone ? chosen() : chosenEye());
  if (wasUnread("chosen-eye")) warn("Nothing was saved: the eye that you had chosen has no image left. Look, then decide again.");
  else if (form) decide(form, verdict);
  else warn("Nothing was saved: this cannot be reviewed now, or your role does not allow reviews.");
}

function confirmEye() {
  const { side, verdict, decidedBy } = chosenEye().dataset;
  if (wasUnread(`result-${side}`)) warn("Nothing was saved: this eye's verdict has changed. Read it, then decide again.");
  else if (["present", "absent"].includes(verdict) && decidedBy !== "history") review(verdict, false);
  else warn("Nothing was saved: these photographs gave no verdict to confirm. Choose 1, 2 or 3.");
}

const ACTIONS = {
  next: nextStudy,
  dismiss: acknowledge,
  side: setSide,
  "drop-why": dropExplanation,
  zoom: () => toggleZoom(),
  "step-earlier": stepEarlier,
  history: () => ask(one("#history")),
  keys: () => ask(one("#keys")),
};
const ON_PAGE = {
  n: nextStudy,
  escape: acknowledge,
  o: () => flip("outlines"),
  g: () => flip("red-free"),
  k: () => flip("contrast"),
  e: () => flip("earlier"),
  p: stepEarlier,
  h: ACTIONS.history,
  "?": ACTIONS.keys,
  "/": () => one(".search [name=text]").focus(),
};
const ON_IMAGE = {
  arrowleft: () => stepEye(-1),
  arrowright: () => stepEye(1),
  arrowup: () => stepImage(-1),
  arrowdown: () => stepImage(1),
  r: () => chooseEye("R"),
  l: () => chooseEye("L"),
  u: () => chooseEye("U"),
  z: ACTIONS.zoom,
  w: () => pan(0, -1),
  a: () => pan(-1, 0),
  s: () => pan(0, 1),
  d: () => pan(1, 0),
  c: confirmEye,
  m: setSide,
};
const MAY_REPEAT = /^(arrow.*|[wasd])$/;

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && one("#why") && !one("dialog[open]")) return dropExplanation();
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
  // A digit goes by its place, since its key gives another character with Shift.
  const key = event.code.match(/^Digit(\d)$/)?.[1] ?? event.key.toLowerCase();
  const dialog = one("dialog[open]"), verdict = VERDICTS[key - 1];
  const onImage = verdict ? () => review(verdict, event.shiftKey) : ON_IMAGE[key];
  const button = dialog && all("[data-key]", dialog).find((each) => each.dataset.key === key);
  const action = dialog ? button && (() => button.click()) : ON_PAGE[key] ?? (chosen() && onImage);
  if (!action) return;
  event.preventDefault();
  if (!(event.repeat && !MAY_REPEAT.test(key)) && !refuseWhileLeaving()) action();
});

document.addEventListener("click", (event) => {
  const control = event.target.closest("[data-action], [data-switch], .thumbnail");
  if (!control || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if (refuseWhileLeaving()) return;
  if (control.dataset.switch) flip(control.dataset.switch);
  else if (control.dataset.action) ACTIONS[control.dataset.action]();
  else choose(one(control.hash));
});

document.addEventListener("submit", (event) => {
  if (!event.target.matches(".review, #why")) return;
  event.preventDefault();
  if (refuseWhileLeaving()) return;
  if (event.target.matches("#why")) saveExplained(event.target);
  else decide(event.target, event.submitter.value);
});

begin();
