"""Seeded byte streams of requests, for comparing two ways to answer them."""

from itertools import pairwise
from random import Random

from tests.server.raw import message

SECRET, OTHER_SECRET = "for-demo-and-more", "for-another-tag"
TAGS = ("demo", "a.b", "a", "ü x", "a+b", "%41")  # and "ordered", for /sequence

PLAIN_TARGETS = (
    *("/segment/demo", "/segment/d%65mo", "/segment/a.b", "/segment/%C3%BC%20x"),
    *("/segment/demo?count=1", "/sequence/ordered", "/snowflake", "/snowflake/leaf"),
    *("/api/segment/get/demo", "/api/snowflake/get/any", "/api/segment/get/a?count=1"),
    *("/snowflake/default?count=1&nonce=0af3", "/sequence/ordered?count=1&nonce=7"),
    *("/segment/demo?count=3", "/segment/a.b?count=1000", "/tinyid/id/nextId?bizType=demo"),
    f"/tinyid/id/nextIdSimple?token={SECRET}&bizType=demo&batchSize=1",
    f"/tinyid/id/nextId?bizType=a&bizType=demo&token={OTHER_SECRET}&token={SECRET}",
)
OTHER_TARGETS = (
    *("/segment/none", "/segment", "/segment/", "/segment/demo/", "/segment/..", "/Segment/demo"),
    *("/segment/a+b", "/segment/a%2Bb", "/segment/%2541", "/segment/%FF", "/segment/a%2Fb"),
    *("/segment/demo?count=03", "/segment/demo?count=1001", "/segment/none?count=2"),
    *("/segment/spent?count=5", "/segment/demo?count=0", "/segment/demo?", "/segment/demo#a"),
    *("/segment/demo?count=1&nonce=a&count=2", "/segment/demo?count=12&nonce=a"),
    *("/sequence/none", "/sequence/spent", "/sequence", "/snowflake/none", "/healthz", "/none"),
    *("/api/segment/get/a.b", "/api/segment/get/a%2Eb", "/api/segment/get/a.b/"),
    *("/api/segment/get", "/api/segment/get/none", "/tinyid/id/nextId?token=x"),
    *("/tinyid/id/nextId?bizType=a+b", "/tinyid/id/nextIdSimple?bizType=demo&batchSize=2"),
    *("/tinyid/id/nextId?bizType=demo&token=", "http://ids/segment/demo"),
)
HEADERS = (
    *("Accept: */*", "accept: application/json", "ACCEPT: text/html, Application/JSON;q=0.5"),
    *("Accept: application/json;q=0", "Accept:application/json\t", "Accept: \xff\xfe"),
    *("Connection: keep-alive", "connection: Keep-Alive ", "Content-Length: 0", "X-Empty:"),
    *(
        "Origin: http://localhost",
        "origin: null",
        "Referer: http://a/",
        "Sec-Fetch-Site: same-site",
    ),
    *("Accept-Encoding: gzip", "Cookie: a=b; ;;", "X-Note: content-length: 5", "X-Odd: \x80\t!"),
    *("X-Long: " + "x" * 9000, "Range: bytes=0-0", "If-None-Match: *", "Accept-: application/json"),
)
CREDENTIALS = (
    *[f"Authorization: Bearer {SECRET}"] * 12,
    *(f"authorization:bEARER  {SECRET} \t", f"Authorization: Bearer {OTHER_SECRET}"),
    *(f"Authorization: Basic {SECRET}", f"Authorization: Bearer\t{SECRET}", "X-No: token"),
    *("Authorization: Bearer", "Authorization: Bearer \xe9", f"Authorization: Bearer {SECRET}x"),
)
ODD_HEADERS = (
    *("Connection: close", "Connection: keep-alive, close", "Proxy-Connection: close", "Host: b"),
    *("Connection: Upgrade\r\nUpgrade: h2c", "Connection: upgrade\r\nUpgrade: websocket"),
    *("X-Fold: a\r\n b", "X Space: a", "X-Space : a", ": a", "X-Nul: \0", "X-Bare: a\nX-B: c"),
    *("traceparent: \0", "TraceParent: a\r\n b", "X-Request-Id: a\r\nConnection: close"),
    *("traceparent: a\r\ntraceparent: b", "traceparent: a\rb", "tracing:", "X-B3-Id: a\nX: b"),
    *("X-Return: a\rb", "X-Control: \x01", "X-Delete: \x7f", "No colon", "Sec-WebSocket-Key1: a"),
    *("Content-Length: -1", "Content-Length: 0\r\ncontent-length: 0", "Content-Length: +0"),
    *("Content-Length: 0\r\nTransfer-Encoding: chunked", "Idempotency-Key: a"),
    *("Content-Length: 2000000", "Transfer-Encoding: gzip", "Expect: more"),
    *("User-Agent: a\r\nuser-agent: b", "X-Huge: " + "x" * 40_000, "Content-Encoding: gzip"),
    "\r\n".join(f"X-{number}: a" for number in range(101)),
    "\r\n".join(f"X-{number}: a" for number in range(96)),
)
MALFORMED = (
    *(b"GET /segment/demo HTTP/1.1\r\n\r\n", b"GET /segment/demo\r\n\r\n", b"\x16\x03\x01\x02"),
    *(b"GET /segment/demo HTTP/1.1\nHost: a\n\n", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"\r\n"),
    *(message(method="get"), message(method="FETCH"), message("ids:80", method="CONNECT")),
    *(message(version="1.0"), message(version="1.2"), message("/segment/" + "x" * 9000)),
    message("/segment/demo", "Connection: keep-alive", version="1.0"),
    message("/segment/demo", "Transfer-Encoding: chunked", body="z\r\n"),
    message("/segment/demo", "Transfer-Encoding: chunked", "Content-Length: 5", body="0\r\n\r\n"),
)


def well_formed(random: Random) -> bytes:
    headers = [*random.sample(HEADERS, random.choice([0, 0, 1, 2])), random.choice(CREDENTIALS)]
    if random.random() < 0.3:
        headers.append(f"traceparent: 00-{random.getrandbits(128):032x}-00f067aa0ba902b7-01")
    target = random.choice(PLAIN_TARGETS if random.random() < 0.7 else OTHER_TARGETS)
    if random.random() < 0.85:
        return message(target, *headers, method=random.choice(["GET"] * 20 + ["HEAD", "POST"]))
    # A body that looks like a request shows any slip in the framing.
    body = random.choice([message().decode(), "bizType=demo", "\r\n\r\n", "x" * 100_000])
    headers = [each for each in headers if each != "Content-Length: 0"]
    headers.append("Content-Type: application/x-www-form-urlencoded")
    if random.random() < 0.5:
        headers.append(f"content-LENGTH: {len(body)}")
    else:
        headers.append("Transfer-Encoding: chunked")
        chunks = [f"{len(part):x};a=b\r\n{part}\r\n" for part in (body[:3], body[3:])]
        body = "".join(chunks) + random.choice(["0\r\n\r\n", "0\r\nX-Trailer: a\r\n\r\n"])
    target = random.choice(["/segment/demo/lease", "/tinyid/id/nextId", target])
    return message(target, *headers, method=random.choice(["POST", "GET"]), body=body)


def anything(random: Random) -> bytes:
    chance = random.random()
    if chance < 0.9:
        return well_formed(random)
    if chance < 0.96:
        return message(random.choice(PLAIN_TARGETS), CREDENTIALS[0], random.choice(ODD_HEADERS))
    return random.choice(MALFORMED)


def cut(requests: list[bytes], random: Random) -> list[bytes]:
    """One request at a time, all at once, or in pieces that begin anywhere."""
    stream, count = b"".join(requests), random.choice([None, None, 0, 3, 30])
    if count is None:
        return requests
    cuts = sorted(random.randrange(len(stream)) for _ in range(count))
    return [stream[start:end] for start, end in pairwise([0, *cuts, len(stream)])]
