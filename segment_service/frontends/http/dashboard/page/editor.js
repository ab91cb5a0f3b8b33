// The dialog that creates or edits a tag.

const NO_CEILING = "9223372036854775807";
const NUMBERS = {
  step: "Step", ceiling: "Ceiling", max_step: "Largest segment", rewind_gap: "Rewind gap",
  start: "Start", delta: "Delta", remainder: "Remainder", to: "The new counter",
};
const EMPTIED = { ceiling: NO_CEILING, max_step: "default", rewind_gap: "default" }; // what an empty box asks for
const EDITOR_FIELDS = ["name", "description", "disabled", ...Object.keys(NUMBERS)];
const RESULT_MS = 8000;

// One opening of the dialog. `resend` has the fields on which the masters may disagree.
let editing = null; // { tag, before, resend, busy }; no tag for a new one

function editorValues() {
  const fields = $("#editor form").elements;
  const value = (input) => (input.type === "checkbox" ? input.checked : input.value);
  return Object.fromEntries(EDITOR_FIELDS.map((name) => [name, value(fields[name])]));
}

function showBusy(busy) {
  put($("#save"), busy ? "Saving…" : "Save");
  put($("#cancel"), busy ? "Close" : "Cancel"); // closing does not call the request back
  $("#save").ariaDisabled = busy;
  for (const input of $("#editor").querySelectorAll("input")) input.readOnly = busy;
}

function openEditor(tag) {
  const form = $("#editor form");
  const fields = form.elements;
  form.reset();
  for (const label of form.querySelectorAll(".creating, .editing")) {
    label.hidden = $("input", label).disabled = label.matches(tag ? ".creating" : ".editing");
  }
  if (tag) {
    const row = tag.stores.find((each) => each.state === "live") ?? tag.stores[0];
    fields.description.value = tag.description ?? "";
    fields.step.value = row.step;
    fields.ceiling.value = row.ceiling === NO_CEILING ? "" : row.ceiling;
    fields.max_step.value = row.max_step ?? "";
    fields.rewind_gap.value = row.rewind_gap ?? "";
    fields.to.placeholder = `now ${row.max_id}`;
    fields.disabled.checked = tag.disabled;
  }
  fields.step.placeholder = tag ? "" : "1000";
  fields.token.value = sessionStorage.getItem(TOKEN) ?? "";
  put($("#editor-title"), tag ? `Edit ${tag.name}` : "New tag");
  fill($("#differences"), (tag?.differences ?? []).map((text) => element("p", text)));
  put($(".error", form), "");
  showBusy(false);
  editing = { tag, before: editorValues(), resend: new Set(tag?.differing), busy: false };
  if (editing.resend.has("max_id")) {
    // An advance reached only some masters, so saving repeats it.
    fields.to.value = tag.stores.map((row) => BigInt(row.min_id)).reduce((a, b) => (a > b ? a : b));
  }
  $("#editor").showModal();
}

// Separators count only between groups of three digits, so that 1,5 is never read as 15.
function digitsOf(name, text) {
  if (!/^(\d+|[1-9]\d{0,2}([,_\s])\d{3}(\2\d{3})*)$/.test(text)) {
    throw new Error(`${NUMBERS[name]} must be a whole number, such as 1000 or 1,000, not "${text}"`);
  }
  const number = BigInt(text.replace(/\D/g, ""));
  if (number > BigInt(NO_CEILING)) throw new Error(`${NUMBERS[name]} can be at most ${exact(NO_CEILING)}`);
  return `${number}`; // as text, which JavaScript cannot round
}

// Only what was changed is sent, so that someone else's change to another field stays.
function changesOf({ tag, before, resend }) {
  const body = {};
  for (const [name, value] of Object.entries(editorValues())) {
    if (value === before[name] && !(tag && resend.has(name))) continue;
    if (!(name in NUMBERS)) body[name] = value;
    else if (value.trim()) body[name] = digitsOf(name, value.trim());
    else if (tag && name === "step") throw new Error("Step cannot be empty: a tag always has one");
    else if (tag && name in EMPTIED) body[name] = EMPTIED[name];
  }
  if (body.to && !resend.has("to") && tag.stores.every((row) => BigInt(row.max_id) >= BigInt(body.to))) {
    throw new Error(`The counter is already at ${exact(tag.stores[0].max_id)}, and it never goes down`);
  }
  if (!Object.keys(body).length) throw new Error("No field was changed");
  return body;
}

// The server says so itself where a change reached, or may have reached, only some masters.
function whyNotSaved({ status, message, problem }) {
  if (!problem?.code || status === 500) {
    return `${sentence(message)} The change may or may not be saved. Saving again is safe.`;
  }
  const text = { 401: `The admin token was refused: ${message}`, 403: "This token is not an admin token for this tag" }[status] ?? message;
  return sentence(text) + (/was saved|may not be saved/.test(text) ? "" : " Nothing was saved.");
}

// A failure stays until it is dismissed, since its dialog is gone.
function showResult(text, tone) {
  const result = element("div", "", `card line ${tone}`);
  const dismiss = element("button", "Dismiss");
  dismiss.addEventListener("click", () => result.remove());
  result.append(element("span", text, "grow"), dismiss);
  $("#results").append(result);
  if (tone === "good") setTimeout(() => result.remove(), RESULT_MS);
}

async function save(own, token) {
  const body = changesOf(own);
  const name = own.tag?.name ?? body.name;
  const path = own.tag ? `admin/tags/${encodeURIComponent(name)}` : "admin/tags";
  own.busy = true;
  showBusy(true);
  const answer = await ask(path, { method: own.tag ? "PATCH" : "POST", body, token }).catch((error) => error);
  own.busy = false;
  const stillOpen = editing === own && $("#editor").open;
  if (stillOpen) showBusy(false);
  if (answer instanceof Error) {
    if (!answer.status || answer.status >= 500) Object.keys(body).forEach((field) => own.resend.add(field));
    if (stillOpen) put($("#editor .error"), whyNotSaved(answer));
    else showResult(`Saving ${name} failed. ${whyNotSaved(answer)}`, "bad");
    return;
  }
  sessionStorage.setItem(TOKEN, token);
  const notes = [...(answer.notes ?? []), ...answer.differences];
  showResult([`${own.tag ? "Saved" : "Created"} ${name}.`, ...notes].join(" "), notes.length ? "warn" : "good");
  if (stillOpen) $("#editor").close();
  if (stillOpen && !own.tag) $("#search").value = name;
  refresh();
}

onSubmit($("#editor form"), (fields) => {
  if (editing.busy) return;
  put($("#editor .error"), "");
  save(editing, fields.token.value.trim()).catch((error) => put($("#editor .error"), `${error.message}. Nothing was saved.`));
});
$("#cancel").addEventListener("click", () => $("#editor").close());
