// The page of series. Its figures are the store's, and are read when they are asked for.

const LIST_MS = 5000;
const STATE_TONES = { live: "good", unused: "", halted: "bad" };
let chosen = null; // the series on show, "" before one is known; null on the page of tags
let everySeries = [];
let listedAt = 0;
let reading = 0; // the answer to an older request is dropped

const seriesPath = (route, query) => `series/${encodeURIComponent(chosen)}/${route}?${new URLSearchParams(query)}`;
const seriesTone = ({ state, used_percent }) => (state === "live" && fullness(used_percent / 100)) || (STATE_TONES[state] ?? "warn");
const moment = (time) => time?.replace("T", " ").replace(/\.\d+Z$/, " UTC");

// Each table's route, the list in its reply, its own filters, and a row's cells.
const TABLES = {
  counters: ["summary", "counters", {}, (row) => [row.scope, row.period, row.first, row.last, ...[row.issued, row.void, row.skipped].map(exact)]],
  voids: ["ledger", "entries", { void: true }, (row) => [row.number, row.scope, row.void, row.void_by, moment(row.void_time)]],
};

function filters() {
  const given = Array.from(new FormData($("#filters")), ([name, value]) => [name, value.trim()]);
  return Object.fromEntries(given.filter(([, value]) => value));
}

function addRows(card, rows) {
  const labels = Array.from(card.querySelectorAll("thead th"), (each) => each.textContent);
  for (const cells of rows) {
    const row = $("tbody", card).insertRow();
    cells.forEach((text, at) => (row.appendChild(element("td", text || "–")).dataset.label = labels[at]));
  }
  $("table", card).hidden = !$("tbody", card).rows.length;
}

async function showRows(name, path) {
  const [route, list, own, cellsOf] = TABLES[name];
  const [card, turn] = [$(`#${name}`), reading];
  if (!path) $("tbody", card).replaceChildren();
  $(".more", card).onclick = null;
  put($(".status", card), "Reading…");
  const reply = await send(path ?? seriesPath(route, { ...filters(), ...own })).catch((error) => error);
  const answer = reply instanceof Error ? reply : await reply.json().catch((error) => error);
  if (turn !== reading) return;
  const failed = answer instanceof Error;
  addRows(card, failed ? [] : answer[list].map(cellsOf));
  put($(".status", card), failed ? sentence(answer.message) : $("table", card).hidden ? "There are none." : "");
  $(".status", card).classList.toggle("error", failed);
  const link = failed ? path : reply.headers.get("Link")?.match(/<(.*)>/)[1];
  $(".more", card).hidden = !link;
  $(".more", card).onclick = () => showRows(name, new URL(link, reply.url ?? ROOT).href);
}

async function showSeries() {
  const turn = ++reading;
  const series = chosen && (await ask(`admin/series/${encodeURIComponent(chosen)}`).catch((error) => error));
  if (turn !== reading) return;
  const isKnown = Boolean(series) && !(series instanceof Error);
  for (const part of document.querySelectorAll("#series-page .known")) part.hidden = !isKnown || (part.matches(".ledger") && !series.ledger);
  put($("#series-error"), isKnown ? "" : sentence(series?.message ?? "there is no series yet"));
  showFound([], "");
  if (!isKnown) return;
  Object.assign($("#series-state"), { textContent: series.state, className: `pill known ${seriesTone(series)}` });
  const resets = series.reset === "never" ? "never starts again" : `starts again each ${series.reset}`;
  put($("#series-about"), `${series.format} · ${resets} · ${percent(series.used_percent / 100)} used`);
  showRows("counters");
  if (series.ledger) showRows("voids");
}

// A token for one series cannot list the others, and the address then says which.
async function listSeries() {
  listedAt = Date.now();
  const found = await ask("admin/series").catch(() => null);
  everySeries = found ?? everySeries;
  fillOrHide($("#series"), everySeries.map(seriesEntry));
  if (chosen === null) return;
  const names = [...new Set([...everySeries.map((each) => each.name), chosen])].filter(Boolean).sort();
  fill($("#which"), names.map((name) => new Option(name)));
  if (!chosen && names.length) return openSeries(names[0]);
  $("#which").value = chosen;
}

function seriesEntry(series) {
  const item = entry("", series.state, seriesTone(series), [series.format, `the fullest counter has used ${percent(series.used_percent / 100)}`]);
  item.firstChild.append(Object.assign(element("a", series.name), { href: `?${new URLSearchParams({ series: series.name })}` }));
  return item;
}

function openSeries(name) {
  chosen = name;
  keepInAddress();
  listSeries();
  showSeries();
}

function showFound(entries, status) {
  $("#found tbody").replaceChildren();
  const state = (row) => (row.void ? `void: ${row.void}` : "issued");
  addRows($("#found"), entries.map((row) => [row.number, row.scope, row.date, row.key, moment(row.time), state(row)]));
  put($("#found .status"), status);
}

// The text is tried as a number and as a key. A refusal is shown only if neither has an entry.
onSubmit($("#look-up"), async (fields) => {
  const [text, turn, scope] = [fields.text.value.trim(), reading, filters().scope ?? ""];
  const tries = ["number", "key"].map((as) => ask(seriesPath("ledger", { [as]: text, scope })).catch((error) => error));
  const [asNumber, asKey] = await Promise.all(tries);
  if (turn !== reading || text !== fields.text.value.trim()) return;
  const entries = [asNumber, asKey].find((each) => each.entries?.length)?.entries ?? [];
  const cause = asNumber.status >= 500 || asNumber.status === 0 ? asNumber : asNumber instanceof Error && asKey instanceof Error && asKey;
  showFound(entries, entries.length ? "" : cause ? sentence(cause.message) : "No entry has this number or key.");
  $("#void-form").elements.number.defaultValue = entries[0]?.number ?? "";
});

async function download() {
  const name = chosen;
  const reply = await send(seriesPath("ledger", filters()), { accept: "text/csv", seconds: 3600 });
  const file = await reply.blob().catch(() => { throw new Error("the download was cut off"); });
  // Without the mark, Excel would read it in the machine's code page.
  const href = URL.createObjectURL(new Blob(["\ufeff", file], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: `${name}.csv` }).click();
  URL.revokeObjectURL(href);
}

onSubmit($("#filters"), showSeries);
$("#which").addEventListener("change", () => openSeries($("#which").value));
$("#download").addEventListener("click", () => download().catch((error) => showResult(sentence(error.message), "bad")));
