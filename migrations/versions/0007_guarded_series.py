"""Guard the tables of series, index entries by day, and give each its padding and its void's facts.

MySQL commits each DDL statement by itself, so every step here can be repeated after a crash.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

HEADS, COUNTERS, ENTRIES = "segment_series", "segment_series_counter", "segment_series_entry"
DAY_INDEX = "segment_series_entry_day"
NO_DELETE = "a forgotten series, counter or entry repeats numbers"
NO_CHANGE = "a counter only rises, and an entry changes only through segment-service"
# The service sets this for the length of one transaction, so no other ever sees it.
LOCKED = "NOT EXISTS (SELECT 1 FROM segment_series WHERE series = OLD.series AND unlocked)"
REFUSED_UPDATES = {
    HEADS: "NEW.series <> OLD.series",
    COUNTERS: "NEW.numbers_used < OLD.numbers_used OR NEW.series <> OLD.series "
    "OR NEW.period_id <> OLD.period_id OR NEW.scope <> OLD.scope",
    ENTRIES: "1 = 1",
}

# The last ten arguments are the columns of the draw's lines and of its postings: numbers as array
# literals, and texts each after a tab. The result is the new total, the time, and each line's
# counter; or NULL for a refusal. The settings keep a plan that was made for a few rows from being
# slow for a thousand.
POSTGRESQL_DRAW = """
CREATE FUNCTION segment_draw(
    name text, known bigint, known_identity text, known_boot bigint, least_total bigint,
    weight bigint, from_ms bigint, to_ms bigint, padding int,
    line_periods text, line_scopes text, added text, most text, least_used text,
    lines text, shifts text, keys text, parts text, days text
) RETURNS bigint[] LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_nestloop = off SET jit = off AS $$
DECLARE
    periods int[] := line_periods;
    scopes text[] := (string_to_array(line_scopes, chr(9)))[2:];
    new_total bigint;
    now_ms bigint;
    counters bigint[];
    in_order boolean;
BEGIN
    UPDATE segment_series SET total = total + weight
    WHERE series = name AND state_revision = known AND total >= least_total
    RETURNING total INTO new_total;
    now_ms := floor(extract(epoch FROM clock_timestamp()) * 1000);
    IF (
        FOUND AND now_ms >= from_ms AND now_ms < to_ms AND segment_identity() = known_identity
        AND (extract(epoch FROM pg_postmaster_start_time()) * 1000)::bigint = known_boot
    ) IS NOT TRUE THEN RAISE raise_exception; END IF;

    WITH raised AS (
        INSERT INTO segment_series_counter AS stored (series, period_id, scope, numbers_used)
        SELECT name, unnest(periods), unnest(scopes), unnest(added::bigint[])
        ON CONFLICT (series, period_id, scope)
        DO UPDATE SET numbers_used = stored.numbers_used + excluded.numbers_used
        RETURNING period_id, scope, numbers_used AS used
    )
    -- PostgreSQL keeps the order but does not promise to, and a check is cheaper than a join.
    SELECT array_agg(used), array_agg(period_id) = periods AND array_agg(scope::text) = scopes
    INTO counters, in_order FROM raised;
    IF in_order IS NOT TRUE THEN
        RAISE data_exception USING MESSAGE = 'the counters came back in another order';
    END IF;
    PERFORM FROM (
        SELECT unnest(counters) AS used, unnest(most::bigint[]) AS room,
            unnest(least_used::bigint[]) AS lowest
    ) AS line WHERE used > room OR used < lowest;
    IF FOUND THEN RAISE raise_exception; END IF;

    IF keys <> '' THEN
        INSERT INTO segment_series_entry
            (series, scope, period_id, n, request_key, part, issue_day, has_date, time_ms, digits)
        SELECT name, scope, period_id, used + shift, key, part, day, true, now_ms, padding
        FROM unnest(
            lines::int[], shifts::bigint[], (string_to_array(keys, chr(9)))[2:],
            parts::int[], days::int[]
        ) AS posting (place, shift, key, part, day)
        JOIN unnest(periods, scopes, counters) WITH ORDINALITY AS line (period_id, scope, used, at)
            ON at = place + 1;
    END IF;

    -- These last until the commit: it must be durable, and must warn if no replica confirmed it.
    PERFORM set_config('client_min_messages', 'warning', true);
    IF current_setting('synchronous_commit') IN ('off', 'local') THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    RETURN ARRAY[new_total, now_ms] || counters;
EXCEPTION WHEN raise_exception OR unique_violation THEN
    RETURN NULL;
END $$
"""


def upgrade() -> None:
    bind = op.get_bind()
    if bind.dialect.name == "postgresql":
        bind.exec_driver_sql("SET LOCAL lock_timeout = '5s'")  # draws queue behind an ALTER
    for table, columns in _new_columns().items():
        present = {column["name"] for column in sa.inspect(bind).get_columns(table)}
        for column in columns:
            if column.name not in present:
                op.add_column(table, column)
    if DAY_INDEX not in {index["name"] for index in sa.inspect(bind).get_indexes(ENTRIES)}:
        op.create_index(DAY_INDEX, ENTRIES, ["series", "issue_day", "scope"])
    guards = {"postgresql": _postgresql, "mysql": _mysql, "sqlite": _sqlite}
    for statement in guards[bind.dialect.name]():
        bind.exec_driver_sql(statement)


def _new_columns() -> dict[str, list[sa.Column[Any]]]:
    return {
        HEADS: [sa.Column("unlocked", sa.Boolean, nullable=False, server_default=sa.false())],
        ENTRIES: [
            sa.Column("digits", sa.Integer, nullable=False, server_default="0"),
            sa.Column("void_ms", sa.BigInteger, nullable=False, server_default="0"),
            sa.Column("void_by", sa.Text),
        ],
    }


def _postgresql() -> list[str]:
    statements = [
        "DROP FUNCTION IF EXISTS segment_draw",
        POSTGRESQL_DRAW,
        # A witness lists its entries by a range of names.
        'ALTER TABLE segment_claim ALTER COLUMN name TYPE varchar(255) COLLATE "C"',
        f"""CREATE OR REPLACE FUNCTION segment_series_guard() RETURNS trigger
        LANGUAGE plpgsql AS $$
        BEGIN
            IF TG_OP = 'TRUNCATE' THEN RAISE EXCEPTION '{NO_DELETE}'; END IF;
            IF {LOCKED} THEN
                IF TG_OP = 'DELETE' THEN RAISE EXCEPTION '{NO_DELETE}'; END IF;
                RAISE EXCEPTION '{NO_CHANGE}';
            END IF;
            IF TG_OP = 'DELETE' THEN RETURN OLD; END IF;
            RETURN NEW;
        END $$""",
    ]
    for table, refused in REFUSED_UPDATES.items():
        for event, rows in {
            "update": f"FOR EACH ROW WHEN ({refused})",
            "delete": "FOR EACH ROW",
            "truncate": "",
        }.items():
            statements += [
                f"DROP TRIGGER IF EXISTS {table}_on_{event} ON {table}",
                f"CREATE TRIGGER {table}_on_{event} BEFORE {event} ON {table} {rows} "
                "EXECUTE FUNCTION segment_series_guard()",
            ]
    return statements


def _mysql() -> list[str]:
    return _triggers("IF {when} THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = '{text}'; END IF;")


def _sqlite() -> list[str]:
    return _triggers("SELECT RAISE(ABORT, '{text}') WHERE {when};")


def _triggers(refusal: str) -> list[str]:
    statements = []
    for table, refused in REFUSED_UPDATES.items():
        locked = "1 = 1" if table == HEADS else LOCKED
        for event, body in {
            "update": refusal.format(when=f"({refused}) AND {locked}", text=NO_CHANGE),
            "delete": refusal.format(when=locked, text=NO_DELETE),
        }.items():
            statements += [
                f"DROP TRIGGER IF EXISTS {table}_on_{event}",
                f"CREATE TRIGGER {table}_on_{event} BEFORE {event} ON {table} "
                f"FOR EACH ROW BEGIN {body} END",
            ]
    return statements
