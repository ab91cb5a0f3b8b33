"""A server's check of tokens, from a copy in memory.

Revoking is for ever. A server remembers each revocation that it has seen, in its data directory
too, and writes it back if a restore of the store has undone it.
"""

import asyncio
import logging

from segment_service.core.times import format_time
from segment_service.errors import AuthError, ForbiddenError, UnavailableError
from segment_service.stores.base import Record, RecordStore
from segment_service.system.datadir import DataDir
from segment_service.system.tasks import Background, Rounds, wait_at_most

from .tokens import PREFIX, SERIES_SCOPE, Token, digest_of, mark_revoked, readable

log = logging.getLogger(__name__)

_LEAST_PAUSE = 0.1  # between reads, however many wrong tokens arrive
_LOOK_SECONDS = 2.0  # how long a request with an unknown token waits for a read
REVOKED_FILE = "revoked-tokens"


class Revocations:
    def __init__(self, folder: DataDir) -> None:
        self.digests: set[str] = set()
        self._folder = folder
        self._saved: set[str] | None = None  # None until the file has been read
        self._failing = False

    async def sync(self) -> None:
        """Read the file once, and add what it lacks. What fails is tried again at the next call."""
        try:
            if self._saved is None:
                self._saved = set(self._folder.read(REVOKED_FILE).decode(errors="replace").split())
                self.digests |= self._saved
            if unsaved := sorted(self.digests - self._saved):
                # Appending leaves the earlier lines whole, and a torn digest matches no token.
                await self._folder.off_loop(lambda: self._folder.append(REVOKED_FILE, unsaved))
                self._saved.update(unsaved)
        except OSError as error:
            if not self._failing:
                log.error(
                    "cannot keep the revoked tokens in %s: %s. This is tried again; until it works,"
                    " a restart and a restore together could revive one",
                    *(self._folder.path / REVOKED_FILE, error),
                )
            self._failing = True
        else:
            if self._failing:
                log.info("the revoked tokens are saved again")
            self._failing = False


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
        read = await self._store.records(PREFIX)
        self.read_at = asyncio.get_running_loop().time()
        self._store_lead_ms = read.now_ms - self.read_at * 1000
        if read.items == self._seen:
            return
        tokens, revoked = readable(read.items), self._revoked.digests
        revoked.update(token.digest for token in tokens if token.revoked)
        self._valid = {each.digest: each for each in tokens if each.digest not in revoked}
        revived = [each for each in tokens if each.digest in revoked and not each.revoked]
        self._seen = None if revived else read.items  # a second restore may bring this one back
        for token in revived:
            await mark_revoked(self._store, token)
            log.warning("token %s came back with a restore, and is revoked again", token.id)
