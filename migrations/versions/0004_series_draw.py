"""Give PostgreSQL a cheaper draw, which writes first and takes a refused draw back.

The function of 0003 stays, for the servers that still run while the others are upgraded.
"""

from alembic import op

revision = "0004"
down_revision = "0003"

# The last nine arguments are the columns of the draw's lines and of its postings: numbers as array
# literals, and texts each after a tab. The result is the new total, the time, and each line's
# counter; or NULL for a refusal. The settings keep a plan that was made for a few rows from being
# slow for a thousand.
POSTGRESQL_DRAW = """
CREATE OR REPLACE FUNCTION segment_series_draw_columns(
    name text, known bigint, known_identity text, known_boot bigint, least_total bigint,
    weight bigint, from_ms bigint, to_ms bigint,
    line_periods text, line_scopes text, added text, most text,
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
    WHERE series = name AND revision = known AND total >= least_total
    RETURNING total INTO new_total;
    now_ms := floor(extract(epoch FROM clock_timestamp()) * 1000);
    IF (
        FOUND AND now_ms >= from_ms AND now_ms < to_ms AND segment_identity() = known_identity
        AND (extract(epoch FROM pg_postmaster_start_time()) * 1000)::bigint = known_boot
    ) IS NOT TRUE THEN RAISE raise_exception; END IF;

    WITH raised AS (
        INSERT INTO segment_series_counter AS stored (series, period_id, scope, used)
        SELECT name, unnest(periods), unnest(scopes), unnest(added::bigint[])
        ON CONFLICT (series, period_id, scope) DO UPDATE SET used = stored.used + excluded.used
        RETURNING period_id, scope, used
    )
    -- PostgreSQL keeps the order but does not promise to, and a check is cheaper than a join.
    SELECT array_agg(used), array_agg(period_id) = periods AND array_agg(scope::text) = scopes
    INTO counters, in_order FROM raised;
    IF in_order IS NOT TRUE THEN
        RAISE data_exception USING MESSAGE = 'the counters came back in another order';
    END IF;
    PERFORM FROM (SELECT unnest(counters) AS used, unnest(most::bigint[]) AS room) AS line
    WHERE used > room;
    IF FOUND THEN RAISE raise_exception; END IF;

    IF keys <> '' THEN
        INSERT INTO segment_series_entry
            (series, scope, period_id, n, request_key, part, issue_day, dated, time_ms)
        SELECT name, scope, period_id, used + shift, key, part, day, true, now_ms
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
        bind.exec_driver_sql(POSTGRESQL_DRAW)
