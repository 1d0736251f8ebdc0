// Asking the node for a page, and replacing the study in place without loading its photographs again.

export const one = (selector, within = document) => within.querySelector(selector);
export const all = (selector, within = document) => [...within.querySelectorAll(selector)];

/** Asks the node for a page. `study` is null when the answer is of another kind. */
export async function request(address, body) {
  const method = body ? "POST" : "GET";
  const answer = await fetch(address, { method, body, signal: AbortSignal.timeout(60_000) });
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  const said = one("#refusal, #notice", page);
  return {
    status: answer.status,
    url: answer.url,
    study: one("#study", page),
    needsLogin: Boolean(one(".login", page)),
    text: said?.textContent || "The node did not say whether that was saved. Check the study's history.",
    worked: Boolean(said?.matches(".saved")),
  };
}

export function replaceStudy(study) {
  // Somebody else has logged in from another tab. They have seen nothing yet, and the top names the wrong user.
  if (study.dataset.user !== one("#study").dataset.user) location.reload();
  const focused = document.activeElement.id;
  const scrolled = one("#history[open]")?.scrollTop;
  const kept = [];
  for (const fresh of all("img[id]", study)) {
    const old = document.getElementById(fresh.id);
    if (!old || hasFailed(old)) continue;
    fresh.removeAttribute("src");
    kept.push([fresh, old]);
  }
  one("#study").replaceWith(study);
  for (const [fresh, old] of kept) fresh.replaceWith(old);
  if (scrolled !== undefined) {
    one("#history").showModal();
    one("#history").scrollTop = scrolled;
  }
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
