// The header, the notices, the totals, and the lists beside the table.

const PROTECTION = {
  witnessed: ["witnessed", "good", "Witnesses confirm every range, so a failover or restore repeats no ID."],
  claiming: ["claiming", "warn", "This server asks the witnesses, but they are not required yet, or too few are sound and apart from the masters."],
  guard: ["guard only", "", "No witness. After a failover or restore, counters skip ahead or the store halts."],
};

function showHealth(text, tone, why = "") {
  put($("#health"), text);
  $("#health").className = `pill ${tone}`;
  put($("#why"), why);
  $("#why").title = why;
}

function showNotices(notices) {
  fill($("#alarms"), notices.map((each) => element("p", sentence(each.text), each.failing ? "bad" : "warn")));
}

function entry(title, state, tone, notes) {
  const item = element("li", "");
  const note = notes.filter(Boolean).join(" · ");
  item.append(element("span", title), element("span", state, `pill ${tone}`), element("span", note, "quiet"));
  return item;
}

function storeEntry(store) {
  const [kind] = store.store.split("://");
  const notes = [kind, store.home && "home", store.rewinds && `${plural(store.rewinds, "row")} rewound`];
  const state = store.halted ? "halted" : store.problem ? "down" : "up";
  return entry(placeOf(store.store), state, state === "up" ? "good" : "bad", notes);
}

function witnessEntry({ witness, problem, votes }) {
  const [state, tone] = problem ? ["down", "bad"] : votes ? ["up", "good"] : ["no vote", "warn"];
  return entry(placeOf(witness), state, tone, [witness.split("://")[0], "witness"]);
}

function leaseEntry(lease) {
  const held = lease.lease_seconds > 0;
  return entry(
    lease.worker === null ? lease.name : `${lease.name} · worker ${lease.worker}`,
    held ? `${span(lease.lease_seconds)} left` : "no lease",
    !held ? "bad" : lease.problem ? "warn" : "good",
    [
      `${lease.layout} layout`,
      `${short(lease.issued)} issued`,
      lease.rollbacks && plural(lease.rollbacks, "clock rollback"),
    ],
  );
}

const tokenEntry = ({ token, name, count }) => entry(name || token, short(count), "", [name && token, plural(count, "ID")]);
const errorEntry = ({ protocol, code, count }) => entry(code, short(count), "", [protocol === "resp" ? "Redis protocol" : "HTTP"]);

function fillOrHide(list, entries) {
  list.parentElement.hidden = !entries.length;
  fill(list, entries);
}

function showPanels(data) {
  const { headline, tone, notices } = data.health;
  showHealth(headline, tone, notices.length ? sentence(notices[0].text) : "");
  showNotices(notices);
  put($("#about"), `version ${data.version} · ${plural(data.workers, "worker")}`);
  put($("#total-rate"), short(data.rate));
  put($("#in-use"), exact(data.in_use));
  put($("#total"), `of ${plural(data.total, "tag")}`);
  const [seconds, tag] = data.shortest ?? [];
  put($("#shortest"), data.shortest ? span(seconds) : "–");
  $("#shortest").className = urgency(seconds);
  put($("#shortest-tag"), data.shortest ? `until ${tag} runs out` : "no buffer is being drawn from");
  put($("#load-time"), data.loads ? `${short((1000 * data.load_seconds) / data.loads)} ms` : "–");
  put($("#loads"), `${plural(data.loads, "segment")} loaded`);
  fill($("#stores"), data.stores.map(storeEntry));
  const [level, levelTone, meaning] = PROTECTION[data.protection];
  put($("#protection"), level);
  $("#protection").className = `pill ${levelTone}`;
  put($("#protection-note"), meaning);
  fill($("#witnesses"), data.witnesses.map(witnessEntry));
  fill($("#leases"), data.leases.map(leaseEntry));
  fillOrHide($("#tokens"), data.tokens.map(tokenEntry));
  fillOrHide($("#errors"), data.errors.map(errorEntry));
  fill($("#decode select"), data.layouts.map((name) => new Option(name)));
}
