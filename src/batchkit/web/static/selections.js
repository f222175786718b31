// Every page works without this. It carries searches on, marks their hits, and keeps a page's place for Back.
"use strict";

// Each request searches for a moment only, so ask again until the list has its count and its lines.
let filling = false;
async function fill() {
  if (filling) return;
  filling = true;
  const first = +byId("tally").dataset.skip;
  while (byId("tally").hasAttribute("data-searching") || byId("tally").dataset.shown !== wanted()) {
    const asked = new URL(location);
    asked.searchParams.set("skip", first + byId("found").children.length);
    asked.searchParams.set("more", 1);
    const next = await fetched(asked);
    if (!next?.getElementById("found")) break;
    byId("found").append(...next.getElementById("found").children);
    next.getElementById("tally").dataset.skip = first;
    for (const id of ["tally", "more"]) byId(id).replaceWith(next.getElementById(id));
  }
  filling = false;
}

function wanted() {
  return String(+new URL(location).searchParams.get("shown") || byId("tally").dataset.shown);
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("#more a");
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  const here = new URL(location);
  here.searchParams.set("shown", +byId("tally").dataset.shown + +link.dataset.step);
  here.hash = "";
  history.replaceState(history.state, "", here);
  fill();
});

document.addEventListener("change", (event) => {
  if (event.target.matches(".filters select")) event.target.form.requestSubmit();
});
addEventListener("pageshow", (event) => event.persisted && document.querySelector(".filters")?.reset());

async function findPlace() {
  while (byId("walk")?.hasAttribute("data-unknown")) {
    const fresh = (await fetched(location.href))?.getElementById("walk");
    if (!fresh) return;
    byId("walk").replaceWith(fresh);
  }
}

function markHits({ text, in: speaker }) {
  const pattern = new RegExp(text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"), "giu");
  const whose = { replies: ".assistant", messages: ".user" }[speaker] ?? ":is(.assistant, .user)";
  for (const said of document.querySelectorAll(`.message${whose} > :is(.said, .formatted)`)) {
    const walker = document.createTreeWalker(said, NodeFilter.SHOW_TEXT);
    const nodes = [];
    while (walker.nextNode()) nodes.push(walker.currentNode);
    for (const node of nodes) {
      for (const hit of [...node.data.matchAll(pattern)].reverse()) {
        const range = new Range();
        range.setStart(node, hit.index);
        range.setEnd(node, hit.index + hit[0].length);
        range.surroundContents(document.createElement("mark"));
      }
    }
  }
}

// Which tables are open is kept with the page's entry in the history. So is where the link that was followed stood,
// since the browser would look for that place on the page as it was before they opened.
const folds = [...document.querySelectorAll("main details")];
const openFolds = () => folds.map((fold) => fold.open);
const atFirst = String(openFolds());
const left = history.state;
if (left?.open.length === folds.length) {
  folds.forEach((fold, index) => (fold.open = left.open[index]));
  const link = document.links[left.link];
  addEventListener("load", () => {
    link?.scrollIntoView({ block: "center" }); // A long table scrolls by itself.
    scrollBy(0, link ? link.getBoundingClientRect().top - left.top : 0);
  });
}
history.scrollRestoration = left ? "manual" : "auto";
document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || link.getAttribute("href").startsWith("#")) return;
  const place = { open: openFolds(), link: [...document.links].indexOf(link), top: link.getBoundingClientRect().top };
  const changed = String(place.open) !== atFirst || link.closest(".scroll");
  history.replaceState(changed ? place : null, "");
  history.scrollRestoration = changed ? "manual" : "auto";
});

if (byId("walk")?.dataset.text) markHits(byId("walk").dataset);
if (byId("tally")) fill();
findPlace();
