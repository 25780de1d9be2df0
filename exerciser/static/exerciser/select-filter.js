// Django's SelectFilter2.js sets aria-label on its search icons, which ARIA prohibits without a role.
// The timeout runs this after Django's own load listener has created them.
window.addEventListener("load", () => {
  setTimeout(() => document.querySelectorAll(".search-label-icon").forEach((icon) => icon.setAttribute("role", "img")));
});
