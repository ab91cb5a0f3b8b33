"""The request lines that the fast path knows. aiohttp serves each of them too."""

import re
from urllib.parse import unquote

from segment_service.core.kinds import SEGMENT, SERIES
from segment_service.frontends.http.compat import leaf
from segment_service.frontends.http.compat.spring import JSON_HEADERS, TEXT_HEADERS
from segment_service.frontends.http.replies import JSON, TEXT
from segment_service.generators.contract import Attempt, TryOne
from segment_service.node.budget import free_count
from segment_service.node.service import Service
from segment_service.system.tasks import Background

from .wire import ReplyTemplate

# A call that gives an ID, and its argument; what a token must cover; the reply's template,
# unless Accept chooses it; and a token from the query. A plain tuple unpacks fastest.
Route = tuple[TryOne, str, str | None, ReplyTemplate | None, bytes]

_LARGEST_BATCH = free_count(SEGMENT)
_WORD = r"(?:[-\w~:@,.]|%[0-9A-Fa-f]{2})+"
_LINE = re.compile(
    r"GET (?:/(?P<kind>api/segment/get|api/snowflake/get|[a-z]+)"
    rf"(?:/(?P<name>{_WORD}))?(?:\?count=1)?"
    rf"|/tinyid/id/nextId(?P<simple>Simple)?\?(?P<query>\w+={_WORD}(?:&\w+={_WORD})*)) HTTP/1\.1",
    re.ASCII,
)
_BATCH_LINE = re.compile(
    rf"GET /segment/(?P<name>{_WORD})\?count=(?P<count>[1-9][0-9]{{0,5}}) HTTP/1\.1", re.ASCII
)
_SERIES_LINE = re.compile(
    r"(?:GET|POST) /series/(?P<name>\w[-\w.]*)"
    r"(?:\?(?:count=1|(?:count=1&)?scope=(?P<scope>[-\w~:@,.]+)))? HTTP/1\.1",
    re.ASCII,
)


class RouteTable:
    def __init__(self, service: Service, tasks: Background) -> None:
        self._service = service
        self._tasks = tasks
        # Bound once: with many tags, each object that a request touches is a cache miss.
        self.try_one = {kind: each.try_one for kind, each in service.generators.items()}
        self.text = ReplyTemplate(TEXT)
        self.json = ReplyTemplate(JSON, b'{"ids": ["%d"]}', '", "')
        self._peer_text = ReplyTemplate(TEXT_HEADERS)
        self._peer_json = ReplyTemplate(JSON_HEADERS, b'{"data":[%d],"code":200,"message":""}')
        self.templates = (self.text, self.json, self._peer_text, self._peer_json)

    def find(self, line: bytes) -> Route | None:
        text = line.decode("latin-1")
        if found := _SERIES_LINE.fullmatch(text):
            return self._series(found, keyed=False)
        if (found := _BATCH_LINE.fullmatch(text)) and 1 < int(found["count"]) <= _LARGEST_BATCH:
            return self._batch(_decoded(found["name"]), int(found["count"]))
        if not (found := _LINE.fullmatch(text)):
            return None
        kind, name = found["kind"], found["name"]
        if kind is None:
            return self._tinyid(found["query"], bool(found["simple"]))
        if name is not None and (name := _decoded(name)) is None:
            return None
        if (generator := self._service.generators.get(kind)) is None:
            return self._leaf(kind, name) if name and "/" in kind else None
        if name is None:
            name = generator.kind.default
        elif not generator.kind.parameter:
            return None
        return None if name is None else self._route(kind, name)

    def find_keyed(self, line: bytes) -> Route | None:
        """For a request with an idempotency key, which is to be the route's argument."""
        found = _SERIES_LINE.fullmatch(line.decode("latin-1"))
        return self._series(found, keyed=True) if found else None

    def _route(
        self, kind: str, name: str, template: ReplyTemplate | None = None, secret: bytes = b""
    ) -> Route:
        scope = self._service.generators[kind].scope(name)
        return self.try_one[kind], name, scope, template, secret

    def _batch(self, tag: str | None, count: int) -> Route | None:
        allocator = self._service.allocator

        def take(name: str) -> Attempt:
            return self._tasks.spawn(allocator.take(name, count))

        return None if tag is None else (take, tag, allocator.scope(tag), None, b"")

    def _series(self, line: re.Match[str], *, keyed: bool) -> Route | None:
        generator, name = self._service.generators[SERIES.name], line["name"]
        draw = generator.bind(name, {"scope": line["scope"] or ""}, keyed=keyed)
        return None if draw is None else (draw, "", generator.scope(name), None, b"")

    def _leaf(self, kind: str, key: str) -> Route | None:
        settings = self._service.settings
        if "leaf" not in settings.compat or "." in key:
            return None
        if kind == "api/segment/get":
            return self._route("segment", key, self._peer_text)
        generator = settings.snowflake.get(leaf.GENERATOR)
        if not generator or not generator.worker_range:
            return None
        return self._route("snowflake", leaf.GENERATOR, self._peer_text)

    def _tinyid(self, query: str, simple: bool) -> Route | None:
        given = dict(pair.split("=") for pair in reversed(query.split("&")))  # the first counts
        tag, secret = _decoded(given.get("bizType", "")), _decoded(given.get("token", ""))
        if "tinyid" not in self._service.settings.compat or given.get("batchSize", "1") != "1":
            return None
        if not tag or secret is None:
            return None
        template = self._peer_text if simple else self._peer_json
        return self._route("segment", tag, template, secret.encode())


def _decoded(word: str) -> str | None:
    """None where aiohttp might read it in another way."""
    text = unquote(word)
    return None if text in (".", "..") or "/" in text or "%" in text or "\ufffd" in text else text
