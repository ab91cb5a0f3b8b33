"""MySQL and MariaDB."""

import asyncio
import logging
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import asyncmy
import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection

from segment_service.errors import StoreSetupError
from segment_service.stores.base import BUCKETS, MIGRATE_HINT, READ_ONLY, Finding
from segment_service.stores.deadline import LOGIN_HINT, WITNESS_HINT, T
from segment_service.stores.instance import Comeback, Instance
from segment_service.stores.series import RecordVersion
from segment_service.stores.sql.connections import Work
from segment_service.stores.sql.leaf_variants import names_our_check
from segment_service.stores.sql.statements import reservation
from segment_service.stores.sql.store import SqlStore
from segment_service.stores.urls import StoreUrl

from .galera import Writer, galera_findings
from .login import MysqlLogin, error_number
from .series import MysqlSeries, sealed_rows

_TABLE = "information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'leaf_alloc'"
_PRIVILEGE_HINT = "Grant this user the privilege on the database"
_HINTS = {
    1044: "Correct the database's name in the store's URL, or grant this user access to it",
    1045: LOGIN_HINT,
    1049: "Create the database, or correct its name in the store's URL",
    1054: MIGRATE_HINT,
    1142: _PRIVILEGE_HINT,
    1146: MIGRATE_HINT,
    1419: "Set log_bin_trust_function_creators = 1 while migrating, so triggers can be made",
    1698: LOGIN_HINT,
    2061: "Without TLS, this login needs the server's RSA key. Use TLS, or add "
    "server-public-key-path=FILE or get-server-public-key=true to the store's URL",
    3159: "This server takes only TLS: set ssl-mode=REQUIRED, or stronger, in the store's URL",
}
# A NULL, a missing default, a failed CHECK or foreign key, or a value that does not fit.
_MISFITS = (1048, 1264, 1364, 1366, 1406, 1452, 3819, 4025)
_CONNECTION_LOST = (2006, 2013)
# A boot is a whole second. No server is used within its own, so the next start gets a later one.
_OUTLIVE_BOOT = (
    "DO SLEEP(LEAST(1, GREATEST(0, IFNULL(@segment_boot, 0) / 1000 + 1 - UNIX_TIMESTAMP(NOW(6)))))"
)

logging.getLogger("asyncmy").setLevel(logging.ERROR)  # it logs every note that the server sends


class MysqlStore(SqlStore):
    _NOW_MS = "ROUND(UNIX_TIMESTAMP(NOW(3)) * 1000)"
    _BOOT = "CAST(IFNULL(@segment_boot, 0) AS SIGNED)"
    _BUCKET = f"(CRC32(biz_tag) & {BUCKETS - 1})"
    # The time-out frees the locks of a node that freezes in the middle.
    _BEGIN = ("SET SESSION wait_timeout = 10", "START TRANSACTION")
    _AFTER_TRANSACTION = ("SET SESSION wait_timeout = DEFAULT",)
    _COLUMNS = (
        "SELECT column_name, data_type, is_nullable = 'NO' FROM information_schema.columns "
        "WHERE table_schema = DATABASE() AND table_name = 'leaf_alloc'"
    )
    _LOSSY_TABLES = (
        "SELECT table_name FROM information_schema.tables JOIN information_schema.engines "
        "USING (engine) WHERE table_schema = DATABASE() AND transactions <> 'YES'"
    )
    _MEND_TABLE = "ENGINE = InnoDB"
    _LOCK_SCHEMA = (
        "SET SESSION wait_timeout = 60",
        "SELECT GET_LOCK(CONCAT('segment-service ', CRC32(DATABASE())), 600)",
    )
    _UNLOCK_SCHEMA = ("SELECT RELEASE_LOCK(CONCAT('segment-service ', CRC32(DATABASE())))",)

    def __init__(self, url: StoreUrl, timeout: float) -> None:
        self._login = MysqlLogin(url, timeout)
        super().__init__(url, timeout, "mysql+asyncmy://", async_creator=self._login.connect)
        self.series = MysqlSeries(self, self._server)
        self._writer = Writer(url.address, self._login.connect)

    async def _connect(self) -> tuple[AsyncConnection, Any]:
        """The server's start is slow to read, and cannot change while a connection lasts."""
        connection, driver = await super()._connect()
        status = "information_schema" if self._is_mariadb else "performance_schema"
        try:
            # A server's own default may show writes that are then rolled back.
            await connection.exec_driver_sql(
                "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            )
            await connection.exec_driver_sql(
                "SET @segment_boot = (SELECT (UNIX_TIMESTAMP() - variable_value) * 1000 "
                f"FROM {status}.global_status WHERE variable_name = 'Uptime')"
            )
            await connection.exec_driver_sql(_OUTLIVE_BOOT)
            await self._writer.admit(driver)
        except BaseException:
            await self._discard([(connection, driver)])
            raise
        return connection, driver

    def _is_current(self, driver_connection: Any) -> bool:
        return self._writer.is_current(driver_connection)

    async def keeps_its_writer(self) -> bool:
        if not (node := self._writer.node):
            return False
        await self._discard([await self._call(self._connect)])
        return node == self._writer.node

    async def _on_connection(self, work: Work[T]) -> T:
        async def committed(connection: AsyncConnection) -> T:
            # The login overrides the settings that do this. A proxy could still undo that.
            result = await work(connection)
            if self._busy[asyncio.current_task()].get_transaction_status():
                raise StoreSetupError(
                    f"{self.address} left a transaction open, so a write may not be committed",
                    hint="Let the connection set autocommit and completion_type for itself",
                )
            return result

        return await super()._on_connection(committed)

    @property
    def _is_mariadb(self) -> bool:
        return bool(getattr(self._engine.dialect, "is_mariadb", False))

    async def how_it_came_back(self, before: Instance, now: Instance) -> Comeback:
        """OPTIMIZE TABLE and ADD INDEX renew the table's creation time."""
        if before.identity == now.identity:
            return Comeback.RESTART
        same_server = before.identity.partition("/")[0] == now.identity.partition("/")[0]
        return Comeback.UPKEEP if same_server else Comeback.REPLACEMENT

    async def is_durable(self) -> bool:
        shown: Any = await self.run(lambda each: each.exec_driver_sql("SHOW GLOBAL VARIABLES"))
        return _unsafe_settings(dict([*shown])).keys() <= {"binlog_format"}

    def _cut(self, driver_connection: Any) -> None:
        driver_connection.close()

    def _identity(self) -> sa.ColumnElement[str]:
        """The server, and when the table was made. Replicas must differ in `server_id`."""
        server = "@@server_id" if self._is_mariadb else "@@server_uuid"
        created = f"(SELECT FLOOR(UNIX_TIMESTAMP(create_time)) FROM {_TABLE})"
        identity = f"CONVERT(CONCAT({server}, '/', IFNULL({created}, '?')) USING ascii)"
        return sa.literal_column(identity, sa.String)

    @cached_property
    def _reservation(self) -> sa.Update:
        return reservation(self._server(), sa.func.last_insert_id(sa.text("max_id + :width")))

    async def _add_to_counter(
        self, connection: AsyncConnection, values: dict[str, Any]
    ) -> int | None:
        # There is no RETURNING, so the statement leaves its result in the connection. The
        # driver's `lastrowid` cannot serve: on a table with triggers, MariaDB sends 0 there.
        if (await connection.execute(self._reservation, values)).rowcount != 1:
            return None
        counter: int = await connection.scalar(sa.select(sa.func.last_insert_id())) or 0
        if counter < values["mark"] + values["width"]:
            raise StoreSetupError(
                f"{self.address} did not return the counter",
                hint="Connect without a proxy that shares one connection among clients",
            )
        return counter

    async def append_claims(self, texts: Mapping[str, str], seal: RecordVersion) -> dict[str, str]:
        given, values = sealed_rows(("claim", "more"), sorted(texts.items()), seal)
        names = ", ".join(["%s"] * len(texts))
        statements = (
            "INSERT INTO segment_claim (name, entry) SELECT claim, CONCAT('{}', more) "
            f"FROM {given} ON DUPLICATE KEY UPDATE entry = CONCAT(entry, given.more); "
            f"SELECT name, entry FROM segment_claim WHERE name IN ({names})"
        )

        async def work(connection: AsyncConnection) -> dict[str, str]:
            # There is no RETURNING, and only the driver can send two statements at once.
            driver = self._busy[asyncio.current_task()]
            try:
                cursor = driver.cursor()
                await cursor.execute(statements, (*values, *texts))
                await cursor.nextset()
                return dict(await cursor.fetchall())
            except asyncmy.errors.MySQLError as error:
                lost = error_number(error) in _CONNECTION_LOST
                raise DBAPIError(statements, None, error, connection_invalidated=lost) from None

        return await self.run(work)

    def _is_conflict(self, error: DBAPIError) -> bool:
        return error_number(error) in (1020, 1213)

    def _is_misfit(self, error: DBAPIError) -> bool:
        return error_number(error) in _MISFITS and not names_our_check(error)

    def _setup_hint(self, error: Exception) -> str | None:
        return _HINTS.get(error_number(error))

    async def examine(self) -> list[Finding]:
        async def read(connection: AsyncConnection) -> tuple[dict[str, str], Any]:
            names: Any = await connection.exec_driver_sql("SHOW GLOBAL VARIABLES")
            status: Any = await connection.exec_driver_sql("SHOW GLOBAL STATUS")
            table = await connection.exec_driver_sql(f"SELECT create_time FROM {_TABLE}")
            return dict([*names, *status]), table.scalar()

        variables, created = await self.run(read)
        findings = [
            Finding(
                "risk",
                f"{name} is {variables[name]}, so a crash or a failover can lose reservations",
                f"Set {name} = {safe}",
            )
            for name, safe in _unsafe_settings(variables).items()
        ]
        findings = findings or [Finding("ok", "commits are durable")]
        if variables.get("read_only") == "ON":
            findings.append(READ_ONLY)
        if variables.get("wsrep_on") == "ON":
            findings += galera_findings(variables)
        elif variables.get("log_bin") == "ON":
            findings += _replication(variables)
        if "aurora_version" in variables:
            text = "Aurora's Backtrack keeps the server's identity, so the rewind guard can miss it"
            findings.append(Finding("note", text, WITNESS_HINT))
        elif created is None:
            text = "the table's creation time cannot be read; only the marks catch a restore"
            findings.append(Finding("note", text, WITNESS_HINT))
        return findings + self._login.findings


def _unsafe_settings(variables: dict[str, str]) -> dict[str, str]:
    """Each with the value that it should have."""
    wanted = {"innodb_flush_log_at_trx_commit": ("1", "3")}
    if variables.get("log_bin") == "ON":
        wanted |= {"sync_binlog": ("1", "1"), "binlog_format": ("ROW", "MIXED")}
    return {name: ok[0] for name, ok in wanted.items() if variables.get(name, ok[0]) not in ok}


def _replication(variables: dict[str, str]) -> list[Finding]:
    """`variables` holds the status counters too."""
    for role in ("master", "source"):
        if variables.get(f"rpl_semi_sync_{role}_enabled") != "ON":
            continue
        if variables.get(f"Rpl_semi_sync_{role}_clients") == "0":
            fault = "has no replica"
        elif variables.get(f"Rpl_semi_sync_{role}_status") == "OFF":
            fault = "has timed out"
        else:
            return [Finding("ok", "replication is semi-synchronous")]
        text = f"semi-synchronous replication {fault}, so commits stall or reach no replica"
        return [Finding("risk", text, "Connect a semi-synchronous replica, and let it catch up")]
    text = "replication is asynchronous, so a failover relies on the rewind guard"
    return [Finding("note", text, "Turn on semi-synchronous replication")]
