// Closes each <details class="popup"> on Escape, or on a click outside it.

function getOpenPopups() {
  return document.querySelectorAll("details.popup[open]");
}

document.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape") return;
  for (const popup of getOpenPopups()) {
    if (popup.contains(document.activeElement)) popup.querySelector("summary").focus();
    popup.open = false;
  }
});

document.addEventListener("click", ({ target }) => {
  for (const popup of getOpenPopups()) popup.open = popup.contains(target);
});
