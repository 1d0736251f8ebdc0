// Loads the reports page again when a report that was asked for is begun, is made or has failed.

const EVERY_MS = 1000;

const shown = document.getElementById("requests").dataset.state;

for (;;) {
  await new Promise((resolve) => setTimeout(resolve, EVERY_MS));
  const answer = await fetch("/reports/state", { redirect: "manual" }).catch(() => null);
  const loginEnded = answer?.type === "opaqueredirect";
  if (loginEnded || (answer?.ok && (await answer.text()) !== shown)) break;
}
location.reload();
