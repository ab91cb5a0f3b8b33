// Requests. URLs are relative, so that the page works behind a proxy that adds a prefix.

const ROOT = new URL(/\/(cache|db)\/$/.test(location.pathname) ? ".." : ".", location.href);
const TOKEN = "segment-service token";

// `problem` is the reply's body, if that came from the service. Status 0 means no reply.
class Refusal extends Error {
  constructor(status, detail, problem = null) {
    super(detail);
    Object.assign(this, { status, problem });
  }
}

// Gives a reply that is a success, or throws a `Refusal`.
async function send(path, { method = "GET", body, token = sessionStorage.getItem(TOKEN), accept = "application/json", seconds = body ? 60 : 20 } = {}) {
  if (token && /[^ -~]/.test(token)) throw new Refusal(401, "that is not a token");
  const headers = { Accept: accept, "X-Requested-With": "segment-service" };
  if (token) headers.Authorization = `Bearer ${token}`;
  if (body) headers["Content-Type"] = "application/json";
  const signal = AbortSignal.timeout(1000 * seconds);
  const reply = await fetch(new URL(path, ROOT), { method, headers, signal, body: JSON.stringify(body) })
    .catch(() => { throw new Refusal(0, "the server does not answer"); });
  if (reply.ok) return reply;
  const problem = await reply.json().catch(() => null);
  throw new Refusal(reply.status, problem?.detail ?? `the server answered ${reply.status}`, problem);
}

async function ask(path, options) {
  const reply = await send(path, options);
  const answer = await reply.json().catch(() => null);
  if (!answer) throw new Refusal(reply.status, `the server answered ${reply.status}`);
  return answer;
}
