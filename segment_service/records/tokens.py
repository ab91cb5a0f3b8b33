"""Access tokens: records in the stores, checked from a copy in memory.

Revoking is for ever. A server remembers each revocation that it has seen, in its data directory
too, and writes it back if a restore of the store has undone it.
"""

import asyncio
import logging
import secrets
from collections.abc import Collection, Iterable
from dataclasses import replace

from segment_service.core.times import LAST_MS, format_time
from segment_service.errors import AuthError, BadInputError, ForbiddenError, UnavailableError
from segment_service.stores.base import Record, RecordStore
from segment_service.stores.fields import DESCRIPTION_LENGTH, is_storable
from segment_service.system.datadir import DataDir
from segment_service.system.tasks import Background, Rounds, wait_at_most

from .revocations import Revocations
from .token_record import PREFIX, PREFIXES, SERIES_SCOPE, Token, digest_of
from .update import Value, update_record

__all__ = [
    "PREFIX",
    "Token",
    "Tokens",
    "create_token",
    "digest_of",
    "import_token",
    "list_tokens",
    "revoke_token",
]

log = logging.getLogger(__name__)

_LEAST_PAUSE = 0.1  # between reads, however many wrong tokens arrive
_LOOK_SECONDS = 2.0  # how long a request with an unknown token waits for a read


def _readable(items: dict[str, Record]) -> list[Token]:
    tokens = []
    for key, record in items.items():
        try:
            tokens.append(Token.parse(key, record.value))
        except (KeyError, TypeError, ValueError):
            log.warning("the record %r is damaged, so that token is refused", key[:27])
    return tokens


async def list_tokens(store: RecordStore) -> list[Token]:
    tokens = _readable((await store.records(*PREFIXES)).items)
    return sorted(tokens, key=lambda token: (token.created_ms, token.digest))


async def create_token(
    store: RecordStore,
    *,
    tags: Collection[str] = (),
    tag_prefixes: Collection[str] = (),
    series: Collection[str] = (),
    admin: bool = False,
    read_only: bool = False,
    name: str = "",
    lifetime_ms: int | None = None,
) -> tuple[str, Token]:
    """A new secret, and its token. With no tags, prefixes or series, it is good for them all."""
    limited = bool(tags or tag_prefixes or series)
    if admin and limited:
        raise BadInputError(
            "an admin token covers everything:"
            " give --admin, or --tag, --tag-prefix and --series, not both"
        )
    if admin and read_only:
        raise BadInputError("an admin token makes changes: give --admin or --read-only, not both")
    if "" in tag_prefixes:
        raise BadInputError("a tag prefix cannot be empty. Leave it out for a token for every tag")
    if len(name) > DESCRIPTION_LENGTH or not is_storable(name):
        raise BadInputError(f"a token's name is text of up to {DESCRIPTION_LENGTH} characters")
    now_ms = (await store.records(*PREFIXES)).now_ms
    if lifetime_ms is not None and not 0 < lifetime_ms <= LAST_MS - now_ms:
        raise BadInputError("a token must expire in the future, and before the year 10000")
    secret = f"seg_{secrets.token_hex(32)}"
    token = Token(
        digest_of(secret),
        name,
        frozenset(tags) if limited else None,
        admin,
        now_ms,
        tag_prefixes=tuple(sorted(set(tag_prefixes))),
        series=frozenset(series),
        expires_ms=None if lifetime_ms is None else now_ms + lifetime_ms,
        read_only=read_only,
    )
    if not await store.put(token.key, token.as_value(), None):
        raise UnavailableError("the store refused the token. Try again")
    return secret, token


async def import_token(
    store: RecordStore, secret: str, tags: Iterable[str], name: str = ""
) -> Token:
    """Make a secret from elsewhere good for these tags too. A revoked one stays revoked."""
    if not secret:
        raise BadInputError("a token cannot be empty")
    key, wanted = PREFIX + digest_of(secret), frozenset(tags)
    new = Token(digest_of(secret), name, wanted, False, (await store.records(key)).now_ms)

    def widen(old: Value | None) -> Value:
        token = Token.parse(key, old) if old else new
        if not token.revoked and token.tags is not None:
            token = replace(token, tags=token.tags | wanted)
        return token.as_value()

    return Token.parse(key, await update_record(store, key, widen))


async def revoke_token(store: RecordStore, id_or_secret: str) -> Token:
    digest = digest_of(id_or_secret)
    found = [t for t in await list_tokens(store) if t.id == id_or_secret or t.digest == digest]
    if not found:  # the message leaves the argument out, since it may be a secret
        raise AuthError("there is no such token. `token list` shows each one's ID")
    for token in found:
        await _mark_revoked(store, token)
    return replace(found[0], revoked=True)


async def _mark_revoked(store: RecordStore, token: Token) -> None:
    def revoke(old: Value | None) -> Value:
        return (old or token.as_value()) | {"revoked": True}

    # Even with no change, so that a rerun reaches the copies that the first run missed.
    await update_record(store, token.key, revoke, always=True)


def _not_covered(scope: str) -> ForbiddenError:
    kind = "series" if scope.startswith(SERIES_SCOPE) else "tag"
    name = scope.removeprefix(SERIES_SCOPE)[:130]
    return ForbiddenError(
        f"the token is not for {kind} {name!r}. `token create --{kind}` makes one"
    )


class Tokens:
    """A server's copy of the tokens. It outlasts any outage of the store."""

    def __init__(self, store: RecordStore, interval: float, folder: DataDir) -> None:
        self.read_at: float | None = None  # on the loop's clock
        self._store = store
        self._interval = interval
        self._valid: dict[str, Token] = {}
        self._revoked = Revocations(folder)
        self._seen: dict[str, Record] | None = None  # a reading that called for nothing
        self._store_lead_ms = 0.0  # of the store's clock over the loop's
        self._failing = False
        self._rounds = Rounds()
        self._tasks = Background()

    def allows(self, secret: str | bytes, scope: str | None) -> Token | None:
        """The token, if memory shows that it may draw from `scope`. After None, ask `check`.

        A token can expire at any moment, so keep a yes only for a fraction of a second.
        """
        token = self._valid.get(digest_of(secret))
        if token is None or token.read_only or self._has_expired(token):
            return None
        return token if token.covers(scope) else None

    async def check(
        self, secret: str | None, scope: str | None = None, *, writes: bool = False
    ) -> Token:
        """`writes` is for a call that draws, voids or edits."""
        if not secret:
            raise AuthError("a token is needed: send `Authorization: Bearer TOKEN`")
        digest, revoked = digest_of(secret), self._revoked.digests
        if digest not in self._valid and digest not in revoked and not self._failing:
            await self._look_again()
        if digest in revoked:
            raise AuthError("the token was revoked. `token create` makes a new one")
        if self.read_at is None:
            raise UnavailableError("tokens cannot be checked until a store that has them answers")
        if (token := self._valid.get(digest)) is None:
            raise AuthError("the token is not known. `token create` makes one")
        if self._has_expired(token):
            ended = format_time(token.expires_ms or 0)
            raise AuthError(f"the token expired at {ended}. `token create` makes a new one")
        if not token.covers(scope):
            raise _not_covered(str(scope))
        if writes and token.read_only:
            raise ForbiddenError("the token is read-only. `token create` makes one that is not")
        return token

    async def start(self, *, wait: bool) -> None:
        """With `wait`, give the first read a moment to end."""
        await self._revoked.sync()
        self._tasks.spawn(self._rounds.run(self._refresh, lambda: self._interval, _LEAST_PAUSE))
        if wait:
            await self._look_again()

    async def close(self) -> None:
        await self._tasks.close()

    def _has_expired(self, token: Token) -> bool:
        """By the store's clock, which is counted on from the last read."""
        return token.expires_ms is not None and token.has_expired(
            asyncio.get_running_loop().time() * 1000 + self._store_lead_ms
        )

    async def _look_again(self) -> None:
        self._rounds.wake.set()
        await wait_at_most(_LOOK_SECONDS, self._rounds.next)

    async def _refresh(self) -> None:
        try:
            await self._read()
            self._failing = False
        except Exception:  # the watch logs an outage
            self._failing = True
        known = len(self._revoked.digests)
        await self._revoked.sync()
        if len(self._revoked.digests) > known:  # the file could not be read before
            self._seen = None

    async def _read(self) -> None:
        read = await self._store.records(*PREFIXES)
        self.read_at = asyncio.get_running_loop().time()
        self._store_lead_ms = read.now_ms - self.read_at * 1000
        if read.items == self._seen:
            return
        tokens, revoked = _readable(read.items), self._revoked.digests
        revoked.update(token.digest for token in tokens if token.revoked)
        self._valid = {each.digest: each for each in tokens if each.digest not in revoked}
        revived = [each for each in tokens if each.digest in revoked and not each.revoked]
        self._seen = None if revived else read.items  # a second restore may bring this one back
        for token in revived:
            await _mark_revoked(self._store, token)
            log.warning("token %s came back with a restore, and is revoked again", token.id)
