"""The Redis protocol as bytes, written apart from the product's own code."""

import io
import re


class Error(str):
    """An error reply."""


def command(*words) -> bytes:
    parts = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(parts) + b"".join(b"$%d\r\n%b\r\n" % (len(p), p) for p in parts)


def commands(*lines: str) -> bytes:
    return b"".join(command(*line.split()) for line in lines)


def read_reply(file):
    line = file.readline()
    assert line.endswith(b"\r\n"), line
    mark, text = line[:1], line[1:-2].decode()
    if mark == b"_" or (mark, text) == (b"$", "-1"):
        return None
    if mark == b"$":
        data = file.read(int(text) + 2)
        assert data[int(text) :] == b"\r\n"
        return data[:-2]
    if mark == b"*":
        return [read_reply(file) for _ in range(int(text))]
    if mark == b"%":
        return {read_reply(file): read_reply(file) for _ in range(int(text))}
    return {b"+": str, b"-": Error, b":": int}[mark](text)


def read_replies(stream: bytes) -> list:
    file, replies = io.BytesIO(stream), []
    while file.tell() < len(stream):
        replies.append(read_reply(file))
    return replies


def gist(reply):
    """An error's first words, which is what programs act on. Other replies stay as they are."""
    if isinstance(reply, list):
        return [gist(each) for each in reply]
    if not isinstance(reply, Error):
        return reply
    return " ".join(reply.split()[: 2 if reply.startswith(("ERR", "TRYAGAIN")) else 1])


def resp_port(server) -> int:
    return int(re.search(r"listening on rediss?://\S+:(\d+)\n", server.log_since_start)[1])
