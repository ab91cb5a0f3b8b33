"""Access tokens: the record that each is stored as, and making, listing and revoking them."""

import hashlib
import logging
import secrets
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field, PlainSerializer, StrictBool

from segment_service.core.times import LAST_MS
from segment_service.errors import AuthError, BadInputError, UnavailableError
from segment_service.stores.base import Record, RecordStore
from segment_service.stores.fields import DESCRIPTION_LENGTH, is_storable

from .stored import Value, decode, encode, update_record

log = logging.getLogger(__name__)

Names = Annotated[frozenset[str], PlainSerializer(lambda names: sorted(names))]

PREFIX = "token/"
SERIES_SCOPE = "series/"
_ID_LENGTH = 12


@dataclass(frozen=True, slots=True)
class Token:
    digest: Annotated[str, Field(exclude=True)]  # it is in the record's key
    name: str
    tags: Names | None  # None: every tag and every series
    admin: StrictBool
    created_ms: int
    revoked: bool = False
    tag_prefixes: tuple[str, ...] = ()
    series: Names = frozenset()
    expires_ms: int | None = None  # on the store's clock
    read_only: bool = False

    @classmethod
    def parse(cls, key: str, value: Value) -> "Token":
        return decode(cls, value | {"digest": digest_in(key)})

    @property
    def id(self) -> str:
        return self.digest[:_ID_LENGTH]

    def __str__(self) -> str:
        return f"token {self.id} ({self.name!r})" if self.name else f"token {self.id}"

    @property
    def key(self) -> str:
        return PREFIX + self.digest

    def covers(self, scope: str | None) -> bool:
        """A scope is a tag, `series/NAME`, or None for what has neither, such as a Snowflake."""
        if self.tags is None or scope is None:
            return True
        if scope.startswith(SERIES_SCOPE):
            return scope.removeprefix(SERIES_SCOPE) in self.series
        return scope in self.tags or scope.startswith(self.tag_prefixes)

    def has_expired(self, now_ms: float) -> bool:
        return self.expires_ms is not None and now_ms >= self.expires_ms


def digest_of(secret: str | bytes) -> str:
    # A fast hash is enough for 256 random bits, and every request pays for it.
    data = secret if isinstance(secret, bytes) else secret.encode(errors="surrogatepass")
    return hashlib.sha256(data).hexdigest()


def digest_in(key: str) -> str:
    return key.partition("/")[2]


def merge_tokens(one: Value, other: Value) -> Value:
    """Two copies of one token as one. A token only ever gains tags, by an import, or is revoked."""
    merged = other | one
    if other.get("revoked"):
        merged["revoked"] = True
    tags, more = one.get("tags"), other.get("tags")
    if isinstance(tags, list) and isinstance(more, list) and tags != more:
        merged["tags"] = sorted({*map(str, tags), *map(str, more)})
    return merged


def readable(items: dict[str, Record]) -> list[Token]:
    tokens = []
    for key, record in items.items():
        try:
            tokens.append(Token.parse(key, record.value))
        except (TypeError, ValueError):
            log.warning("the record %r is damaged, so that token is refused", key[:27])
    return tokens


async def list_tokens(store: RecordStore) -> list[Token]:
    tokens = readable((await store.records(PREFIX)).items)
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
    now_ms = (await store.records(PREFIX)).now_ms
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
    if not await store.put(token.key, encode(token), None):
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
        return encode(token)

    return Token.parse(key, await update_record(store, key, widen))


async def revoke_token(store: RecordStore, id_or_secret: str) -> Token:
    digest = digest_of(id_or_secret)
    found = [t for t in await list_tokens(store) if t.id == id_or_secret or t.digest == digest]
    if not found:  # the message leaves the argument out, since it may be a secret
        raise AuthError("there is no such token. `token list` shows each one's ID")
    for token in found:
        await mark_revoked(store, token)
    return replace(found[0], revoked=True)


async def mark_revoked(store: RecordStore, token: Token) -> None:
    def revoke(old: Value | None) -> Value:
        return (old or encode(token)) | {"revoked": True}

    # Even with no change, so that a rerun reaches the copies that the first run missed.
    await update_record(store, token.key, revoke, always=True)
