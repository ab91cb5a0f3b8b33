"""Keeps other sites' pages from using a visitor's browser against this server.

A page can send requests to any address, a loopback one too, though it cannot read the replies. So
what it sends may read, as a link does, but never draw or change. A page can also point its own name
at this machine, and then read all. So a server with `auth` unset answers only to loopback names.
"""

from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import urlsplit

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from segment_service.core.hosts import is_loopback
from segment_service.errors import ForbiddenError

from .auth import access_of
from .health import HEALTH_CHECKS
from .replies import SERVICE

FETCH_SITE = "Sec-Fetch-Site"
BROWSER_HEADERS = (FETCH_SITE, hdrs.ORIGIN, hdrs.REFERER)  # each tells where a request began


@lru_cache(maxsize=64)
def names_loopback(host_header: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False


def is_from_other_site(headers: Mapping[str, str]) -> bool:
    if site := headers.get(FETCH_SITE):
        return site not in ("same-origin", "none")  # "none": the user typed the address
    # Browsers send that header only over HTTPS and to loopback.
    if not (source := headers.get(hdrs.ORIGIN) or headers.get(hdrs.REFERER)):
        return False
    # A page can add a header only for its own site. So the dashboard passes a proxy that sets Host.
    if headers.get("X-Requested-With") == "segment-service":
        return False
    source_host = source.partition("://")[2].partition("/")[0]
    return source_host.lower() != headers.get(hdrs.HOST, "").lower()


def site_guard(app: web.Application, handler: Handler) -> Handler:
    is_local = app[SERVICE].settings.auth is None

    async def guard(request: web.Request) -> web.StreamResponse:
        headers = request.headers
        # A browser always names a host, so a request with none is from a program on this machine.
        host = headers.get(hdrs.HOST, "localhost")
        if is_local and not names_loopback(host) and request.path not in HEALTH_CHECKS:
            raise ForbiddenError(
                "with `auth` unset, this server answers only to localhost and loopback addresses",
                hint="To serve under another name, as behind a proxy, set `auth` to token or open",
            )
        if is_from_other_site(headers) and not access_of(await app.router.resolve(request)).reads:
            raise ForbiddenError("another site's page may not draw IDs or change anything here")
        return await handler(request)

    return guard
