// Polling, the controls and the keys.

const POLL_MS = 1000;
const STALE_MS = 3000;
const USUAL = { search: "", order: "use", view: /\/db\/?$/.test(location.pathname) ? "rows" : "buffers", page: "1" };
const THEME = "segment-service theme";
let page = 1;
let turned = false; // to another page, whose top should come into view
let answeredAt = null; // when the figures on the page came
let askedAt = null; // when the first request since then was sent
let failure = null;
let timer;
let latest = 0; // the answer to an older request is dropped

function refreshIn(ms) {
  clearTimeout(timer);
  latest += 1;
  timer = setTimeout(refresh, ms);
}

function showSignIn(reason) {
  put($("#sign-in .error"), sessionStorage.getItem(TOKEN) ? reason : "");
  sessionStorage.removeItem(TOKEN);
  showHealth("Locked", "warn");
  showNotices([]);
  answeredAt = askedAt = failure = null;
  document.body.classList.remove("stale");
  $("main").hidden = $("#series-page").hidden = $("#sign-out").hidden = true;
  $("#sign-in").hidden = false;
  $("#sign-in input").focus();
}

// This runs on a timer of its own, since a hung server never ends the request.
function showAge() {
  if (!failure && (askedAt === null || Date.now() - askedAt < STALE_MS)) return;
  const age = answeredAt === null ? "" : ` These figures are ${span((Date.now() - answeredAt) / 1000)} old.`;
  showHealth("Not live", "bad", sentence(failure ?? "the server does not answer") + age);
  document.body.classList.add("stale");
}

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  askedAt ??= Date.now();
  const query = new URLSearchParams({ search: $("#search").value.trim(), order: $("#order").value, page });
  const data = await ask(`dashboard.json?${query}`).catch((error) => error);
  if (turn !== latest) return;
  const isForOneSeries = data.status === 403 && Boolean(chosen); // such a token may still read that
  if (data.status === 401 || (data.status === 403 && !isForOneSeries)) return showSignIn(data.message);
  if (!document.hidden) refreshIn(POLL_MS);
  $("#sign-in").hidden = true;
  $("#sign-out").hidden = !sessionStorage.getItem(TOKEN);
  if (chosen !== null && $("#series-page").hidden) {
    $("#series-page").hidden = false;
    openSeries(chosen);
  }
  if (isForOneSeries) {
    [askedAt, failure] = [null, null];
    return showHealth("", "");
  }
  if (data instanceof Error) {
    failure = data.message;
    return showAge();
  }
  [answeredAt, askedAt, failure] = [Date.now(), null, null];
  document.body.classList.remove("stale");
  page = data.page;
  $("main").hidden = chosen !== null;
  showPanels(data);
  if (Date.now() - listedAt > LIST_MS) listSeries();
  showTable(data);
  keepInAddress();
  if (turned && $("#tags").getBoundingClientRect().top < $("header").offsetHeight) {
    scrollBy(0, $("#tags").getBoundingClientRect().top - $("header").offsetHeight);
  }
  turned = false;
}

function goTo(number, ms = 0) {
  page = Math.max(1, number);
  turned = true;
  refreshIn(ms);
}

// The address holds the series, or the search, order, view and page, for a reload or a link.
function keepInAddress() {
  const kept = chosen !== null ? { series: chosen } : { search: $("#search").value, order: $("#order").value, view: $("#view").value, page: `${page}` };
  const address = new URL(location.href);
  address.search = new URLSearchParams(Object.entries(kept).filter(([name, value]) => value !== USUAL[name]));
  if (address.href !== location.href) history.replaceState(null, "", address);
}

function readAddress() {
  const given = new URLSearchParams(location.search);
  for (const name of ["search", "order", "view"]) {
    $(`#${name}`).value = given.get(name) ?? USUAL[name];
    $(`#${name}`).value ||= USUAL[name]; // a list has no value after one that it lacks
  }
  chosen = given.get("series");
  $(chosen === null ? "#to-tags" : "#to-series").ariaCurrent = "page";
  page = /^[1-9]\d{0,8}$/.test(given.get("page")) ? Number(given.get("page")) : 1;
}

function showView() {
  $("#tags").dataset.view = $("#view").value;
}

function switchTheme() {
  const root = document.documentElement;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme || preferred) === "dark" ? "light" : "dark";
  localStorage.setItem(THEME, root.dataset.theme === preferred ? "" : root.dataset.theme);
}

const KEYS = {
  "/": () => $("#search").select(),
  d: () => $("#decode input").select(),
  n: () => openEditor(),
  j: () => moveFocus(1),
  k: () => moveFocus(-1),
  "[": () => goTo(page - 1),
  "]": () => goTo(page + 1),
};

const SERIES_KEYS = {
  "/": () => $("#look-up input").select(),
  n: () => openChange("create"),
  a: () => $("#advance").hidden || openChange("advance"),
  v: () => $("#void").hidden || openChange("void"),
};

function actionFor({ key, target }) {
  if (key === "ArrowDown" && target.matches("#search, .name")) return KEYS.j;
  if (key === "ArrowUp" && target.matches(".name")) return KEYS.k;
  if (!target.matches("input, select")) return (chosen === null ? KEYS : SERIES_KEYS)[key];
  const clears = target.matches("#search") && target.value; // the browser's own Esc
  return key === "Escape" && !clears ? () => target.blur() : null;
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || $("dialog[open]") || ($("main").hidden && $("#series-page").hidden)) return;
  const action = actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
$("#search").addEventListener("input", () => goTo(1, 150));
$("#order").addEventListener("change", () => goTo(1));
$("#view").addEventListener("change", () => {
  showView();
  keepInAddress();
});
$("#previous").addEventListener("click", KEYS["["]);
$("#next").addEventListener("click", KEYS["]"]);
$("#new-tag").addEventListener("click", KEYS.n);
$("#theme").addEventListener("click", switchTheme);
$("#sign-out").addEventListener("click", () => {
  sessionStorage.removeItem(TOKEN);
  for (const input of document.querySelectorAll("[name=token]")) input.value = "";
  refresh();
});

document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "";
showHealth("Connecting", "");
setInterval(showAge, 500);
readAddress();
showView();
refresh();
