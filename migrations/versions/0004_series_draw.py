"""Give PostgreSQL a cheaper draw, which writes first and takes a refused draw back.

The function of 0003 stays, for the servers that still run while the others are upgraded.
"""

from alembic import op

revision = "0004"
down_revision = "0003"

# The arrays are the columns of the draw's lines and of its postings. The result is the new total,
# the time, and each line's counter; or NULL for a refusal. The settings keep a plan that was made
# for a few rows from being slow for a thousand.
POSTGRESQL_DRAW = """
CREATE OR REPLACE FUNCTION segment_series_draw_columns(
    name text, known bigint, known_identity text, known_boot bigint, least_total bigint,
    weight bigint, from_ms bigint, to_ms bigint,
    periods int[], scopes text[], added bigint[], most bigint[],
    lines int[], shifts bigint[], keys text[], parts int[], days int[]
) RETURNS bigint[] LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_nestloop = off SET jit = off AS $$
DECLARE
    new_total bigint;
    now_ms bigint;
    counters bigint[];
BEGIN
    UPDATE segment_series SET total = total + weight
    WHERE series = name AND revision = known AND total >= least_total
    RETURNING total INTO new_total;
    now_ms := floor(extract(epoch FROM clock_timestamp()) * 1000);
    IF (
        FOUND AND now_ms >= from_ms AND now_ms < to_ms AND segment_identity() = known_identity
        AND (extract(epoch FROM pg_postmaster_start_time()) * 1000)::bigint = known_boot
    ) IS NOT TRUE THEN RAISE raise_exception; END IF;

    WITH raised AS (
        INSERT INTO segment_series_counter AS stored (series, period_id, scope, used)
        SELECT name, unnest(periods), unnest(scopes), unnest(added)
        ON CONFLICT (series, period_id, scope) DO UPDATE SET used = stored.used + excluded.used
        RETURNING period_id, scope, used
    )
    SELECT array_agg(used ORDER BY place) INTO counters
    FROM unnest(periods, scopes, most) WITH ORDINALITY AS line (period_id, scope, room, place)
    JOIN raised USING (period_id, scope) WHERE used <= room;
    IF cardinality(counters) IS DISTINCT FROM cardinality(scopes) THEN
        RAISE raise_exception;
    END IF;

    IF cardinality(keys) > 0 THEN
        INSERT INTO segment_series_entry
            (series, scope, period_id, n, request_key, part, issue_day, dated, time_ms)
        SELECT name, scope, period_id, used + shift, key, part, day, true, now_ms
        FROM unnest(lines, shifts, keys, parts, days) AS posting (place, shift, key, part, day)
        JOIN unnest(periods, scopes, counters) WITH ORDINALITY AS line (period_id, scope, used, at)
            ON at = place + 1;
    END IF;
    RETURN ARRAY[new_total, now_ms] || counters;
EXCEPTION WHEN raise_exception OR unique_violation THEN
    RETURN NULL;
END $$
"""


def upgrade() -> None:
    bind = op.get_bind()
    if bind.dialect.name == "postgresql":
        bind.exec_driver_sql(POSTGRESQL_DRAW)
