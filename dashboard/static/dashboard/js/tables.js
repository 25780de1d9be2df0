// Scrolls each table that is wider than the screen to the column by which the user sorted it.

if (new URLSearchParams(location.search).has("sort")) {
  for (const heading of document.querySelectorAll(".table [aria-sort]")) {
    const region = heading.closest(".table");
    region.scrollLeft += heading.getBoundingClientRect().right - region.getBoundingClientRect().right;
  }
}
