// Signing in, and decoding.

let decoding = 0; // the answer to an older request is dropped

function onSubmit(form, act) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    act(form.elements);
  });
}

onSubmit($("#sign-in"), (fields) => {
  put($("#sign-in .error"), "");
  sessionStorage.setItem(TOKEN, fields.token.value.trim());
  fields.token.value = "";
  refresh();
});

async function decoded(text, layout) {
  if (!text) throw new Error("Paste an ID first.");
  const notAnId = new Error("That is not an ID. Paste a Snowflake, UUID, ULID or TypeID.");
  if (/^\.\.?$/.test(text)) throw notAnId; // a URL cannot carry these two
  const path = `decode/${encodeURIComponent(text.toWellFormed())}?layout=${encodeURIComponent(layout)}`;
  return ask(path).catch((error) => {
    throw ["not_found", "too_large"].includes(error.problem?.code) ? notAnId : error;
  });
}

onSubmit($("#decode"), async (fields) => {
  const turn = ++decoding;
  fill($("#decoded"), []);
  put($("#decode .error"), "");
  const parts = await decoded(fields.value.value.trim(), fields.layout.value).catch((error) => error);
  if (turn !== decoding) return;
  if (parts instanceof Error) return put($("#decode .error"), sentence(parts.message));
  const pairs = Object.entries(parts).map(([name, value]) => [element("dt", name), element("dd", value, name === "note" ? "warn" : "")]);
  fill($("#decoded"), pairs.flat());
});
