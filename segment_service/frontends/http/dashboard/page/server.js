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

async function ask(path, { method = "GET", body, token = sessionStorage.getItem(TOKEN) } = {}) {
  if (token && /[^ -~]/.test(token)) throw new Refusal(401, "that is not a token");
  const headers = { Accept: "application/json", "X-Requested-With": "segment-service" };
  if (token) headers.Authorization = `Bearer ${token}`;
  if (body) headers["Content-Type"] = "application/json";
  const signal = AbortSignal.timeout(body ? 60000 : 20000);
  const reply = await fetch(new URL(path, ROOT), { method, headers, signal, body: JSON.stringify(body) })
    .catch(() => { throw new Refusal(0, "the server does not answer"); });
  const answer = await reply.json().catch(() => null);
  if (reply.ok && answer) return answer;
  throw new Refusal(reply.status, answer?.detail ?? `the server answered ${reply.status}`, answer);
}
