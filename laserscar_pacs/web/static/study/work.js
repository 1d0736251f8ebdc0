// What goes to the node: decisions, a change of side, and the next study. One at a time, in order.

import { factsOf, markRead, takeIn, versionSeen } from "./changes.js";
import { addWarning, carryThroughLogin, decidingAgain, dismiss, hasUnsaved, notSaved, say, warn } from "./notice.js";
import { all, ask, hasFailed, one, replaceStudy, request } from "./page.js";
import { forgetSeen, wasSeen } from "./seen.js";
import { choose, chosen, draw, figuresOf } from "./viewer.js";

const FOLLOW_MS = 1500;

let queue = Promise.resolve();
let round = 0; // raised when the grader must look up, which drops all that they typed ahead
let leaving = null;
let mayLeaveUnsaved = false;
let outOfTouch = "";

const study = () => one("#study").dataset;
const isLost = (figure) => hasFailed(one(".photograph", figure));
const isSilence = (error) => error instanceof TypeError || error instanceof DOMException;

function enqueue(work) {
  queue = queue.then(work).catch(reportError);
}

function interrupt() {
  round += 1;
  leaving = null;
}

function refuse(subject, text) {
  mayLeaveUnsaved = false;
  notSaved(subject, text);
}

/** True while the next study loads. A key or click then could land on the wrong patient. */
export function refuseWhileLeaving() {
  if (leaving) {
    leaving.refused = true;
    warn("The next study is loading, so that key was not used.");
  }
  return Boolean(leaving);
}

export function acknowledge() {
  markRead();
  dismiss();
}

/** Refuses a verdict on an image that has not been in the viewer, and shows that image. */
function hasSeenAll(form, verdict, title) {
  const side = form.elements.side.value, own = form.closest("figure");
  const figures = own ? [own] : figuresOf(side).filter((each) => each.dataset.key);
  const unseen = figures.filter((each) => !wasSeen(each) && !(verdict === "undetermined" && isLost(each)));
  if (!unseen.length) return true;
  const figure = unseen.includes(chosen()) ? chosen() : unseen[0];
  choose(figure);
  const advice = isLost(figure) ? "has not loaded. Reload the page" : "is in the viewer now. Look, then decide again";
  refuse(side, `Not saved: “${title}”, because you had not seen every image. ${figure.dataset.title} ${advice}.`);
  return false;
}

export async function decide(form, verdict) {
  const side = form.elements.side.value, title = one(`[value="${verdict}"]`, form).ariaLabel, asked = round;
  decidingAgain(side);
  if (!hasSeenAll(form, verdict, title)) return;
  if (chosen().dataset.side !== side) choose(figuresOf(side)[0]);
  const reason = verdict === "undetermined" ? await ask(one("#reasons")) : "";
  if (reason === null) return say("Nothing was saved.");
  save(form, { verdict, reason }, { subject: side, title, asked, isReady: (now) => hasSeenAll(now, verdict, title) });
}

export async function setSide() {
  const form = one("form.side", chosen()), title = `the side of ${chosen().dataset.title}`, asked = round;
  if (!form) return;
  const side = await ask(one("#sides"));
  if (side === null) return say("Nothing was saved.");
  decidingAgain(form.id);
  save(form, { side }, { subject: form.id, title, asked });
}

/** A review that overturns another, now with its reason. */
export function saveExplained(form) {
  const subject = form.elements.side.value;
  decidingAgain(subject);
  form.inert = true; // against a second Enter
  save(form, {}, { subject, title: "your review", asked: round });
  enqueue(() => { form.inert = false; });
}

export function dropExplanation() {
  decidingAgain(one("#why").elements.side.value);
  one("#why").remove();
  say("Nothing was saved.");
}

function save(form, values, { subject, title, asked, isReady = () => true }) {
  enqueue(async () => {
    const now = document.getElementById(form.id); // it knows of the save before
    if (asked !== round || !now) return refuse(subject, `Not saved: “${title}”, because the page had just changed. Look, then decide again.`);
    if (!isReady(now)) return interrupt();
    try {
      await send(now, values, subject);
    } catch (error) {
      if (!isSilence(error)) throw error;
      interrupt();
      refuse(subject, `The node did not answer, so “${title}” may not have been saved. Try again.`);
    }
  });
}

async function send(form, values, subject) {
  const body = new URLSearchParams({ ...Object.fromEntries(new FormData(form)), ...values, version: versionSeen(form) });
  const own = factsOf(form);
  say("Saving…");
  const answer = await request(form.action, body);
  if (answer.needsLogin) return logIn(answer.url);
  if (!answer.study) {
    interrupt();
    return refuse(subject, `Not saved. ${answer.text}`);
  }
  // The node has checked the form's own facts, or has said which of them changed.
  markRead(own);
  const effects = form.matches(".side") ? /^(result|images|side)-/ : /^result-/;
  const { arrived, news } = takeIn(answer.study, (name) => own.includes(name) || (answer.worked && effects.test(name)));
  const warning = [news, answer.worked && "verdict" in values && one(`#eye-${subject} .overruled`)?.dataset.warning];
  if (!answer.worked) {
    refuse(subject, answer.text);
    choose(arrived[0]);
    one("#why-text")?.focus();
  }
  if (answer.worked && !warning.some(Boolean)) return say(answer.text, "saved");
  interrupt();
  warn([answer.worked && answer.text, ...warning].filter(Boolean).join(" "));
}

function leave(address) {
  round += 1;
  leaving ??= {};
  location.assign(address);
}

function logIn(address) {
  carryThroughLogin();
  leave(address);
}

export function nextStudy() {
  const asked = round;
  leaving = {};
  enqueue(async () => {
    if (asked !== round || (hasUnsaved() && !mayLeaveUnsaved)) {
      leaving = null;
      mayLeaveUnsaved = true;
      return addWarning(hasUnsaved() ? "Press N again to leave this study anyway." : "Press N again for the next study.");
    }
    const leftUnsaved = hasUnsaved();
    say("Loading the next study…");
    const answer = await request(one("#next").href).catch((error) => {
      if (!isSilence(error)) throw error;
      return { text: "The node did not answer. Try again." };
    });
    if (!answer.study) {
      if (answer.status === 200) return leave(answer.url);
      interrupt();
      return warn(answer.text);
    }
    history.pushState(null, "", answer.url);
    document.activeElement.blur(); // or Space would press the same button for the next patient
    replaceStudy(answer.study);
    acknowledge();
    begin();
    if (leftUnsaved) addWarning("You left the previous study with something not saved.");
    if (leaving?.refused) addWarning("A key that you pressed while this study was loading was not used.");
    leaving = null;
  });
}

/** Starts at the eye that most needs a person. */
export function begin() {
  forgetSeen();
  const open = all(".eye:has(.thumbnail)").filter((each) => each.dataset.decidedBy !== "person");
  const eye = open.find((each) => each.dataset.verdict === "undetermined") ?? open[0];
  const figures = eye ? figuresOf(eye.dataset.side) : all(".now");
  draw();
  choose(figures.find((each) => one(".outline", each)) ?? figures[0]);
}

/** Brings the page up to date. It waits outside the queue, so that it holds up no decision. */
async function follow() {
  const shown = one("#study");
  if (document.hidden || leaving || one("#why")) return;
  const answer = await request(study().latest).catch(() => ({}));
  if (answer.status === 404) return location.reload(); // the patient has been erased
  enqueue(() => {
    if (one("#study") !== shown || leaving) return; // a later answer has replaced it
    noteContact(answer);
    const news = answer.study && takeIn(answer.study).news;
    if (!news) return;
    interrupt();
    addWarning(news);
  });
}

function noteContact({ needsLogin, study: fresh, status }) {
  const cause = needsLogin ? "Your login has ended" : fresh || status === 204 ? "" : "The node does not answer";
  if (cause === outOfTouch) return;
  outOfTouch = cause;
  if (cause) addWarning(`${cause}, so this page may be out of date.`);
  else addWarning("This page is up to date again.");
}

(async () => {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, FOLLOW_MS));
    await follow();
  }
})();

addEventListener("pageshow", () => { leaving = null; });
addEventListener("popstate", () => study().address === location.pathname + location.search || location.reload());
