// The page's scripts are joined into one module. Stored text only ever goes into `textContent`.

const $ = (selector, within = document) => within.querySelector(selector);

function element(name, text, className = "") {
  return Object.assign(document.createElement(name), { textContent: text, className });
}

// Unchanged text is left alone, so that it stays selected and is not read out again.
function put(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function fill(node, children) {
  const markup = (nodes) => Array.from(nodes, (each) => each.outerHTML).join("");
  if (markup(children) !== markup(node.children)) node.replaceChildren(...children);
}

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

function short(value) {
  const number = Number(value);
  if (number >= 1e15) return number.toExponential(1).replace("+", "");
  return COMPACT.format(Math.round(number * 100) / 100);
}

const exact = (digits) => BigInt(digits).toLocaleString("en");
const plural = (count, noun) => `${exact(count)} ${noun}${Number(count) === 1 ? "" : "s"}`;

function span(seconds) {
  if (seconds > 365 * 86400) return "> 1 year";
  for (const [unit, size] of [["days", 86400], ["h", 3600], ["min", 60]]) {
    if (seconds >= 2 * size) return `${Math.round(seconds / size)} ${unit}`;
  }
  return `${Math.round(seconds)} s`;
}

const urgency = (seconds) => (seconds < 10 ? "bad" : seconds < 60 ? "warn" : "");
const fullness = (used) => (used > 0.95 ? "bad" : used > 0.8 ? "warn" : "");

// A small share keeps its digits, so that it is not taken for nothing.
function percent(share) {
  if (share > 0 && share < 0.0001) return "< 0.01%";
  const digits = share > 0 && share < 0.01 ? 2 : 0;
  return `${Number((100 * share).toFixed(digits))}%`;
}

// A message from the server as a sentence. A store's address keeps its case.
function sentence(text) {
  const begun = /^\w+:\/\//.test(text) ? text : text.charAt(0).toUpperCase() + text.slice(1);
  return /[.?]$/.test(begun) ? begun : `${begun}.`;
}

const placeOf = (address) => address.split("://").at(-1);
