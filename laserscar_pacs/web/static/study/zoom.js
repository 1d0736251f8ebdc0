// Zooming and panning, by mouse, finger and key. The earlier visit moves along.

import { all, one } from "./page.js";

const STEP = 3, MOST = 8;
const DRAG_PIXELS = 6; // a shorter move is a click

// x and y are the point of the picture, in fractions, that lies in the middle of the frame.
let view = { scale: 1, x: 0.5, y: 0.5 };
let dragged = 0;
const pointers = new Map();

const clamp = (value, least, most) => Math.min(most, Math.max(least, value));
const chosenFrame = () => one(".now.chosen .frame");

function setView(scale, x, y, frame) {
  const picture = frame && one(".picture", frame);
  const [wide, high] = picture ? [picture.offsetWidth, picture.offsetHeight] : [0, 0];
  const within = (at, window, size) => {
    const margin = Math.min(0.5, window / (2 * size * (scale / view.scale)) || 0.5);
    return clamp(at || 0.5, margin, 1 - margin);
  };
  view = { scale, x: within(x, frame?.clientWidth, wide), y: within(y, frame?.clientHeight, high) };
  for (const [name, value] of Object.entries(view)) document.body.style.setProperty(`--${name}`, value);
  document.body.classList.toggle("zoomed", scale > 1);
  if (scale > 1) all(".chosen .photograph").forEach(loadInFull);
}

function loadInFull(photograph) {
  if (photograph.full) return;
  photograph.full = Object.assign(new Image(), { src: `${photograph.src}?full=1` });
  photograph.full.onload = () => { photograph.src = photograph.full.src; };
}

/** Keeps the spot under `point` where it is. Without one, the middle stays. */
function zoomTo(wanted, frame, point) {
  const picture = frame && one(".picture", frame)?.getBoundingClientRect();
  if (!picture) return;
  const scale = clamp(wanted, 1, MOST), share = 1 - view.scale / scale;
  const x = point ? (point.x - picture.left) / picture.width : view.x;
  const y = point ? (point.y - picture.top) / picture.height : view.y;
  setView(scale, view.x + share * (x - view.x), view.y + share * (y - view.y), frame);
}

function moveBy(right, down, frame) {
  const picture = frame && one(".picture", frame);
  if (!picture) return;
  setView(view.scale, view.x + right / picture.offsetWidth, view.y + down / picture.offsetHeight, frame);
}

export const resetZoom = () => setView(1, 0.5, 0.5);
export const toggleZoom = (frame = chosenFrame(), point) => zoomTo(view.scale > 1 ? 1 : STEP, frame, point);
export const pan = (right, down) => moveBy(150 * right, 150 * down, chosenFrame());

function onFrame(type, handle) {
  const listener = (event) => {
    const frame = event.target.closest?.(".frame");
    if (frame) handle(event, frame, { x: event.clientX, y: event.clientY });
  };
  document.addEventListener(type, listener, { passive: false });
}

onFrame("pointerdown", (event, frame, point) => {
  if (event.button) return;
  if (event.isPrimary) [dragged] = [0, pointers.clear()];
  pointers.set(event.pointerId, point);
  frame.setPointerCapture(event.pointerId);
});

onFrame("pointermove", (event, frame, point) => {
  const before = pointers.get(event.pointerId);
  if (!before) return;
  const apart = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
  const other = [...pointers.values()].find((each) => each !== before);
  pointers.set(event.pointerId, point);
  dragged += apart(point, before);
  if (other) zoomTo((view.scale * apart(point, other)) / (apart(before, other) || 1), frame, other);
  else moveBy(before.x - point.x, before.y - point.y, frame);
});

onFrame("pointerup", (event, frame, point) => {
  if (pointers.delete(event.pointerId) && !pointers.size && dragged < DRAG_PIXELS) toggleZoom(frame, point);
});

onFrame("pointercancel", (event) => pointers.delete(event.pointerId));

onFrame("wheel", (event, frame, point) => {
  event.preventDefault();
  zoomTo(view.scale * (event.deltaY < 0 ? 1.2 : 1 / 1.2), frame, point);
});
