"""One access token, and the record that it is stored as.

Servers of the first release read only `token/`, and ignore fields that they do not know. So a
scope that they do not know leaves `tags` a list, which they read as narrower, and a token that
expires is stored under another prefix, where they do not find it.
"""

import hashlib
from dataclasses import dataclass

from .update import Value

PREFIX = "token/"
EXPIRING_PREFIX = "expiring-token/"
PREFIXES = (PREFIX, EXPIRING_PREFIX)
SERIES_SCOPE = "series/"
_ID_LENGTH = 12


@dataclass(frozen=True, slots=True)
class Token:
    digest: str
    name: str
    tags: frozenset[str] | None  # None: every tag and every series
    admin: bool
    created_ms: int
    revoked: bool = False
    tag_prefixes: tuple[str, ...] = ()
    series: frozenset[str] = frozenset()
    expires_ms: int | None = None  # on the store's clock
    read_only: bool = False

    @classmethod
    def parse(cls, key: str, value: Value) -> "Token":
        return cls(
            digest_in(key),
            value["name"],
            None if value["tags"] is None else frozenset(value["tags"]),
            value["admin"] is True,
            value["created_ms"],
            bool(value["revoked"]),
            tuple(map(str, value.get("tag_prefixes", ()))),
            frozenset(value.get("series", ())),
            int(value["expires_ms"]) if key.startswith(EXPIRING_PREFIX) else None,
            bool(value.get("read_only")),
        )

    @property
    def id(self) -> str:
        return self.digest[:_ID_LENGTH]

    def __str__(self) -> str:
        return f"token {self.id} ({self.name!r})" if self.name else f"token {self.id}"

    @property
    def key(self) -> str:
        return (PREFIX if self.expires_ms is None else EXPIRING_PREFIX) + self.digest

    def covers(self, scope: str | None) -> bool:
        """A scope is a tag, `series/NAME`, or None for what has neither, such as a Snowflake."""
        if self.tags is None or scope is None:
            return True
        if scope.startswith(SERIES_SCOPE):
            return scope.removeprefix(SERIES_SCOPE) in self.series
        return scope in self.tags or scope.startswith(self.tag_prefixes)

    def has_expired(self, now_ms: float) -> bool:
        return self.expires_ms is not None and now_ms >= self.expires_ms

    def as_value(self) -> Value:
        optional = {
            "tag_prefixes": list(self.tag_prefixes),
            "series": sorted(self.series),
            "expires_ms": self.expires_ms,
            "read_only": self.read_only,
        }
        return {
            "name": self.name,
            "tags": None if self.tags is None else sorted(self.tags),
            "admin": self.admin,
            "created_ms": self.created_ms,
            "revoked": self.revoked,
        } | {field: value for field, value in optional.items() if value}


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
