"""Errors as application/problem+json (RFC 9457)."""

import json
import logging
from http import HTTPStatus

from aiohttp import web
from aiohttp.typedefs import Handler

from segment_service.errors import SegmentServiceError

from .replies import NO_STORE

log = logging.getLogger(__name__)

_CODES = {404: "not_found", 405: "method_not_allowed"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
ERROR_CODE = web.ResponseKey("error_code", str)


def as_error(reply: web.Response, code: str) -> web.Response:
    """Have the reply counted as an error, whatever its form and status."""
    reply[ERROR_CODE] = code
    return reply


def problem(status: int, code: str, detail: str) -> web.Response:
    body = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "code": code,
        "detail": detail,
    }
    reply = web.Response(
        status=status,
        body=json.dumps(body).encode(),
        content_type="application/problem+json",
        headers=NO_STORE | _HEADERS.get(status, {}),
    )
    return as_error(reply, code)


@web.middleware
async def problems(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except SegmentServiceError as error:
        return problem(error.status, error.code, str(error))
    except web.HTTPClientError as error:
        detail = "there is no such route" if error.status == 404 else error.text or error.reason
        reply = problem(error.status, _CODES.get(error.status, "bad_request"), detail)
        if "Allow" in error.headers:
            reply.headers["Allow"] = error.headers["Allow"]
        return reply
    except (web.HTTPException, ConnectionError):
        raise
    except Exception:
        log.exception("%s %r broke", request.method, request.path)
        return problem(500, "internal", "an internal error; the server's log has the cause")
