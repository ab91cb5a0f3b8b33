"""PostgreSQL, directly or through PgBouncer in transaction mode."""

import asyncio
import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import asyncpg
import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection

from segment_service.errors import UnavailableError
from segment_service.stores.base import BUCKETS, MIGRATE_HINT, READ_ONLY, STORE_KEY, Finding, Swap
from segment_service.stores.deadline import LOGIN_HINT, WITNESS_HINT, T
from segment_service.stores.instance import Comeback, Instance
from segment_service.stores.series import RecordVersion
from segment_service.stores.sql.connections import Work
from segment_service.stores.sql.leaf_variants import names_our_check
from segment_service.stores.sql.schema import leaf_alloc
from segment_service.stores.sql.statements import reservation, shared_reservation
from segment_service.stores.sql.store import SqlStore
from segment_service.stores.urls import StoreUrl

from .batching import SharedReservations, Values
from .hosts import OneHost, SeveralHosts
from .login import PostgresqlLogin
from .series import PostgresqlSeries

# Every write evaluates this. For that transaction alone, it strengthens a weak synchronous_commit,
# and lets through the warning that tells of a commit which no replica has confirmed.
_DURABLE = (
    "concat(set_config('client_min_messages', 'warning', true), "
    "CASE WHEN current_setting('synchronous_commit') IN ('off', 'local') "
    "THEN set_config('synchronous_commit', 'on', true) END)"
)
# The lock makes a change of the seal wait for the claims that rely on it.
_SEALED = (
    "EXISTS (SELECT FROM segment_record WHERE name = $2 AND revision = $3 FOR SHARE) "
    f"AND {_DURABLE} IS NOT NULL"
)
_READ_CLAIMS = (
    "SELECT json_object_agg(name, entry)::text FROM segment_claim WHERE name = ANY($1::text[])"
)
_APPEND_CLAIMS = f"""
WITH appended AS (
    INSERT INTO segment_claim AS stored (name, entry)
    SELECT key, '{{}}' || value FROM json_each_text($1::text::json) WHERE {_SEALED}
    ON CONFLICT (name) DO UPDATE SET entry = stored.entry || substr(excluded.entry, 3)
    RETURNING name, entry
) SELECT json_object_agg(name, entry)::text FROM appended
"""
_SWAP_CLAIMS = f"""
WITH found AS (
    SELECT name, new || substr(entry, length(old) + 1) AS entry
    FROM unnest($1::text[], $4::text[], $5::text[]) AS swap (name, old, new)
    JOIN segment_claim USING (name)
    WHERE name = ANY($1) AND starts_with(entry, old) AND {_SEALED}
    ORDER BY name COLLATE "C" FOR UPDATE OF segment_claim
) UPDATE segment_claim AS stored SET entry = found.entry FROM found
WHERE stored.name = found.name AND stored.name = ANY($1)
    AND (SELECT count(*) FROM found) = cardinality($1)
RETURNING true
"""
_IS_UPGRADED = (  # the store's first record is older than the table that holds it
    "SELECT age(stored.xmin) > age(made.xmin) FROM segment_record AS stored, pg_type AS made "
    f"WHERE stored.name = '{STORE_KEY}' AND made.typrelid = 'segment_record'::regclass"
)
_HAS_PATRONI = "EXISTS (SELECT FROM pg_stat_activity WHERE application_name LIKE 'Patroni%')"
_IS_NEON = "current_setting('neon.timeline_id', true) IS NOT NULL"
_FLUSHES = f"current_setting('fsync') = 'on' OR {_IS_NEON}"  # Neon's log is on other machines
_HINTS = {
    "28000": LOGIN_HINT,
    "28P01": LOGIN_HINT,
    "3D000": "Create the database, or correct its name in the store's URL",
    "3F000": "Create the schema, or correct search_path in the store's URL",
    "42501": "Grant this role the privilege, or connect as the tables' owner",
    "42703": MIGRATE_HINT,
    "42704": "Take that parameter out of the store's URL",
    "42P01": MIGRATE_HINT,
    "42883": MIGRATE_HINT,
}


class PostgresqlStore(SqlStore):
    _NOW_MS = "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS bigint)"
    _BOOT = "CAST(extract(epoch FROM pg_postmaster_start_time()) * 1000 AS bigint)"
    _MAKE_DURABLE = _DURABLE
    _BUCKET = f"(hashtext(biz_tag) & {BUCKETS - 1})"
    _BEGIN = (
        "BEGIN ISOLATION LEVEL READ COMMITTED",
        # The time-out frees the locks of a node that freezes in the middle.
        f"SELECT {_DURABLE}, set_config('idle_in_transaction_session_timeout', '10s', true)",
    )
    _COLUMNS = (
        "SELECT attname, format_type(atttypid, NULL), attnotnull FROM pg_attribute "
        "WHERE attrelid = to_regclass('leaf_alloc')"
    )
    _LOSSY_TABLES = (
        "SELECT relname FROM pg_class WHERE relpersistence = 'u' AND pg_table_is_visible(oid)"
    )
    _MEND_TABLE = "SET LOGGED"
    _LOCK_SCHEMA = (
        "SET LOCAL idle_in_transaction_session_timeout = '60s'",
        "SELECT pg_advisory_xact_lock(hashtext('segment-service migrate'))",
    )

    def __init__(self, url: StoreUrl, timeout: float) -> None:
        super().__init__(
            url,
            timeout,
            "postgresql+asyncpg://",
            connect_args={
                "async_creator_fn": self._connect_to_primary,
                # Unnamed statements are the only ones that every PgBouncer can pass on.
                "prepared_statement_cache_size": 0,
                "prepared_statement_name_func": lambda: "",
            },
        )
        self._login = PostgresqlLogin(url, timeout)
        self._hosts = (
            SeveralHosts(self._login, timeout, self._explain)
            if len(url.hosts) > 1
            else OneHost(self._login)
        )
        self._warnings = 0
        self._reservation = reservation(self._server()).returning(
            leaf_alloc.c.max_id, sa.literal_column(_DURABLE, sa.String)
        )
        self._shared_reservation = shared_reservation(self._server()).returning(
            leaf_alloc.c.biz_tag, leaf_alloc.c.max_id, sa.literal_column(_DURABLE, sa.String)
        )
        self._reservations = SharedReservations(super()._reserve, self._reserve_many)
        self.series = PostgresqlSeries(self, self._server, self._fetch_value, _SEALED)

    async def _reserve(self, values: Values) -> int | None:
        return await self._reservations.reserve(values)

    async def _reserve_many(self, batch: list[Values]) -> dict[str, int]:
        statement, values = self._shared_reservation, {"batch": json.dumps(batch)}
        found = await self.run(lambda connection: connection.execute(statement, values))
        return {tag: counter for tag, counter, _ in found}

    async def claims(self, names: Collection[str]) -> dict[str, str]:
        return dict(json.loads(await self._fetch_value(_READ_CLAIMS, list(names)) or "{}"))

    async def append_claims(self, texts: Mapping[str, str], seal: RecordVersion) -> dict[str, str]:
        ordered = json.dumps(texts, sort_keys=True)  # so none deadlock
        return dict(json.loads(await self._fetch_value(_APPEND_CLAIMS, ordered, *seal) or "{}"))

    async def swap_claims(self, swaps: Sequence[Swap], seal: RecordVersion) -> bool:
        if not swaps or not all(each.old for each in swaps):
            return await super().swap_claims(swaps, seal)
        names, olds, news = zip(*swaps, strict=True)
        return bool(await self._fetch_value(_SWAP_CLAIMS, names, *seal, olds, news))

    async def _connect_to_primary(self) -> Any:
        connection = await self._hosts.connect()
        connection.add_log_listener(self._on_notice)
        return connection

    def _on_notice(self, _connection: object, notice: Any) -> None:
        self._warnings += notice.severity_en == "WARNING"

    async def _on_connection(self, work: Work[T]) -> T:
        async def unwarned(connection: AsyncConnection) -> T:
            # A commit that is cancelled while it waits for its replica succeeds, with a warning.
            before = self._warnings
            result = await work(connection)
            if self._warnings != before:
                raise UnavailableError(
                    f"{self.address}: the server sent a warning, so a commit may not be replicated"
                )
            return result

        primary = await self._hosts.primary()
        result = await super()._on_connection(unwarned)
        if await self._hosts.primary() != primary:
            raise UnavailableError(f"{self.address}: the primary changed during a call")
        return result

    async def _fetch_value(self, query: str, *values: object) -> Any:
        """As `run`, for a hot query: straight through asyncpg, and in one round trip.

        None if the query breaks a key.
        """

        async def work(connection: AsyncConnection) -> Any:
            driver = self._busy[asyncio.current_task()]
            try:
                if (statement := connection.info.get(query)) is None:
                    # This asks only for the types. The server gets the text with every call.
                    statement = connection.info[query] = await driver.prepare(query, name="")
                return await statement.fetchval(*values)
            except asyncpg.UniqueViolationError:
                return None
            except (asyncpg.PostgresError, asyncpg.InterfaceError) as error:
                raise DBAPIError(
                    query, None, error, connection_invalidated=driver.is_closed()
                ) from None

        return await self.run(work)

    def _is_current(self, driver_connection: Any) -> bool:
        return self._hosts.is_current(driver_connection)

    async def close(self) -> None:
        await self._reservations.close()
        await super().close()
        await self._hosts.close()

    def _cut(self, driver_connection: Any) -> None:
        driver_connection.terminate()

    def _identity(self) -> sa.ColumnElement[str]:
        return sa.literal_column("segment_identity()", sa.String)

    async def _add_to_counter(
        self, connection: AsyncConnection, values: dict[str, Any]
    ) -> int | None:
        # No BEGIN: a node that froze inside a transaction would lock the row for all the others.
        while True:
            try:
                counter: int | None = await connection.scalar(self._reservation, values)
            except DBAPIError as error:
                if not self._is_conflict(error):
                    raise
            else:
                return counter

    def _is_conflict(self, error: DBAPIError) -> bool:
        return _sqlstate(error) in ("40001", "40P01")

    def _is_misfit(self, error: DBAPIError) -> bool:
        state = _sqlstate(error)
        return state in ("22001", "23502", "23503", "23514") and not names_our_check(error)

    def _setup_hint(self, error: Exception) -> str | None:
        # A missing socket is a server that is down; any other missing file is a certificate.
        over_tcp = not any(name.startswith("/") for name, _ in self.url.hosts)
        if isinstance(error, asyncpg.ClientConfigurationError) or (
            isinstance(error, FileNotFoundError) and over_tcp
        ):
            return "Correct the store's URL"
        return _HINTS.get(_sqlstate(error))

    async def how_it_came_back(self, before: Instance, now: Instance) -> Comeback:
        """`pg_upgrade` makes a new cluster around the same files. A restore writes rows anew."""
        old, new = (each.identity.split("/") for each in (before, now))
        is_new_cluster = old[0] != new[0] and old[2:] == new[2:]  # with the table's old OID
        if is_new_cluster and await self.run(lambda each: each.scalar(sa.text(_IS_UPGRADED))):
            return Comeback.UPKEEP
        return await super().how_it_came_back(before, now)

    async def is_durable(self) -> bool:
        query = sa.text(f"SELECT {_FLUSHES}")
        return bool(await self.run(lambda connection: connection.scalar(query)))

    async def examine(self) -> list[Finding]:
        query = sa.text(
            f"SELECT {_FLUSHES}, current_setting('synchronous_commit'), "
            "current_setting('synchronous_standby_names'), segment_identity(), "
            "(SELECT count(*) FROM pg_stat_replication), "
            f"{_IS_NEON}, to_regproc('aurora_version') IS NOT NULL, {_HAS_PATRONI}, "
            "current_setting('transaction_read_only') = 'on'"
        )
        result = await self.run(lambda connection: connection.execute(query))
        flushes, commit, standbys, identity, replicas, neon, aurora, patroni, read_only = (
            result.one()
        )
        findings = [READ_ONLY] * read_only
        if not flushes:
            findings.append(Finding("risk", "fsync is off", "Set fsync = on"))
        else:
            forced = f" (synchronous_commit = {commit} is overridden)" * (commit == "off")
            findings.append(Finding("ok", f"commits are durable{forced}"))
        if patroni and replicas:
            findings.append(Finding("ok", f"Patroni manages it, with {replicas} standby(s)"))
        elif patroni:
            text = "Patroni manages it, but no standby streams, so none could take over"
            findings.append(Finding("note", text, "See `patronictl list`"))
        if standbys:
            findings.append(Finding("ok", "replication is synchronous"))
        elif replicas:
            text = "replication is asynchronous, so a failover relies on the rewind guard"
            setting = "Patroni's synchronous_mode" if patroni else "synchronous_standby_names"
            findings.append(Finding("note", text, f"Set {setting}"))
        return findings + _weak_identity(identity, neon, aurora) + self._login.findings


def _weak_identity(identity: str, neon: bool, aurora: bool) -> list[Finding]:
    if neon or aurora:
        text = (
            "on Neon a restore keeps the server's identity"
            if neon
            else "on Aurora the server's identity may not show a failover or a restore"
        )
        return [Finding("note", f"{text}, so the rewind guard can miss it", WITNESS_HINT)]
    parts = {
        "system identifier": "pg_control_system",
        "timeline": "pg_walfile_name and pg_current_wal_lsn",
    }
    return [
        Finding(
            "note",
            f"the {name} cannot be read, so the rewind guard can miss a failover or a restore",
            f"Let the tables' owner execute {functions}. {WITNESS_HINT}",
        )
        for part, (name, functions) in zip(identity.split("/"), parts.items(), strict=False)
        if part == "?"
    ]


def _sqlstate(error: Exception) -> str:
    return getattr(getattr(error, "orig", error), "sqlstate", None) or ""
