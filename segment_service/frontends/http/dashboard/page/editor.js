// The dialog that creates or edits a tag.

const NO_CEILING = "9223372036854775807";
const NUMBERS = ["step", "ceiling", "max_step", "rewind_gap", "start", "delta", "remainder", "to"];
const EMPTIED = { ceiling: NO_CEILING, max_step: "default", rewind_gap: "default", step: "" }; // what an empty box asks for
const RESULT_MS = 8000;

// One opening of the dialog. Only the `touched` fields are sent, so someone else's change to another stays.
let editing = null; // { tag, touched, busy }; no tag for a new one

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
  for (const input of form.querySelectorAll("input")) input.placeholder = input.dataset.usual ??= input.placeholder;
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
  editing = { tag, touched: new Set(), busy: false };
  fields.disabled.indeterminate = false;
  for (const name of tag?.differing ?? []) leaveOpen(name, fields, tag);
  $("#editor").showModal();
}

// Where the masters differ, the operator chooses. An advance or a create can only be completed.
function leaveOpen(name, fields, tag) {
  if (name === "max_id") {
    fields.to.value = tag.stores.map((row) => BigInt(row.min_id)).reduce((a, b) => (a > b ? a : b));
    editing.touched.add("to");
  } else if (name === "row") {
    editing.touched.add("step");
  } else if (name === "disabled") {
    fields.disabled.indeterminate = true;
  } else if (name !== "delta" && fields[name]) {
    Object.assign(fields[name], { value: "", placeholder: "choose" });
  }
}

// Separators count only between groups of three digits, so that 1,5 is never read as 15.
const ungrouped = (text) => (/^[1-9]\d{0,2}([,_\s])\d{3}(\1\d{3})*$/.test(text) ? text.replace(/\D/g, "") : text);

// Numbers go as text, which JavaScript cannot round. The server says what is wrong with any field.
function changesOf({ tag, touched }) {
  const body = {};
  for (const name of touched) {
    const input = $("#editor form").elements[name];
    if (!NUMBERS.includes(name)) body[name] = input.type === "checkbox" ? input.checked : input.value;
    else if (input.value.trim()) body[name] = ungrouped(input.value.trim());
    else if (tag && name in EMPTIED) body[name] = EMPTIED[name];
  }
  return body;
}

// Only the server knows what it saved, and it says so.
function whyNotSaved({ status, message, problem }) {
  const isRefusal = status === 401 || (problem?.code && status !== 500);
  return sentence(message) + (isRefusal ? "" : " The change may or may not be saved. Saving again is safe.");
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
  save(editing, fields.token.value.trim());
});
$("#editor form").addEventListener("input", ({ target }) => target.name === "token" || editing.touched.add(target.name));
$("#cancel").addEventListener("click", () => $("#editor").close());
