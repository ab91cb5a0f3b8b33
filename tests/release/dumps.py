"""A store's contents as text, and back. Loading needs no database's client program."""

import contextlib
import json
import os
import re
import sqlite3

import redis

from tests.support.postgres import pg_dump
from tests.support.redis_server import redis_command
from tests.support.sql import sql, sqlite_path

_BETWEEN_STATEMENTS = r";\n\n+(?=\S)"  # a function's body is indented


def dump(url: str) -> str:
    """SQL statements; for Redis, one command to a line, as a JSON array."""
    if url.startswith("redis"):
        return "".join(json.dumps(command) + "\n" for command in _redis_commands(url))
    dumpers = {"sqlite": _sqlite, "postgresql": _postgres}
    statements = dumpers.get(url.partition(":")[0], _mysql)(url)
    return ";\n\n".join(each.strip().rstrip(";") for each in statements) + ";\n"


def load(url: str, text: str) -> None:
    if url.startswith("redis"):
        for line in text.splitlines():
            redis_command(url, *json.loads(line))
        return
    if _is_oracle_mysql(url):  # the two places where migration 0001 tells it from MariaDB
        text = text.replace("utf8mb4_nopad_bin", "utf8mb4_0900_bin")
        text = text.replace("@@server_id", "@@server_uuid")
    for statement in re.split(_BETWEEN_STATEMENTS, text):
        sql(url, statement)


def identity(url: str) -> str:
    """What the releases store to tell this database from a copy of it."""
    if url.startswith("redis"):
        return str(redis_command(url, "INFO")["run_id"])
    if url.startswith("sqlite"):
        return str(os.stat(sqlite_path(url)).st_ino)
    if url.startswith("postgres"):
        return sql(url, "SELECT segment_identity()")[0][0]
    server = "@@server_uuid" if _is_oracle_mysql(url) else "@@server_id"
    table = "information_schema.tables WHERE table_schema=DATABASE() AND table_name='leaf_alloc'"
    return "{}/{}".format(
        *sql(url, f"SELECT {server}, FLOOR(UNIX_TIMESTAMP(create_time)) FROM {table}")[0]
    )


def boot(url: str) -> int:
    """What format 2 stores to tell one run of a database server from the next."""
    if url.startswith(("redis", "sqlite")):
        return 0
    if url.startswith("postgres"):
        return sql(url, "SELECT (extract(epoch FROM pg_postmaster_start_time()) * 1000)::int8")[0][
            0
        ]
    status = "performance_schema" if _is_oracle_mysql(url) else "information_schema"
    uptime = f"{status}.global_status WHERE variable_name = 'Uptime'"
    return int(sql(url, f"SELECT (UNIX_TIMESTAMP() - variable_value) * 1000 FROM {uptime}")[0][0])


def take_over_identity(url: str, old: str, old_boot: int | None) -> None:
    """Make a loaded copy pass for the database that was dumped, so that it is no restore."""
    new = identity(url)
    # In the records, an identity is a whole string, or the end of one.
    changes = {f'"{old}"': f'"{new}"', f'/{old}"': f'/{new}"'}
    if old_boot:
        changes[f" {old_boot}"] = f" {boot(url)}"
    if url.startswith("redis"):
        with redis.Redis.from_url(url, decode_responses=True) as client:
            for key in client.keys("segment:row:*"):
                client.hset(key, "identity", new)
            for key in ["segment:records", *client.keys("segment:series:*:head")]:
                for name, value in client.hgetall(key).items():
                    client.hset(key, name, value.replace(old, new))
        return
    sql(url, f"UPDATE leaf_alloc SET identity = '{new}' WHERE identity = '{old}'")
    columns = [("segment_record", "value"), *[("segment_series", "state")] * (old_boot is not None)]
    for table, column in columns:
        for before, after in changes.items():
            sql(url, f"UPDATE {table} SET {column} = REPLACE({column}, '{before}', '{after}')")


def _is_oracle_mysql(url):
    is_family = url.startswith(("mysql", "mariadb"))
    return is_family and "MariaDB" not in sql(url, "SELECT VERSION()")[0][0]


def _redis_commands(url):
    with redis.Redis.from_url(url, decode_responses=True) as client:
        for key in sorted(client.keys()):
            if (kind := client.type(key)) == "string":
                yield ["SET", key, client.get(key)]
            elif kind == "set":
                yield ["SADD", key, *sorted(client.smembers(key))]
            elif kind == "zset":
                for member, score in client.zrange(key, 0, -1, withscores=True):
                    yield ["ZADD", key, int(score), member]
            elif key in ("segment:records", "segment:claims"):
                yield from (["HSET", key, *pair] for pair in sorted(client.hgetall(key).items()))
            else:
                yield ["HSET", key, *sum(sorted(client.hgetall(key).items()), ())]


def _sqlite(url):
    with contextlib.closing(sqlite3.connect(sqlite_path(url))) as connection:
        return list(connection.iterdump())[1:-1]  # without BEGIN and COMMIT


def _postgres(url):
    text = pg_dump(url, "--no-owner", "--rows-per-insert=100")
    text = re.sub(r"(?m)^(--|\\|SET |SELECT pg_catalog.set_config).*$", "", text)
    return re.split(_BETWEEN_STATEMENTS, text.strip())


def _mysql(url):
    def literal(value):
        if value is None or isinstance(value, int):
            return json.dumps(value)
        return "'" + str(value).replace("\\", "\\\\").replace("'", "''") + "'"

    for (table,) in sql(url, "SHOW TABLES"):
        yield sql(url, f"SHOW CREATE TABLE {table}")[0][1]
        if rows := sql(url, f"SELECT * FROM {table}"):
            values = ",\n".join(f"({', '.join(map(literal, row))})" for row in rows)
            yield f"INSERT INTO {table} VALUES\n{values}"
    for name, event, table, body, timing, *_ in sql(url, "SHOW TRIGGERS"):
        yield f"CREATE TRIGGER {name} {timing} {event} ON {table} FOR EACH ROW {body}"
