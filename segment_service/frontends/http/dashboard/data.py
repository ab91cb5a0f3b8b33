"""The dashboard: one page with nothing in it but code, and the data that the code asks for."""

import base64
import hashlib
import re
import time
from collections.abc import Sequence
from functools import cache
from html import escape
from importlib.resources import files
from typing import Any

from aiohttp import web

from segment_service import __version__
from segment_service.admin.table import describe
from segment_service.cluster.cluster import Cluster
from segment_service.core.decode import TYPEID
from segment_service.errors import AuthError, BadInputError, UnavailableError
from segment_service.frontends.http.auth import Access, reads_every_tag
from segment_service.frontends.http.compat.spring import mapped, path_parts
from segment_service.frontends.http.operations import INTEGER, STRING, Operation, as_json, parameter
from segment_service.frontends.http.problems import as_error, problem
from segment_service.frontends.http.replies import NO_STORE, SERVICE, SNAPSHOTS, SURVEYOR
from segment_service.frontends.http.survey import differences_of
from segment_service.node.callers import REQUEST_ERRORS, TOKEN_IDS
from segment_service.node.merging import merge
from segment_service.node.stats import Snapshot, TagStats, room
from segment_service.settings.generators import known_layouts

from .listing import ORDERS, Listings
from .notices import failure_of, named_tags, summary

routes = web.RouteTableDef()
leaf_routes = web.RouteTableDef()

LISTINGS = web.AppKey("listings", Listings)
PAGE_SIZE = 50
_TOKENS_SHOWN = 10
_SCRIPTS = (
    "format",
    "server",
    "panels",
    "table",
    "forms",
    "editor",
    "series",
    "series-changes",
    "main",
)

_LISTING = (
    parameter("search", "Part of a name or a description."),
    parameter("order", "What comes first.", {**STRING, "enum": list(ORDERS)}),
    parameter("page", "Counts from 1.", {**INTEGER, "minimum": 1, "maximum": 10**9 - 1}),
)
OPERATIONS = {
    "get /": Operation("dashboard", "The dashboard", {"text/html": {"schema": STRING}}),
    "get /dashboard.json": Operation(
        "dashboardData", "Its form may change", as_json({"type": "object"}), (400,), _LISTING
    ),
}


@cache
def _shell() -> tuple[str, dict[str, str]]:
    """Style and code are inline, since under `auth = "token"` a browser could fetch neither."""
    folder = files(__package__) / "page"
    style = (folder / "style.css").read_text("utf-8")
    script = "".join((folder / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    html = (folder / "index.html").read_text("utf-8")
    html = html.replace("/*style*/", style).replace("/*script*/", script)
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
    return html, {"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff"}


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _page(table: str = "") -> web.Response:
    html, headers = _shell()
    text = html.replace("<!--table-->", table)
    return web.Response(text=text, content_type="text/html", headers=headers | NO_STORE)


def _ask_for_token(request: web.Request, error: AuthError | UnavailableError) -> web.Response:
    """A browser gets the empty page, under the refusal's status, and the page asks for a token."""
    refusal = problem(error.status, error.code, str(error))
    if "text/html" not in request.headers.get("Accept", ""):
        return refusal
    reply = _page()
    reply.set_status(refusal.status)
    for name, value in refusal.headers.items():
        reply.headers.setdefault(name, value)
    return as_error(reply, error.code)


@routes.get("/")
@Access(refusal=_ask_for_token, reads=True)
async def dashboard(request: web.Request) -> web.Response:
    return _page()


@routes.get("/dashboard.json")
@reads_every_tag
async def dashboard_data(request: web.Request) -> web.Response:
    return web.json_response(await _data(request), headers=NO_STORE)


@mapped(leaf_routes, "/cache")
@mapped(leaf_routes, "/db")
@Access(refusal=_ask_for_token, reads=True)
async def leaf_table(request: web.Request) -> web.Response:
    """The dashboard, with a plain table in it for readers that run no scripts."""
    data = await _data(request)
    lines: list[Sequence[object]]
    if path_parts(request)[0].startswith("db"):
        keys = ("store", "max_id", "step", "delta", "remainder")
        lines = [("tag", *keys, "description")]
        for tag in data["tags"]:
            text = tag["description"] or ""
            lines += [(tag["name"], *(row[key] for key in keys), text) for row in tag["stores"]]
    else:
        lines = [("tag", "segment", "left", "next", "issued")]
        fields = ("name", "size", "left", "queued", "issued")
        lines += [[tag[key] for key in fields] for tag in data["tags"]]
    rows = ("".join(f"<td>{escape(str(cell))}</td>" for cell in line) for line in lines)
    caption = f"<caption>Page {data['page']} of {data['pages']}; add ?page=N</caption>"
    return _page(f"<table>{caption}<tr>{'</tr><tr>'.join(rows)}</tr></table>")


async def _data(request: web.Request) -> dict[str, Any]:
    service, gather = request.app[SERVICE], request.app[SNAPSHOTS]
    order, asked = request.query.get("order", ORDERS[0]), request.query.get("page", "1")
    if order not in ORDERS:
        raise BadInputError(f"order must be one of {', '.join(ORDERS)}")
    if not re.fullmatch("[1-9][0-9]{0,8}", asked):
        raise BadInputError("page must be a whole number from 1 to 999999999")
    survey, search = await request.app[SURVEYOR].latest(), request.query.get("search", "")
    listing = await request.app[LISTINGS].find(search, order, gather, survey)
    pages = max(1, -(-len(listing.names) // PAGE_SIZE))
    page = min(int(asked), pages)
    names = listing.names[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
    suspects = named_tags(survey, listing.failing)
    state = await merge(await gather([*names, *suspects]))
    fresh = state["tags"]
    generators = service.settings.snowflake  # the default one is first
    return {
        "version": __version__,
        "now": time.time(),
        "ready": state["ready"],
        "health": summary(state, service.settings.workers, survey, suspects, service.cluster),
        "workers": state["workers"],
        "protection": state["protection"],
        "witnesses": state["witnesses"],
        "tokens": _most_first(state, TOKEN_IDS)[:_TOKENS_SHOWN],
        "errors": _most_first(state, REQUEST_ERRORS),
        "layouts": [*dict.fromkeys([*generators, *known_layouts(generators), TYPEID])],
        "loads": sum(state["loads"]),
        "load_seconds": state["load_seconds"],
        "stores": state["stores"],
        "leases": [lease | {"issued": str(lease["issued"])} for lease in state["snowflakes"]],
        "tags_read": any(each.table.scanned for each in service.cluster.roster.members),
        "total": listing.total,
        "in_use": len(listing.rates) + sum(tag not in listing.rates for tag in fresh),
        "rate": state["rate"],
        "shortest": listing.shortest,
        "matches": len(listing.names),
        "page": page,
        "pages": pages,
        "tags": [
            _tag(name, fresh.get(name, TagStats()), service.cluster)
            for name in names
            if service.cluster.rows(name)
        ],
    }


def _most_first(state: Snapshot, metric: str) -> list[dict[str, str]]:
    samples = [each for each in state["samples"] if each.name == metric and each.value]
    samples.sort(key=lambda each: -each.value)
    return [each.labels | {"count": str(each.value)} for each in samples]


def _tag(name: str, stats: TagStats, cluster: Cluster) -> dict[str, Any]:
    rows = cluster.rows(name)
    headroom, used = room(rows)
    differences, failure = differences_of(name, cluster), failure_of(name, stats, cluster)
    counts = {
        "issued": stats.issued + stats.sequenced,
        "size": stats.size,
        "left": stats.left,
        "queued": stats.queued,
        "headroom": headroom,
    }
    return {
        **describe(name, rows),
        **{key: str(count) for key, count in counts.items()},
        "differences": [str(each) for each in differences],
        "differing": [each.field for each in differences],
        "failure": failure and failure._asdict(),
        "sequenced": bool(stats.sequenced),
        "buffered": stats.buffered,
        "rate": stats.rate,
        "seconds": stats.seconds,
        "problem": stats.problem,
        "used": used,
    }
