// Keeps a camera's page up to date, and says so plainly when it cannot.

const EVERY_MS = 500, PATIENCE_MS = 4000;

const shots = () => document.getElementById("shots");
const contact = document.getElementById("contact");

async function refresh() {
  const address = `${shots().dataset.poll}&shown=${shots().dataset.state}`;
  const answer = await fetch(address, { redirect: "manual", signal: AbortSignal.timeout(PATIENCE_MS) });
  if (answer.type === "opaqueredirect") return location.reload(); // the login has ended
  if (!answer.ok) throw new Error(answer.statusText);
  if (answer.status === 204) return;
  const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
  shots().replaceWith(fresh.getElementById("shots"));
}

for (;;) {
  await new Promise((resolve) => setTimeout(resolve, EVERY_MS));
  contact.hidden = await refresh().then(() => true, () => false);
  document.body.classList.toggle("stale", !contact.hidden);
}
