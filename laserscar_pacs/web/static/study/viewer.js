// The large viewer: the chosen image, the earlier visit beside it, and the switches.

import { all, one } from "./page.js";
import { levelsOf, litShare } from "./pixels.js";
import { markThumbnails } from "./seen.js";
import { resetZoom } from "./zoom.js";

const SWITCHES = { outlines: true, "red-free": false, contrast: false, earlier: false };

let chosenId, earlierNumber = 0;

export const chosen = () => one(".now.chosen");
export const figuresOf = (side) => all(`.now[data-side="${side}"]`);
const switchOf = (name) => one(`[data-switch="${name}"]`); // the masked audit lacks some
const isOn = (name) => Boolean(switchOf(name)) && JSON.parse(sessionStorage.getItem(name) ?? SWITCHES[name]);

export function choose(figure) {
  if (!figure) return;
  if (figure.id !== chosenId) resetZoom();
  chosenId = figure.id;
  draw();
  one(".thumbnail[aria-current]").scrollIntoView({ block: "nearest", inline: "nearest" });
  one(".frame", figure).scrollIntoView({ block: "nearest" });
}

export function flip(name) {
  sessionStorage.setItem(name, !isOn(name));
  draw();
}

export function stepEarlier() {
  if (!isOn("earlier")) return flip("earlier");
  earlierNumber += 1;
  draw();
}

/** Makes the page show the state, which outlasts a replacement of the study. */
export function draw() {
  const figure = document.getElementById(chosenId), side = figure?.dataset.side;
  const before = isOn("earlier") ? all(`.then[data-side="${side}"]`) : [];
  const beside = before[earlierNumber % before.length];
  for (const each of all(".stage figure")) each.classList.toggle("chosen", each === figure || each === beside);
  for (const each of all(".eye")) each.classList.toggle("chosen", each.dataset.side === side);
  for (const each of all(".thumbnail")) each.ariaCurrent = each.hash === `#${chosenId}` ? "true" : null;
  for (const name of Object.keys(SWITCHES).filter(switchOf)) {
    document.body.classList.toggle(name, isOn(name));
    switchOf(name).ariaPressed = isOn(name);
  }
  markThumbnails();
  dress(figure, one("#filter-now"));
  dress(beside, one("#filter-then"));
}

function dress(figure, filter) {
  const photograph = figure && one(".photograph", figure);
  if (!photograph?.naturalWidth) return;
  const ratio = photograph.naturalWidth / photograph.naturalHeight;
  figure.style.setProperty("--ratio", ratio);
  // Side by side there is no room for a camera's black margins.
  figure.style.setProperty("--lit", isOn("earlier") ? Math.min(1, Math.max(1 / ratio, litShare(photograph))) : 1);
  const levels = isOn("contrast") ? levelsOf(photograph) : Array(3).fill([1, 0]);
  const rows = (isOn("red-free") ? [1, 1, 1] : [0, 1, 2]).map((channel) => {
    const [gain, offset] = levels[channel];
    return [0, 1, 2].map((each) => (each === channel ? gain : 0)).concat(0, offset);
  });
  filter.firstElementChild.setAttribute("values", [...rows.flat(), 0, 0, 0, 1, 0].join(" "));
}

document.addEventListener("load", (event) => event.target.matches(".chosen .photograph") && draw(), true);
