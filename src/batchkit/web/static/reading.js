// Sets every message's own switch or fold at once, and keeps the choice from one conversation to the next.
"use strict";

for (const option of document.querySelectorAll(".options input")) {
  const parts = document.querySelectorAll(option.dataset.of);
  const apply = () => parts.forEach((part) => (part[option.dataset.sets] = option.checked));
  option.parentElement.hidden = parts.length === 0;
  option.checked = localStorage.getItem(option.name) === "true";
  apply();
  option.addEventListener("change", () => {
    localStorage.setItem(option.name, option.checked);
    apply();
  });
}

// What is typed replaces a rating that is already there.
const rating = document.querySelector(".rating input[type=number]");
rating?.addEventListener("focus", () => rating.select());
rating?.select();
