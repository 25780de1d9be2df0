// Refetches the page periodically, and replaces each data-live element with the new one of the same id.

const TIMEOUT_MS = 60_000;
const intervalMs = 1000 * document.body.dataset.refreshSeconds;

function isInUse(element) {
  const selection = getSelection();
  return (
    element.querySelector("details[open], :focus-visible") ||
    (!selection.isCollapsed && selection.containsNode(element, true))
  );
}

function replaceKeepingScroll(element, replacement) {
  const offsets = [...element.querySelectorAll(".table")].map((table) => [table.scrollLeft, table.scrollTop]);
  element.replaceWith(replacement);
  replacement.querySelectorAll(".table").forEach((table, index) => table.scrollTo(...(offsets[index] ?? [0, 0])));
}

async function fetchPage() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok || response.redirected) throw new Error(response.statusText);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// With `force`, elements that are in use are also replaced, as they must be when the period changes.
export async function refreshPage({ force = false } = {}) {
  const requestUrl = location.href;
  const newPage = await fetchPage().catch(() => null);
  if (requestUrl !== location.href) return;
  document.getElementById("offline").hidden = Boolean(newPage);
  if (!newPage) return;
  for (const element of document.querySelectorAll("[data-live]")) {
    const replacement = newPage.getElementById(element.id);
    if (!replacement || replacement.isEqualNode(element) || (!force && isInUse(element))) continue;
    // A copy, so that listeners of the event receive the complete page.
    replaceKeepingScroll(element, document.importNode(replacement, true));
  }
  document.dispatchEvent(new CustomEvent("refreshed", { detail: newPage }));
}

function refreshIfVisible() {
  if (!document.hidden) refreshPage();
}

if (document.querySelector("[data-live]")) {
  setInterval(refreshIfVisible, intervalMs);
  document.addEventListener("visibilitychange", refreshIfVisible);
}
