// One page of tags. A row stays the same element while it shows, and so keeps the focus.

const SPARK_POINTS = 30;
let shown = new Map(); // name -> { row, tag, at, rates }

function showBar(cell, share, text, title = "") {
  $("i", cell).style.width = `${Math.min(100, 100 * share).toFixed(1)}%`;
  put($(".quiet", cell), text);
  cell.title = title;
}

function showSparkline(cell, rates) {
  const top = Math.max(...rates, 1e-9);
  const x = (index) => (60 * index) / Math.max(rates.length - 1, 1);
  const line = rates.map((rate, index) => `${x(index)},${23 - (21 * rate) / top}`).join(" ");
  const drawn = rates.length > 1 && rates.some(Boolean);
  $("polyline", cell).setAttribute("points", drawn ? line : "");
  $("polygon", cell).setAttribute("points", drawn ? `0,24 ${line} 60,24` : "");
}

function stateOf(tag) {
  if (tag.failure) return [tag.failure.state, "bad", tag.failure.text];
  if (tag.differences.length) return ["masters differ", "warn", "Open the tag to mend it"];
  if (tag.disabled) return ["disabled", "warn"];
  if (tag.headroom === "0") return ["at ceiling", "warn", "Only its buffered IDs are left"];
  return tag.problem ? ["cannot load", "warn", tag.problem] : [];
}

function showRow({ row, tag, rates }) {
  const [state = "", tone = "", why = ""] = stateOf(tag);
  put($(".name", row), tag.name);
  $(".name", row).title = tag.name;
  put($(".state", row), state);
  Object.assign($(".state", row), { hidden: !state, className: `pill state ${tone}`, title: why });
  put($(".note", row), tag.description ?? "");
  $(".note", row).title = tag.description ?? "";

  const size = Number(tag.size);
  const unbuffered = tag.buffered ? "empty" : tag.sequenced ? "/sequence only" : "not in use";
  const current = size ? `${short(tag.left)} of ${short(size)}` : unbuffered;
  showBar($(".current", row), size && tag.left / size, current, `${exact(tag.left)} IDs left`);
  const queued = Number(tag.queued);
  showBar($(".queued", row), queued && 1, queued ? `${short(queued)} ready` : size ? "not loaded" : "–");
  showSparkline($(".rate", row), rates);
  put($(".rate span", row), tag.issued === "0" ? "–" : short(tag.rate));
  const lasts = $(".seconds", row);
  put(lasts, tag.seconds !== null ? span(tag.seconds) : tag.buffered ? "idle" : "–");
  lasts.className = `buffers end seconds ${urgency(tag.seconds ?? Infinity)}`;

  const perStore = (selector, text) => fill($(selector, row), tag.stores.map((each) => element("div", text(each))));
  perStore(".store", (each) => placeOf(each.store));
  perStore(".counter", (each) => exact(each.max_id));
  perStore(".step", (each) => exact(each.step));
  perStore(".stripe", (each) => (each.state === "live" ? `${each.remainder} mod ${each.delta}` : each.state));
  const free = `${short(tag.headroom)} · ${percent(1 - tag.used)}`;
  showBar($(".headroom", row), 1 - tag.used, free, `${exact(tag.headroom)} IDs below the ceiling`);
  $(".headroom .bar", row).className = `bar ${fullness(tag.used)}`;
}

// The sparkline has each poll's own rate. The figure beside it is the server's.
function followed(tag, now) {
  const known = shown.get(tag.name);
  if (!known) {
    const row = $("#row").content.firstElementChild.cloneNode(true);
    $(".name", row).addEventListener("click", () => openEditor(shown.get(tag.name).tag));
    return { row, tag, at: now, issued: BigInt(tag.issued), rates: [tag.rate] };
  }
  if (now - known.at < 0.5) return { ...known, tag };
  const rate = Math.max(0, Number(BigInt(tag.issued) - known.issued)) / (now - known.at);
  const rates = [...known.rates, rate].slice(-SPARK_POINTS);
  return { row: known.row, tag, at: now, issued: BigInt(tag.issued), rates };
}

function showTable(data) {
  shown = new Map(data.tags.map((tag) => [tag.name, followed(tag, data.now)]));
  shown.forEach(showRow);
  const body = $("#tags tbody");
  const rows = Array.from(shown.values(), (each) => each.row);
  if (rows.length !== body.rows.length || rows.some((row, index) => row !== body.rows[index])) {
    const focused = body.contains(document.activeElement) && document.activeElement;
    body.replaceChildren(...rows);
    if (focused) (focused.isConnected ? focused : $(".name", body))?.focus({ preventScroll: true });
  }
  $("#empty").hidden = rows.length > 0;
  put($("#empty"), data.total ? "No tag matches." : data.tags_read ? "There are no tags yet." : "The tags cannot be read, since no master answers.");
  put($("#place"), `${plural(data.matches, "tag")} · page ${exact(data.page)} of ${exact(data.pages)}`);
  $("#previous").disabled = data.page === 1;
  $("#next").disabled = data.page === data.pages;
}

function moveFocus(by) {
  const names = [...document.querySelectorAll("#tags .name")];
  names[Math.max(0, names.indexOf(document.activeElement) + by)]?.focus();
}
