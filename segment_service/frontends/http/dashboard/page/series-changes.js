// The dialogs that create, advance and void. The server checks each field, and says what is wrong.

// For each dialog: its request's path, and what to say and show afterwards.
const CHANGES = {
  create: [() => "admin/series", (answer) => [`Created ${answer.name}.`, answer.name]],
  advance: [
    () => `admin/series/${encodeURIComponent(chosen)}/advance`,
    (answer) => [`The next number is ${answer.next}. That skips ${plural(answer.skipped, "number")}.`, chosen],
  ],
  void: [() => `series/${encodeURIComponent(chosen)}/void`, (answer) => [`${answer.number} is void: ${answer.void}`, chosen]],
};

function openChange(name) {
  const form = $(`#${name}-form`);
  HTMLFormElement.prototype.reset.call(form); // a field named "reset" hides the method
  if (form.elements.scope) form.elements.scope.value = filters().scope ?? "";
  form.elements.token.value = sessionStorage.getItem(TOKEN) ?? "";
  put($(".error", form), "");
  form.parentElement.showModal();
}

async function sendChange(name, form) {
  const [path, outcome] = CHANGES[name];
  const given = [...form.querySelectorAll("input, select")].map((each) => [each.name, each.type === "checkbox" ? each.checked : each.value.trim()]);
  const { token, ...body } = Object.fromEntries(given.filter(([, value]) => value));
  const button = $(".primary", form);
  if (button.ariaDisabled === "true") return;
  button.ariaDisabled = true;
  const answer = await ask(path(), { method: "POST", body, token }).catch((error) => error);
  button.ariaDisabled = false;
  if (answer instanceof Error) {
    const text = whyNotSaved(answer.status === 503 ? { message: answer.message } : answer);
    return form.parentElement.open ? put($(".error", form), text) : showResult(text, "bad");
  }
  if (token) sessionStorage.setItem(TOKEN, token);
  form.parentElement.close();
  const [text, series] = outcome(answer);
  showResult(text, "good");
  openSeries(series);
}

for (const name of Object.keys(CHANGES)) {
  const form = $(`#${name}-form`);
  onSubmit(form, () => sendChange(name, form));
  $(`#${name}`).addEventListener("click", () => openChange(name));
  $(".cancel", form).addEventListener("click", () => form.parentElement.close());
}
