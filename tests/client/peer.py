"""A scripted HTTP peer, for the replies that a real server never gives."""

import json
import socket
import socketserver
import threading
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit


class Seen(NamedTuple):
    method: str
    target: str
    headers: dict

    @property
    def count(self):
        return int(parse_qs(urlsplit(self.target).query)["count"][0])


def http(body, status=200, content_type="application/json", **headers):
    body = (body if isinstance(body, str) else json.dumps(body)).encode()
    headers = {"Content-Type": content_type, "Content-Length": len(body), **headers}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} X\r\n{lines}\r\n".encode() + body


def problem(status, code, detail="because"):
    return http({"code": code, "detail": detail}, status, "application/problem+json")


class Peer(socketserver.ThreadingTCPServer):
    """Counts up from `start`, unless `script` is set: bytes to send, or a function of the request.

    The function returns bytes, or chunks to send one by one. A chunk of None hangs up.
    """

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, script=None, start=1, most=10**7):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.script, self.counter, self.most = script, start, most
        self.seen = []
        self.open = threading.Event()  # clear it to hold every reply back
        self.open.set()
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def draws(self):
        return [each for each in self.seen if "count=" in each.target]

    def count_up(self, request):
        if request.target.endswith("/readyz"):
            return http("ready")
        count = min(request.count, self.most)
        with self._lock:
            start, self.counter = self.counter, self.counter + count
        if request.method == "POST":
            return http({"start": str(start), "stop": str(start + count), "delta": 1})
        return http({"ids": [str(each) for each in range(start, start + count)]})

    def __exit__(self, *_):
        self.open.set()
        self.shutdown()
        self.server_close()


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(ConnectionError):
            while line := self.rfile.readline().decode():
                headers = {}
                while header := self.rfile.readline().decode().strip():
                    name, _, value = header.partition(": ")
                    headers[name] = value
                if not self._answer(Seen(*line.split()[:2], headers)):
                    return

    def _answer(self, request):
        script = self.server.script or self.server.count_up
        reply = script(request) if callable(script) else script
        self.server.seen.append(request)
        self.server.open.wait()
        for chunk in [reply] if isinstance(reply, bytes) else reply:
            if chunk is None:
                return False
            self.wfile.write(chunk)
        return True
