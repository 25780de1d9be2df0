// Arrow-key navigation between sites.

const LINK_SELECTORS = { ArrowLeft: "a[rel=prev]", ArrowRight: "a[rel=next]" };

function usesArrowKeys(element) {
  const scrollsHorizontally = element.matches(".table") && element.scrollWidth > element.clientWidth;
  return scrollsHorizontally || element.closest("input, select, textarea, dialog");
}

document.addEventListener("keydown", (event) => {
  const hasModifier = event.altKey || event.ctrlKey || event.metaKey || event.shiftKey;
  if (event.key in LINK_SELECTORS && !hasModifier && !usesArrowKeys(event.target)) {
    document.querySelector(LINK_SELECTORS[event.key])?.click();
  }
});
