// Remembers "No" to the default CE prompt for this tab, without a cookie.
// A classic script, so that it runs before the prompt is first painted.
{
  const STORAGE_KEY = "gridex_prompt_declined";
  const hidePrompt = () => document.documentElement.classList.add("prompt-declined");

  document.addEventListener("click", (event) => {
    if (event.target.matches("#default-site-prompt [value=no]")) {
      event.preventDefault();
      hidePrompt();
      sessionStorage.setItem(STORAGE_KEY, "yes");
    }
  });
  if (sessionStorage.getItem(STORAGE_KEY)) hidePrompt();
}
