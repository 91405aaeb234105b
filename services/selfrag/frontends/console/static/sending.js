// Sends each form once, and shows that it is being worked on. The pages also work without this.

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  // A disabled button would drop its own value from the form, and lose the keyboard's focus.
  if (form.classList.contains("sending")) return event.preventDefault();
  show(form, true);
});

// Going back to a page, or stopping the browser, leaves a form that is no longer being sent.
const reset = () => document.querySelectorAll("form.sending").forEach((form) => show(form, false));
window.addEventListener("pageshow", reset);
window.navigation?.addEventListener("navigateerror", reset);

function show(form, sending) {
  form.classList.toggle("sending", sending);
  for (const button of form.querySelectorAll("button")) button.ariaDisabled = sending;
  for (const status of form.querySelectorAll("[data-progress]")) {
    status.textContent = sending ? status.dataset.progress : "";
  }
}

// Enter sends a question, and Shift+Enter starts a new line.
document.querySelector("textarea.question")?.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
});

// The server would refuse these only after the browser has begun to send them.
for (const input of document.querySelectorAll("input[data-most-bytes]")) {
  input.addEventListener("change", () => {
    const most = Number(input.dataset.mostBytes);
    const size = [...input.files].reduce((sum, file) => sum + file.size, 0);
    input.setCustomValidity(size > most ? `Upload at most ${most / 2 ** 20} MiB at a time.` : "");
  });
}
