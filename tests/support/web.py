"""One blocking HTTP request.

reply = get(f"{server.url}/segment/demo?count=3")
assert (reply.status, reply.ids) == (200, [1, 2, 3])
"""

import contextlib
import http.client
import json as json_module
from dataclasses import dataclass
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def ids(self) -> list[int]:
        assert self.status == 200, f"{self.status} {self.text}"
        return [int(line) for line in self.text.split("\n")]

    def json(self):
        return json_module.loads(self.text)


def request(method: str, url: str, *, headers=None, json=None, body=None, timeout=30.0) -> Reply:
    parts = urlsplit(url)
    headers = dict(headers or {})
    if json is not None:
        body = json_module.dumps(json)
        headers.setdefault("Content-Type", "application/json")
    connection = http.client.HTTPConnection(parts.netloc, timeout=timeout)
    with contextlib.closing(connection):
        target = parts._replace(scheme="", netloc="").geturl() or "/"
        connection.request(method, target, body, headers)
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read().decode())


def get(url: str, **options) -> Reply:
    return request("GET", url, **options)
