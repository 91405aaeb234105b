// Records a review without leaving the page, so that what was typed on the other cards stays.
document.addEventListener("submit", async (event) => {
  const form = event.target;
  const card = form.closest("article");
  const button = form.querySelector("button");
  event.preventDefault();
  button.disabled = true;
  card.querySelector("[role=alert]")?.remove();
  try {
    const body = new URLSearchParams(new FormData(form));
    const response = await fetch(form.action, { method: "POST", body });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const notice = page.querySelector(response.ok ? "[role=status]" : "[role=alert]");
    if (response.ok) {
      card.replaceWith(notice);
      document.querySelector("#total")?.replaceWith(page.querySelector("#total") ?? "");
    } else {
      form.prepend(notice);
      form.replaces.value = page.querySelector("[name=replaces]")?.value ?? form.replaces.value;
    }
    notice.tabIndex = -1;
    notice.focus();
  } catch {
    form.submit(); // The browser then shows why the console cannot be reached.
  }
  button.disabled = false;
});
