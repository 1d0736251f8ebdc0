// What goes to the node: decisions, a change of side, and the next study. One at a time, in order.

import { all, ask, hasFailed, one, replaceStudy, request, say, warn } from "./page.js";
import { forgetSeen, wasSeen } from "./seen.js";
import { choose, chosen, draw, figuresOf } from "./viewer.js";

const POLL_MS = 1500;

let queue = Promise.resolve();
let round = 0; // raised when the grader must look up, which drops all that they typed ahead
let leaving = null;

const study = () => one("#study").dataset;
const isLost = (figure) => hasFailed(one(".photograph", figure));

function inTurn(work) {
  const asked = round;
  queue = queue.then(async () => {
    try {
      if (asked === round) await work();
      else one("#notice").append(" The key that you pressed next was not used.");
    } catch (error) {
      if (!(error instanceof TypeError || error instanceof DOMException)) throw error;
      interrupt("The node did not answer, so that may not have been saved. Try again.");
    }
  });
}

function interrupt(warning) {
  round += 1;
  leaving = null;
  warn(warning);
}

/** True while the next study loads. A key or click then could land on the wrong patient. */
export function refuseWhileLeaving() {
  if (leaving) {
    leaving.refused = true;
    warn("The next study is loading, so that key was not used.");
  }
  return Boolean(leaving);
}

export async function decide(form, verdict) {
  const own = form.closest("figure");
  const figures = own ? [own] : figuresOf(form.elements.side.value).filter((each) => each.dataset.key);
  const counts = (figure) => wasSeen(figure) || (verdict === "undetermined" && isLost(figure));
  const unseen = figures.filter((each) => !counts(each));
  if (unseen.length) {
    const figure = unseen.includes(chosen()) ? chosen() : unseen[0];
    choose(figure);
    const advice = isLost(figure) ? "has not loaded. Reload the page" : "is in the viewer now. Look, then decide again";
    return warn(`Not saved: you had not seen every image. ${figure.dataset.title} ${advice}.`);
  }
  if (!figures.includes(chosen())) choose(figures[0]);
  const reason = verdict === "undetermined" ? await ask(one("#reasons")) : "";
  if (reason === null) return say("Nothing was saved.");

  const marks = own || verdict === "undetermined" ? 0 : Number(form.dataset.marks);
  const done = `Saved. ${form.dataset.title}: ${one(`[value="${verdict}"]`, form).dataset.title}.`;
  const replaced = marks ? ` It replaces the marks on single images (${marks}).` : "";
  inTurn(() => {
    const current = document.getElementById(form.id) ?? form; // it knows of the save before
    const body = new URLSearchParams([...new FormData(current), ["verdict", verdict], ["reason", reason]]);
    body.delete("shown");
    for (const figure of figures) body.append("shown", figure.dataset.key);
    return send(current.action, body, done + replaced);
  });
}

export async function setSide() {
  const figure = chosen();
  if (!one("[data-action=side]", figure)) return;
  const side = await ask(one("#sides"));
  const isSettled = side === figure.dataset.side && !("sideInDoubt" in figure.dataset);
  if (side === null || isSettled) return say("Nothing was saved.");
  const body = new URLSearchParams({ csrf: one("[name=csrf]").value, image: figure.dataset.key, side });
  inTurn(() => send(study().side, body, "Saved. The image has its new side."));
}

/** A review that waited while its grader logged in again. */
export function saveKept(form) {
  const known = all(".now").filter((each) => Number(each.dataset.receipt) <= form.elements.last_image.value);
  choose(figuresOf(form.elements.side.value)[0]);
  const done = `Saved, now that you are logged in. ${form.dataset.title}.`;
  inTurn(() => send(form.action, new URLSearchParams(new FormData(form)), done, known));
}

/** A review that overturns another, now with its reason. */
export function saveExplained(form) {
  const body = new URLSearchParams(new FormData(form));
  form.inert = true; // against a second Enter
  inTurn(() => send(form.action, body, `Saved. ${form.dataset.title}.`).finally(() => { form.inert = false; }));
}

export function dropExplanation() {
  one("#why").remove();
  say("Nothing was saved.");
}

/** Without a `body` it only brings the study up to date. */
async function send(address, body, done, known = all(".now")) {
  const lastReview = study().lastReview;
  if (body) say("Saving…");
  const answer = await request(address, body);
  if (!answer.study) return answer.ok ? leave(answer.url) : interrupt(`Not saved. ${answer.refusal ?? ""}`);
  replaceStudy(answer.study);
  draw();
  const fresh = all(".now").filter((each) => !known.some(({ id }) => id === each.id));
  choose(fresh[0] ?? chosen() ?? one(".now"));
  if (one("#why")) {
    one("#why-text").focus();
    return interrupt("Not saved yet: give your reason, above.");
  }
  const news = [
    fresh.length === 1 && `A new image has arrived: ${fresh[0].dataset.title} is in the viewer.`,
    fresh.length > 1 && `${fresh.length} new images have arrived. The first is in the viewer.`,
    !body?.has("verdict") && study().lastReview !== lastReview && "Someone else has reviewed this study meanwhile.",
    body?.has("verdict") && answer.ok && one(`#eye-${body.get("side")} .overruled`)?.dataset.warning,
  ].filter(Boolean);
  if (news.length || !answer.ok) interrupt([answer.refusal ?? done, ...news].join(" ").trim());
  else if (done) say(done, "saved");
}

function leave(address) {
  round += 1;
  leaving ??= {};
  location.assign(address);
}

export function nextStudy() {
  leaving = {};
  inTurn(async () => {
    say("Loading the next study…");
    const answer = await request(one("#next").href);
    if (!answer.study) return answer.ok ? leave(answer.url) : interrupt(answer.refusal ?? "The node gave no study.");
    history.pushState(null, "", answer.url);
    replaceStudy(answer.study);
    begin();
    if (leaving.refused) warn("A key that you pressed while this study was loading was not used.");
    else say("");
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

// An image that is still being scored cannot be shown yet, so it is fetched when it can.
setInterval(async () => {
  const { unscored, address, poll } = study();
  if (!Number(unscored) || leaving || one("dialog[open], #why")) return;
  const answer = await fetch(poll, { redirect: "error" }).catch(() => null);
  if (!answer?.ok || (await answer.text()) === unscored) return;
  inTurn(() => study().address === address && study().unscored === unscored && send(address, null, ""));
}, POLL_MS);

addEventListener("pageshow", () => { leaving = null; });
addEventListener("popstate", () => study().address === location.pathname + location.search || location.reload());
