// Keys, zoom and the outlines' switch. The forms work without it.
"use strict";

const eyes = [...document.querySelectorAll(".eye")].filter((each) => each.querySelector("figure"));
const outlines = document.getElementById("outlines");
let eye, figure, saving = false;

function choose(chosenEye, chosenFigure = chosenEye?.querySelector("figure")) {
  if (!chosenEye || !chosenFigure) return;
  for (const each of [eye, figure]) each?.classList.remove("chosen");
  [eye, figure] = [chosenEye, chosenFigure];
  for (const each of [eye, figure]) each.classList.add("chosen");
}

function stepImage(by) {
  const figures = [...eye.querySelectorAll("figure")];
  choose(eye, figures[figures.indexOf(figure) + by] ?? figure);
  figure.scrollIntoView({ block: "nearest" });
}

function look(viewport, x, y) {
  const within = (share) => Math.min(100, Math.max(0, share));
  viewport.centre = [within(x), within(y)];
  const picture = viewport.querySelector(".picture");
  if (picture) picture.style.transformOrigin = viewport.centre.map((each) => `${each}%`).join(" ");
}

function pan(right, down) {
  const viewport = figure.querySelector(".viewport");
  const [x, y] = viewport.centre ?? [50, 50];
  look(viewport, x + 15 * right, y + 15 * down);
}

function zoom(viewport) {
  const image = viewport.querySelector("img");
  if (image && viewport.classList.toggle("zoomed") && !image.src.includes("?")) image.src += "?full=1";
}

function showOutlines(shown) {
  outlines.setAttribute("aria-pressed", shown);
  document.body.classList.toggle("no-outlines", !shown);
  sessionStorage.outlines = shown;
}

function review(verdict, ofImage) {
  const form = (ofImage && figure.querySelector(".of-image")) || eye.querySelector(".of-eye");
  form?.querySelector(`button[value="${verdict}"]`)?.click();
}

// Neither doubt nor what an earlier visit showed can be confirmed from these photographs.
const confirmEye = () =>
  eye.dataset.verdict !== "undetermined" && eye.dataset.decidedBy !== "history" && review(eye.dataset.verdict, false);
const bySide = (side) => eyes.find((each) => each.dataset.side === side);
const onPage = {
  n: () => saving || document.getElementById("next").click(),
  o: () => outlines.click(),
  "/": () => document.querySelector(".search [name=text]").focus(),
};
const onEye = {
  arrowleft: () => choose(eyes[eyes.indexOf(eye) - 1]),
  arrowright: () => choose(eyes[eyes.indexOf(eye) + 1]),
  arrowup: () => stepImage(-1),
  arrowdown: () => stepImage(1),
  r: () => choose(bySide("R")),
  l: () => choose(bySide("L")),
  z: () => zoom(figure.querySelector(".viewport")),
  w: () => pan(0, -1),
  a: () => pan(-1, 0),
  s: () => pan(0, 1),
  d: () => pan(1, 0),
  c: confirmEye,
};

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
  const key = event.key.toLowerCase();
  // By its place, since a digit's key gives another character with Shift.
  const digit = event.code.match(/^Digit(\d)$/)?.[1] ?? key;
  const verdict = ["present", "absent", "undetermined"][digit - 1];
  const action = onPage[key] ?? (eye && (onEye[key] ?? (verdict && (() => review(verdict, event.shiftKey)))));
  // A key that is held down must not go on to review the next eye.
  if (!action || (event.repeat && (verdict || "cn".includes(key)))) return;
  event.preventDefault();
  action();
});

for (const form of document.querySelectorAll(".review")) {
  form.addEventListener("submit", (event) => {
    const images = [...(form.closest("figure") ?? form.closest(".eye")).querySelectorAll("img")];
    // Nobody can have judged a photograph that has not appeared.
    const unseen = images.some((image) => !image.naturalWidth) && event.submitter.value !== "undetermined";
    if (saving || unseen) return event.preventDefault();
    saving = true;
    sessionStorage.image = [...form.closest(".eye").querySelectorAll("figure")].indexOf(form.closest("figure"));
  });
}

for (const viewport of document.querySelectorAll(".viewport")) {
  const follow = (event) => {
    const box = viewport.getBoundingClientRect();
    look(viewport, (100 * (event.clientX - box.left)) / box.width, (100 * (event.clientY - box.top)) / box.height);
  };
  viewport.addEventListener("pointermove", follow);
  viewport.addEventListener("click", (event) => {
    choose(viewport.closest(".eye"), viewport.closest("figure"));
    follow(event);
    zoom(viewport);
  });
}

outlines.addEventListener("click", () => showOutlines(outlines.getAttribute("aria-pressed") !== "true"));
showOutlines(sessionStorage.outlines !== "false");
addEventListener("pageshow", () => { saving = false; });

// Start where work is left: after an image, at the next one; otherwise at an unreviewed eye.
const [, afterImage, lastSide] = location.hash.match(/^#after-(image-)?(\w)$/) ?? [];
const open = eyes.filter((each) => each.dataset.decidedBy !== "person" && each.dataset.side !== lastSide);
choose(open.find((each) => each.dataset.verdict === "undetermined") ?? open[0] ?? bySide(lastSide) ?? eyes[0]);
if (afterImage && bySide(lastSide)) {
  choose(bySide(lastSide), bySide(lastSide).querySelectorAll("figure")[sessionStorage.image]);
  stepImage(1);
}
