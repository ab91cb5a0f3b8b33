"""HTTP as bytes, for what a well-behaved client would never send."""

import asyncio
import contextlib
import json
import re
import socket
from typing import NamedTuple


class Raw(NamedTuple):
    status: int
    head: bytes
    body: bytes

    @property
    def code(self) -> str:
        return json.loads(self.body)["code"]


def message(target="/segment/demo", *headers, method="GET", version="1.1", body="") -> bytes:
    lines = [f"{method} {target} HTTP/{version}", "Host: localhost", *headers, "", body]
    return "\r\n".join(lines).encode("latin-1")


def split_replies(stream: bytes) -> list[Raw]:
    replies = []
    for reply in re.split(rb"(?=HTTP/1\.[01] \d{3} )", stream)[1:]:
        head, _, body = reply.partition(b"\r\n\r\n")
        replies.append(Raw(int(head[9:12]), head, body))
    return replies


def connect(server) -> socket.socket:
    return socket.create_connection(("127.0.0.1", server.port), timeout=60)


def read_reply(peer: socket.socket) -> Raw:
    """The one reply that is owed."""
    stream = b""
    while True:
        more = peer.recv(1 << 16)
        assert more, f"closed after {stream!r}"
        head, blank, body = (stream := stream + more).partition(b"\r\n\r\n")
        length = re.search(rb"Content-Length: (\d+)", head)
        if blank and len(body) >= int(length[1] if length else 0):
            return Raw(int(head[9:12]), head, body)


def ask(peer: socket.socket, request: bytes = message()) -> Raw:
    peer.sendall(request)
    return read_reply(peer)


def read_until_closed(peer: socket.socket) -> list[Raw]:
    return split_replies(b"".join(iter(lambda: peer.recv(1 << 16), b"")))


async def send_and_read(peer: socket.socket, pieces, end=True) -> bytes:
    """For a server on this loop: each piece is one read of its. Returns all that it sends."""
    loop, stream = asyncio.get_running_loop(), bytearray()

    async def read():
        with contextlib.suppress(ConnectionError):
            while more := await loop.sock_recv(peer, 1 << 16):
                stream.extend(more)

    reading = asyncio.create_task(read())
    with contextlib.suppress(OSError):  # the server may close first
        for piece in pieces:
            for _ in range(4):
                await asyncio.sleep(0)
            await loop.sock_sendall(peer, piece)
        if end:
            peer.shutdown(socket.SHUT_WR)
    await asyncio.wait_for(reading, 60)
    return bytes(stream)
