"""Redis: an INCRBY counter for each tag, beside a hash with the rest of its row."""

import json
import re
import secrets
import zlib
from collections.abc import Awaitable, Callable, Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from importlib.resources import files
from typing import Any

from redis import exceptions

from segment_service.errors import StoreSetupError, UnavailableError
from segment_service.stores.base import (
    BUCKETS,
    Change,
    Finding,
    Record,
    Records,
    Row,
    Rows,
    Swap,
    not_migrated,
)
from segment_service.stores.deadline import (
    LOGIN_HINT,
    SECONDS_PER_ROW,
    WITNESS_HINT,
    DeadlineStore,
    T,
    new_revision,
)
from segment_service.stores.instance import UNREADABLE, Comeback, Instance
from segment_service.stores.series import RecordVersion
from segment_service.stores.urls import StoreUrl

from .login import RedisLogin
from .series import RedisSeries

_VERSIONS = ("0001", "0002", "0003")
_MIGRATION_SECONDS = 600
_CLUSTERED = re.compile(
    r"(?i)\bmoved(error)?\b|crossslot|clusterdown|cluster mode|non local key|input keys|same slot"
)
_TEXT_FIELDS = ("biz_tag", "description", "state", "masters", "term")
_SAFE_SETTINGS = {
    "appendonly": ("yes", "a restart loses reservations"),
    "appendfsync": ("always", "a crash can lose reservations"),
    "no-appendfsync-on-rewrite": ("no", "a crash during a rewrite can lose reservations"),
}
_POLICY = "maxmemory-policy"
_POLICY_HINT = f"Set {_POLICY} to noeviction, or to a volatile-* policy, which spares our keys"
_CLUSTER_HINT = "Use a Redis that is neither in cluster mode nor serverless"


class RedisStore(DeadlineStore):
    def __init__(self, url: StoreUrl, timeout: float) -> None:
        super().__init__(url, timeout)
        self._login = RedisLogin(url, timeout)
        self._redis = self._login.client
        self._script = self._with_prelude("store.lua")
        self._series_script = self._with_prelude("series.lua")
        self.series = RedisSeries(self._run_series, self._command)

    def _with_prelude(self, name: str) -> Any:
        schema = f"local SCHEMA = '{_VERSIONS[-1]}'\n"
        return self._redis.register_script(schema + _source("prelude.lua") + _source(name))

    async def _run_series(self, call: str, series: str, ask: object) -> Any:
        arguments = [call, series, json.dumps(ask, ensure_ascii=False)]
        return await self._call(lambda: self._series_script(args=arguments), swap=call == "edit")

    async def _command(self, name: str, *arguments: object, **options: object) -> Any:
        return await self._call(lambda: getattr(self._redis, name)(*arguments, **options))

    async def _call(
        self, work: Callable[[], Awaitable[T]], extra_seconds: float = 0, *, swap: bool = False
    ) -> T:
        async def on_primary() -> T:
            await self._login.follow_primary()
            try:
                return await work()
            except exceptions.RedisError as error:
                if _is_replica(error):
                    await self._login.start_over()
                raise

        return await super()._call(on_primary, extra_seconds, swap=swap)

    async def _run(self, call: str, argument: object, extra_seconds: float = 0) -> Any:
        arguments = [call, json.dumps(argument)]
        return await self._call(
            lambda: self._script(args=arguments),
            extra_seconds,
            swap=call in ("write", "put", "swap_claims"),
        )

    def _is_disconnect(self, error: Exception) -> bool:
        return type(error) is exceptions.ConnectionError or _is_replica(error)

    def _setup_hint(self, error: Exception) -> str | None:
        if isinstance(error, exceptions.AuthenticationError):
            return LOGIN_HINT
        if isinstance(error, exceptions.NoPermissionError):
            return "Allow this user scripts, and the keys segment:*"
        if "DB index is out of range" in str(error):
            return "Correct the database's number in the store's URL"
        if _CLUSTERED.search(f"{type(error).__name__} {error}"):
            return _CLUSTER_HINT
        return None

    def _explain(self, error: Exception) -> UnavailableError:
        if found := re.search(rf"{_POLICY} is (\S+)", str(error)):  # from the prelude
            return self._may_evict(found[1])
        if found := re.search(r"the schema is (\S+)", str(error)):
            return self._wrong_schema(None if found[1] == "absent" else found[1], _VERSIONS)
        return super()._explain(error)

    def _may_evict(self, policy: str) -> StoreSetupError:
        text = f"{self.address}: {_POLICY} is {policy}, so Redis may evict a counter or a ledger"
        return StoreSetupError(text, hint=_POLICY_HINT)

    async def migrate(self, *, adopt: bool = False) -> bool:
        await self.check_schema(or_older=True)
        upgrade = self._redis.register_script(_source("upgrade.lua"))
        return bool(await self._call(upgrade, _MIGRATION_SECONDS))

    async def check_schema(self, *, or_older: bool = False) -> None:
        if (await self._info("cluster")).get("cluster_enabled"):
            text = f"{self.address} is a node of a Redis Cluster, which cannot be a store"
            raise StoreSetupError(text, hint=_CLUSTER_HINT)
        if (policy := await self._eviction_policy() or "").startswith("allkeys"):
            raise self._may_evict(policy)
        found = await self._call(lambda: self._redis.get("segment:schema"))
        self._judge_schema(found, _VERSIONS, or_older)

    async def reserve(self, known: Row, width: int, mark: int, instance: Instance) -> int | None:
        if width > known.ceiling:
            return None
        pinned = ("term", "delta", "remainder", "generation", "ceiling", "witnessed")
        ask = {
            "tag": known.biz_tag,
            "known": {name: _stored(getattr(known, name)) for name in pinned},
            "identity": instance.identity,
            "width": str(width),
            "mark": str(mark),
            "last_start": str(known.ceiling - width),
        }
        counter = await self._run("reserve", ask)
        return int(counter) if counter else None

    async def rows(
        self, *, tags: Collection[str] | None = None, buckets: Collection[int] | None = None
    ) -> Rows:
        if tags is None and buckets is None:
            buckets = range(BUCKETS)
        ask = {"tags": list(dict.fromkeys(tags or ())), "buckets": list(buckets or ())}
        found, identity, now_ms = await self._run("rows", ask)
        return Rows([_row(fields) for fields in json.loads(found)], Instance(identity, 0), now_ms)

    async def digests(self) -> dict[int, Hashable]:
        found = await self._run("digests", None)
        return dict(zip(map(int, found[::2]), found[1::2], strict=True))

    async def write(self, changes: Sequence[Change]) -> bool:
        asks = []
        for change in changes:
            old, new = change
            edits = change.edits() | {
                "revision": new_revision(),
                "bucket": zlib.crc32(new.biz_tag.encode()) % BUCKETS,
            }
            asks.append(
                {
                    "tag": new.biz_tag,
                    "revision": old is not None and str(old.revision),
                    "max_id": str(new.max_id),
                    "most_counter": str(change.most_counter),
                    "widest": str(new.widest),
                    "edits": {name: _stored(value) for name, value in edits.items()},
                }
            )
        return bool(await self._run("write", asks, len(asks) * SECONDS_PER_ROW))

    async def records(self, *prefixes: str) -> Records:
        found, identity, now_ms = await self._run("records", prefixes)
        items = {}
        for key, stored in json.loads(found).items():
            version, _, value = stored.partition(" ")
            items[key] = Record(json.loads(value), version)
        return Records(items, Instance(identity, 0), now_ms)

    async def put(self, key: str, value: dict[str, Any], version: str | None) -> Record | None:
        record = Record(value, secrets.token_hex(8))
        stored = f"{record.version} {json.dumps(value)}"
        ask = {"key": key, "version": version or False, "stored": stored}
        if (outcome := await self._run("put", ask)) < 0:
            raise not_migrated(self.address)
        return record if outcome else None

    async def claims(self, names: Collection[str]) -> dict[str, str]:
        found: dict[str, str] = json.loads(await self._run("claims", list(names)))
        return found

    async def claims_between(self, after: str, before: str, limit: int) -> dict[str, str]:
        ask = {"after": after, "before": before, "limit": str(limit)}
        return dict(sorted(json.loads(await self._run("claims_between", ask)).items()))

    async def swap_claims(self, swaps: Sequence[Swap], seal: RecordVersion) -> bool:
        asks = [[name, old or False, new] for name, old, new in swaps]
        return bool(await self._run("swap_claims", {"seal": seal, "swaps": asks}))

    async def append_claims(self, texts: Mapping[str, str], seal: RecordVersion) -> dict[str, str]:
        return dict(json.loads(await self._run("append_claims", {"seal": seal, "texts": texts})))

    async def delete_claims(self, names: Collection[str]) -> None:
        await self._run("delete_claims", list(names))

    async def how_it_came_back(self, before: Instance, now: Instance) -> Comeback:
        """Each run has a new identity. A promoted replica also keeps its old primary's stream."""
        followed = str((await self._info("replication")).get("master_replid2", UNREADABLE))
        return Comeback.REPLACEMENT if followed.strip("0") else Comeback.RESTART

    async def is_durable(self) -> bool:
        found = await self._settings()
        return all(found.get(name) == safe for name, (safe, _) in _SAFE_SETTINGS.items())

    async def _settings(self) -> dict[str, str]:
        async def read() -> dict[str, str]:
            found: dict[str, str] = {}
            with suppress(exceptions.ResponseError):  # managed services forbid CONFIG
                for name in (*_SAFE_SETTINGS, _POLICY):
                    found |= await self._redis.config_get(name)
            return found

        return await self._call(read)

    async def _info(self, section: str) -> dict[str, Any]:
        """Empty for a user who may not run INFO."""

        async def read() -> dict[str, Any]:
            with suppress(exceptions.ResponseError):
                return dict(await self._redis.info(section))
            return {}

        return await self._call(read)

    async def _eviction_policy(self) -> str | None:
        shown: str | None = (await self._info("memory")).get("maxmemory_policy")
        return shown or (await self._settings()).get(_POLICY)

    async def examine(self) -> list[Finding]:
        found = await self._settings()
        findings = []
        for name, (safe, harm) in _SAFE_SETTINGS.items():
            if name not in found:
                findings.append(Finding("note", f"{name} cannot be read", f"See that it is {safe}"))
            elif found[name] != safe:
                text = f"{name} is {found[name]}, so {harm}"
                findings.append(Finding("risk", text, f"Set {name} {safe}"))
        if not await self._eviction_policy():
            findings.append(Finding("note", f"{_POLICY} cannot be read", _POLICY_HINT))
        findings = findings or [Finding("ok", "writes are durable, and nothing is evicted")]
        if (await self.records()).instance.identity == UNREADABLE:
            text = "run_id cannot be read, so only the marks catch a restart or a failover"
            findings.append(Finding("note", text, f"Let this user run INFO. {WITNESS_HINT}"))
        elif (await self._info("replication")).get("connected_slaves"):
            text = "replication is asynchronous, so a failover relies on the rewind guard"
            findings.append(Finding("note", text, WITNESS_HINT))
        return findings + self._login.findings

    async def close(self) -> None:
        await super().close()
        await self._login.close()


def _source(name: str) -> str:
    return files(__package__).joinpath(name).read_text()


def _is_replica(error: Exception) -> bool:
    return isinstance(error, exceptions.ReadOnlyError) or "READONLY" in str(error)


def _stored(value: object) -> str | bool:
    """A field as the script takes it: text, or False to leave it out."""
    if value is None:
        return False
    return str(int(value) if isinstance(value, bool) else value)


def _row(fields: dict[str, str]) -> Row:
    values: dict[str, Any] = {
        name: text if name in _TEXT_FIELDS else int(text)
        for name, text in fields.items()
        if name in Row._fields
    }
    values |= {name: bool(values.get(name)) for name in ("disabled", "witnessed")}
    return Row(**values)
