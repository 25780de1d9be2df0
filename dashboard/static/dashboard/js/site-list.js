// Filters the site list on input. Without JavaScript, submitting the form applies the same filters.

import { refreshPage } from "./refresh.js";

const DEBOUNCE_MS = 150;
const form = document.getElementById("site-filters");
let timer;

function applyFilters() {
  const parameters = [...new FormData(form)].filter(([, value]) => value);
  history.replaceState(null, "", `?${new URLSearchParams(parameters)}`);
  refreshPage({ force: true });
}

form.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(applyFilters, DEBOUNCE_MS);
});

// Input that precedes this module's execution, or that the browser restores on Back, fires no event here.
addEventListener("pageshow", () => {
  const { q: search, category } = form.elements;
  const renderedCategory = category.querySelector("[selected]")?.value ?? "";
  if (search.value !== search.defaultValue || category.value !== renderedCategory) applyFilters();
});
