"""What Leaf's and TinyID's routes share: both peers are Spring applications, with its habits."""

import json
import re
import time
from collections.abc import Callable, Mapping
from http import HTTPStatus
from urllib.parse import unquote

from aiohttp import web
from aiohttp.typedefs import Handler

from segment_service.frontends.http.auth import needs_no_token
from segment_service.frontends.http.problems import as_error
from segment_service.frontends.http.replies import NO_STORE, TAG

TEXT_HEADERS = {"Content-Type": "text/plain;charset=UTF-8", **NO_STORE}
JSON_HEADERS = {"Content-Type": "application/json;charset=UTF-8", **NO_STORE}
MISSING_PARAMETER = "org.springframework.web.bind.MissingServletRequestParameterException"
WRONG_TYPE = "org.springframework.web.method.annotation.MethodArgumentTypeMismatchException"
_PATH_PARAMETERS = "(?:;[^/]*)?"  # such as ;jsessionid=1


def mapped(routes: web.RouteTableDef, path: str) -> Callable[[Handler], Handler]:
    """For every method, and every spelling of the path that Spring takes for it."""

    def register(handler: Handler) -> Handler:
        for each in (path, _spellings(path)):  # the exact path is the quicker to find
            routes.route("OPTIONS", each)(_options)
            routes.route("*", each)(handler)
        return handler

    return register


def _spellings(path: str) -> str:
    """Slashes may be doubled or end the path, and a fixed last part may have a suffix (`.json`)."""
    fixed = path.removesuffix(TAG).strip("/").split("/")
    start = f"{_PATH_PARAMETERS}/+".join(map(re.escape, fixed))
    end = (
        f"{_PATH_PARAMETERS}/+[^/]+" if path.endswith(TAG) else rf"(?:\.[^/;]*)?{_PATH_PARAMETERS}"
    )
    return f"/{{spelling:/*{start}{end}/*}}"


@needs_no_token
async def _options(request: web.Request) -> web.Response:
    return web.Response(headers={"Allow": "GET,HEAD,POST,PUT,PATCH,DELETE,OPTIONS"})


def path_parts(request: web.Request) -> list[str]:
    """Decoded last, so that an escaped semicolon or slash stays in its part."""
    return [unquote(each.partition(";")[0]) for each in request.rel_url.raw_path.split("/") if each]


async def parameters(request: web.Request) -> Mapping[str, str]:
    """Those of the query and of a form. Of several with one name, the first counts."""
    if not request.body_exists:
        return request.query
    try:
        form = await request.post()
    except (ValueError, LookupError, AssertionError):  # aiohttp asserts on a bad multipart body
        raise web.HTTPBadRequest(text="the form in the body cannot be read") from None
    given = [*request.query.items(), *form.items()]
    return {name: value for name, value in reversed(given) if isinstance(value, str)}


def json_reply(body: object, status: int = 200) -> web.Response:
    text = json.dumps(body, separators=(",", ":"))
    return web.Response(status=status, body=text.encode(), headers=JSON_HEADERS)


def error_reply(
    request: web.Request, status: int, code: str, exception: str, message: str, **more: str
) -> web.Response:
    """`code` is ours, and `exception` the Java class that the peer would have thrown."""
    body = {
        "timestamp": time.time_ns() // 1_000_000,
        "status": status,
        "error": HTTPStatus(status).phrase,
        "exception": exception,
        "message": message,
        "path": request.rel_url.raw_path,
    }
    return as_error(json_reply(body | more, status), code)
