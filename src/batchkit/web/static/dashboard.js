// Every page works without this. It keeps live parts fresh, and gives links and buttons keys.
"use strict";

const REFRESH_MS = 2000;
const SOON_MS = 100; // For a part that is waiting for work to end.
const byId = (id) => document.getElementById(id);

async function fetched(address) {
  const response = await fetch(address).catch(() => null);
  const text = response?.ok ? await response.text().catch(() => null) : null;
  byId("offline").hidden = text !== null;
  if (response?.status === 401) location.reload();
  return text === null ? null : new DOMParser().parseFromString(text, "text/html");
}

// Someone may be copying an error, and a refresh would undo the selection.
function isHeld() {
  const selection = getSelection();
  const holds = (part) => part.childElementCount > 0 && selection.containsNode(part, true);
  byId("stale").hidden = selection.isCollapsed || ![...document.querySelectorAll("[data-live]")].some(holds);
  return !byId("stale").hidden;
}

async function keepFresh(id) {
  let last = byId(id)?.outerHTML;
  while (byId(id)?.hasAttribute("data-live")) {
    const pause = byId(id).hasAttribute("data-soon") ? SOON_MS : REFRESH_MS;
    await new Promise((wake) => setTimeout(wake, pause));
    if (document.hidden || isHeld()) continue;
    const old = byId(id);
    const slow = setTimeout(() => (byId("offline").hidden = false), 3 * REFRESH_MS);
    const fresh = (await fetched(old.dataset.live || location.href))?.getElementById(id);
    clearTimeout(slow);
    if (!fresh || fresh.outerHTML === last) continue;
    last = fresh.outerHTML;
    const scrolled = [...old.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
    old.replaceWith(fresh);
    fresh.querySelectorAll(".scroll").forEach((box, index) => (box.scrollLeft = scrolled[index] ?? 0));
  }
}

let sign = "";
let leaving = false; // A second key, pressed before the next page arrives, must not rate the same turn again.
addEventListener("pageshow", () => (leaving = false));
document.addEventListener("keydown", (event) => {
  if (leaving || event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.key === "Shift") return;
  if (event.shiftKey && event.key.startsWith("Arrow")) return; // That extends a selection of text.
  if (event.target.matches("input") && event.target.value !== event.target.defaultValue) return;
  const target = document.querySelector(`[data-key="${CSS.escape(sign + event.key)}"]`);
  sign = event.key === "-" ? "-" : "";
  if (!target) return;
  event.preventDefault();
  leaving = true;
  target.click();
});

keepFresh("live");
keepFresh("standing");
