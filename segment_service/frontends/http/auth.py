"""Who may call what. A route that says nothing needs a token for all tags, and not a read-only one.

Open mode has no middleware at all, so that issuing pays nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from segment_service.errors import AuthError, ForbiddenError, UnavailableError
from segment_service.records.tokens import Token

from .replies import SERVICE

H = TypeVar("H", bound=Handler)
TagOf = Callable[[web.Request], str | None]
Refusal = Callable[[web.Request, AuthError | UnavailableError], web.StreamResponse]

TOKEN = web.RequestKey("token", Token)  # set once the request's token has been checked

_rules: dict[Handler, "Access"] = {}


@dataclass(frozen=True)
class Access:
    """A route's rule. Use it as a decorator."""

    tag_of: TagOf | None = None  # the tag that the token must cover; if it gives None, any will do
    refusal: Refusal | None = None  # answers in place of the usual problem
    guarded: bool = True
    reads: bool = False  # it draws and changes nothing: a read-only token or a link may open it

    def __call__(self, handler: H) -> H:
        _rules[handler] = self
        return handler


def no_tag(request: web.Request) -> None:
    return None


reads_every_tag = Access(reads=True)
reads_no_tag = Access(no_tag, reads=True)
needs_no_token = Access(guarded=False, reads=True)
checks_own_token = Access(guarded=False)  # it passes the token to `Service.issue`


def access_of(match: web.UrlMappingMatchInfo) -> Access:
    """A request that matches no route gets only its 404 or 405."""
    return reads_no_tag if match.http_exception else _rules.get(match.handler) or Access()


def bearer(request: web.BaseRequest) -> str | None:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return secret.strip(" \t") if scheme.lower() == "bearer" else None


async def require_admin(request: web.Request) -> None:
    """In either mode."""
    token = request[TOKEN] = await request.app[SERVICE].tokens.check(bearer(request))
    if not token.admin:
        raise ForbiddenError("a change needs an admin token. `token create --admin` makes one")


def token_guard(app: web.Application) -> Middleware:
    tokens = app[SERVICE].tokens

    async def check(request: web.Request, rule: Access) -> Token:
        tag = rule.tag_of(request) if rule.tag_of else None
        token = await tokens.check(bearer(request), tag, writes=not rule.reads)
        if not rule.tag_of and token.tags is not None:
            raise ForbiddenError(
                "this route is about every tag, and the token is for only some. "
                "`token create` with no --tag makes one for all"
            )
        return token

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        rule = access_of(request.match_info)
        if rule.guarded:
            try:
                request[TOKEN] = await check(request, rule)
            except (AuthError, UnavailableError) as error:
                if rule.refusal:
                    return rule.refusal(request, error)
                raise
        return await handler(request)

    return guard
