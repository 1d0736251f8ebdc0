// The notice line, and replacing the study in place without loading its photographs again.

export const one = (selector, within = document) => within.querySelector(selector);
export const all = (selector, within = document) => [...within.querySelectorAll(selector)];

export function say(text, kind = "") {
  one("#notice").className = kind;
  one("#notice").textContent = text;
}

export const warn = (text) => say(text, "warning");

/** Asks the node for a page. `study` is null when the answer is of another kind. */
export async function request(address, body) {
  const method = body ? "POST" : "GET";
  const answer = await fetch(address, { method, body, signal: AbortSignal.timeout(60_000) });
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  const refusal = one("#refusal", page);
  refusal?.remove();
  return { ok: answer.ok, url: answer.url, study: one("#study", page), refusal: refusal?.textContent };
}

export function replaceStudy(study) {
  const focused = document.activeElement.id;
  const kept = [];
  for (const fresh of all("img[id]", study)) {
    const old = document.getElementById(fresh.id);
    if (!old || hasFailed(old)) continue;
    fresh.removeAttribute("src");
    kept.push([fresh, old]);
  }
  one("#study").replaceWith(study);
  for (const [fresh, old] of kept) fresh.replaceWith(old);
  document.getElementById(focused)?.focus({ preventScroll: true });
}

export const hasFailed = (image) => Boolean(image?.complete && image.currentSrc && !image.naturalWidth);

/** Opens a dialog, and gives the value of the button that closed it; null for Escape or Cancel. */
export function ask(dialog) {
  dialog.returnValue = "cancel";
  dialog.showModal();
  return new Promise((resolve) => {
    const answer = () => resolve(dialog.returnValue === "cancel" ? null : dialog.returnValue);
    dialog.addEventListener("close", answer, { once: true });
  });
}
