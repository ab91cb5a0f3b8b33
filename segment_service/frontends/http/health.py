"""The health checks."""

from aiohttp import web

from segment_service.errors import BadInputError, UnavailableError

from .auth import needs_no_token
from .operations import AS_TEXT, Operation, parameter
from .replies import NO_STORE, SERVICE

routes = web.RouteTableDef()

HEALTH_CHECKS = ("/healthz", "/readyz")
_CAUSES = "The dashboard and `doctor` give the cause"
_KIND = parameter("kind", "Kinds of ID that must work, with commas between, or `all`.")
OPERATIONS = {
    "get /healthz": Operation("healthz", "The process lives", AS_TEXT),
    "get /readyz": Operation("readyz", "The server can issue IDs", AS_TEXT, (400, 503), (_KIND,)),
}


@routes.get("/healthz")
@needs_no_token
async def healthz(request: web.Request) -> web.Response:
    return web.Response(text="ok", headers=NO_STORE)


@routes.get("/readyz")
@needs_no_token
async def readyz(request: web.Request) -> web.Response:
    """It needs no token, so it never names an address.

    Servers share their stores, and so lose a kind together. If that made them all unready, a load
    balancer would cut off the kinds that still work. So only a kind that is asked for counts.
    """
    service = request.app[SERVICE]
    problems = service.problems()
    failing = sorted(problems)
    asked = {kind for given in request.query.getall("kind", ()) for kind in given.split(",")}
    if unknown := asked - {"all", *service.generators}:
        kinds = ", ".join(sorted(service.generators))
        raise BadInputError(f"there is no kind {min(unknown)[:40]!r}: use all, or any of {kinds}")
    if service.needs_token and service.tokens.read_at is None:
        raise UnavailableError("the tokens have not been read: the home store is silent")
    if not asked and not service.ready:
        raise UnavailableError(problems.get("segment", "no store gives IDs"), hint=_CAUSES)
    if lacking := [kind for kind in failing if kind in asked or "all" in asked]:
        raise UnavailableError(f"this server cannot issue {', '.join(lacking)} now", hint=_CAUSES)
    text = f"ready, except for {', '.join(failing)}" if failing else "ready"
    return web.Response(text=text, headers=NO_STORE)
