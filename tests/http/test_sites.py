"""Closed doors: other machines need `auth`, and other sites' pages draw and change nothing."""

import http.server
import threading

import pytest
from playwright.sync_api import expect

from tests.http.stocked import scrape, stock
from tests.support.product import Server

SETTINGS = 'compat = ["leaf", "tinyid"]\n[series.invoice]\nformat = "I-{n}"\nledger = true'
VOID = '{"number": "I-1", "reason": "Not by its owner"}'
DRAWS = ["/segment/demo", "/api/segment/get/demo", "/tinyid/id/nextId?bizType=demo"]
# A page's ways to send a request with no leave from the server. Each ends once it is answered.
EVERY_WAY = """async ([ids, draws, body]) => {
  const load = (name, src) => new Promise((done) => {
    const parts = { src, onload: done, onerror: done, referrerPolicy: "no-referrer" };
    document.body.append(Object.assign(document.createElement(name), parts));
  });
  const send = (path, more) => fetch(ids + path, { mode: "no-cors", ...more }).catch(() => {});
  for (const path of draws) {
    await send(path);
    for (const name of ["img", "script", "iframe"]) await load(name, ids + path);
  }
  await send("/segment/demo/lease?count=1000", { method: "POST" });
  await send("/series/invoice/void", { method: "POST", body });
}"""


@pytest.fixture(scope="module")
def server():
    with Server(config=SETTINGS) as server:
        assert server.post("/series/invoice", headers={"Idempotency-Key": "a"}).text == "I-1"
        yield server


@pytest.fixture
def other_port(tmp_path):
    """Another site, which serves one empty page."""
    (tmp_path / "index.html").write_text("<body></body>")

    def handler(*arguments):
        return http.server.SimpleHTTPRequestHandler(*arguments, directory=tmp_path)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever).start()
        yield site.server_port
        site.shutdown()


def refusals(server):
    return scrape(server).get(("segment_request_errors_total", "forbidden", "http"), 0)


def is_void(server):
    return server.get("/series/invoice/ledger").json()["entries"][0]["void"] is not None


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"], ids=["other site", "other port"])
def test_another_sites_page_draws_and_voids_nothing(server, browser, other_port, host):
    (before,), refused = server.get("/segment/demo").ids, refusals(server)
    with browser.new_page() as page:
        page.goto(f"http://{host}:{other_port}/")
        page.evaluate(EVERY_WAY, [server.url, DRAWS, VOID])
        assert refusals(server) == refused + 4 * len(DRAWS) + 2
        assert server.get("/segment/demo").ids == [before + 1]
        assert not is_void(server)

        page.set_content(f'<a href="{server.url}/">IDs</a>')
        page.click("a")
        expect(page.locator("#health")).to_have_text("Healthy")
        expect(page.locator("#errors")).to_contain_text("forbidden")
        assert page.goto(f"{server.url}/segment/demo").text() == str(before + 2)  # as if typed


def test_a_void_with_a_foreign_origin_and_host_is_refused(server):
    headers = {"Origin": "http://shop.test", "Host": "shop.test", "Content-Type": "text/plain"}
    reply = server.post("/series/invoice/void", body=VOID, headers=headers)
    assert (reply.status, "set `auth`" in reply.json()["detail"]) == (403, True)
    assert not is_void(server)


def test_with_auth_unset_only_loopback_names_are_answered(server):
    ours = ["localhost", "LOCALHOST.:80", "app.localhost", "127.0.0.1:1", "127.8.0.1", "[::1]:80"]
    others = ["ids", "localhost.shop.test", "127.0.0.1.shop.test", "0.0.0.0", "[::", ""]
    for _ in range(2):  # the fast path must not learn that the host differs from time to time
        for host in ours + others:
            for path in ("/segment/demo", "/metrics", "/series/invoice/ledger", "/healthz"):
                status = 200 if host in ours or path == "/healthz" else 403
                assert server.get(path, headers={"Host": host}).status == status, (host, path)


def test_with_no_word_from_the_browser_the_origin_or_referer_must_be_the_host(serve):
    server = serve(args=["--auth", "open"])
    for headers, status in [
        ({}, 200),
        ({"Origin": "http://ids:8080"}, 200),
        ({"Referer": "http://IDS:8080/?search=a"}, 200),
        ({"Origin": "http://ids:9090"}, 403),
        ({"Origin": "null"}, 403),
        ({"Referer": "http://shop.test/ids:8080/"}, 403),
        # The dashboard, behind a proxy that sets Host.
        ({"Origin": "http://proxy", "X-Requested-With": "segment-service"}, 200),
        ({"Origin": "https://proxy", "Sec-Fetch-Site": "same-origin"}, 200),
    ]:
        reply = server.get("/segment/demo", headers={"Host": "ids:8080"} | headers)
        assert reply.status == status, headers


def test_off_loopback_a_server_does_not_start_until_auth_is_chosen(cli, sqlite_url):
    stock(sqlite_url)
    refused = cli("serve", "--host", "0.0.0.0", "--port", 0, stores=[sqlite_url], check=False)
    assert refused.returncode == 2
    assert "--auth token" in refused.stderr
