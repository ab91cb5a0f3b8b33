CREATE FUNCTION public.leaf_alloc_guard() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
        BEGIN
            IF TG_OP <> 'UPDATE' THEN RAISE EXCEPTION 'leaf_alloc: a forgotten counter repeats IDs; use tag disable'; END IF;
            IF NEW.max_id < OLD.max_id THEN RAISE EXCEPTION 'leaf_alloc: max_id never goes down'; END IF; IF NEW.biz_tag <> OLD.biz_tag THEN RAISE EXCEPTION 'leaf_alloc: a forgotten counter repeats IDs; use tag disable'; END IF; IF (NEW.delta <> OLD.delta OR NEW.remainder <> OLD.remainder) AND NOT (OLD.state = 'paused' AND NEW.generation > OLD.generation) THEN RAISE EXCEPTION 'leaf_alloc: a stripe changes only through tag restripe'; END IF;
            RETURN NEW;
        END $$;

CREATE FUNCTION public.segment_identity() RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
        DECLARE
            system_id text := '?';
            timeline text := '?';
        BEGIN
            BEGIN
                system_id := (pg_control_system()).system_identifier;
            EXCEPTION WHEN insufficient_privilege OR feature_not_supported OR undefined_function
                THEN NULL;
            END;
            BEGIN
                timeline := substr(pg_walfile_name(pg_current_wal_lsn()), 1, 8);
            EXCEPTION WHEN insufficient_privilege OR feature_not_supported OR undefined_function
                OR object_not_in_prerequisite_state THEN NULL;
            END;
            RETURN concat_ws('/', system_id, timeline, to_regclass('leaf_alloc')::oid);
        END $$;

CREATE FUNCTION public.segment_series_draw(name text, known bigint, trusted boolean, least_total bigint, weight bigint, from_ms bigint, to_ms bigint, lines jsonb, postings jsonb, OUT new_total bigint, OUT now_ms bigint, OUT counters text) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    AS $$
BEGIN
    PERFORM FROM segment_series
    WHERE series = name AND revision = known AND total >= least_total AND trusted FOR UPDATE;
    now_ms := floor(extract(epoch FROM clock_timestamp()) * 1000);
    IF NOT FOUND OR now_ms < from_ms OR now_ms >= to_ms THEN RETURN; END IF;

    PERFORM FROM jsonb_array_elements(lines) AS l
    WHERE (l->>3)::bigint - (l->>2)::bigint < coalesce((
        SELECT used FROM segment_series_counter
        WHERE series = name AND period_id = (l->>0)::int AND scope = l->>1
    ), 0);
    IF FOUND THEN RETURN; END IF;
    PERFORM FROM jsonb_array_elements(postings) AS p
    WHERE (
        SELECT part FROM segment_series_entry
        WHERE request_key = p->>3 AND scope = p->>1 AND series = name ORDER BY part LIMIT 1
    ) IS NOT NULL;
    IF FOUND THEN RETURN; END IF;

    UPDATE segment_series SET total = total + weight WHERE series = name
    RETURNING total INTO new_total;
    WITH raised AS (
        INSERT INTO segment_series_counter AS stored (series, period_id, scope, used)
        SELECT name, (l->>0)::int, l->>1, (l->>2)::bigint FROM jsonb_array_elements(lines) AS l
        ON CONFLICT (series, period_id, scope) DO UPDATE SET used = stored.used + excluded.used
        RETURNING period_id, scope, used
    ), posted AS (
        INSERT INTO segment_series_entry
            (series, scope, period_id, n, request_key, part, issue_day, dated, time_ms)
        SELECT name, scope, period_id, used + (p->>2)::bigint, p->>3, (p->>4)::int, (p->>5)::int,
            true, now_ms
        FROM jsonb_array_elements(postings) AS p
        JOIN raised ON period_id = (p->>0)::int AND scope = p->>1
    )
    SELECT json_agg(json_build_array(period_id, scope, used)) INTO counters FROM raised;
END $$;

CREATE FUNCTION public.segment_series_draw_columns(name text, known bigint, known_identity text, known_boot bigint, least_total bigint, weight bigint, from_ms bigint, to_ms bigint, line_periods text, line_scopes text, added text, most text, lines text, shifts text, keys text, parts text, days text) RETURNS bigint[]
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_nestloop TO 'off'
    SET jit TO 'off'
    AS $$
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
END $$;

CREATE TABLE public.leaf_alloc (
    biz_tag character varying(128) NOT NULL,
    max_id bigint DEFAULT '1'::bigint NOT NULL,
    step integer NOT NULL,
    description character varying(256),
    update_time timestamp without time zone DEFAULT now() NOT NULL,
    delta integer DEFAULT 1 NOT NULL,
    remainder integer DEFAULT 0 NOT NULL,
    ceiling bigint DEFAULT '9223372036854775807'::bigint NOT NULL,
    min_id bigint DEFAULT '0'::bigint NOT NULL,
    disabled boolean DEFAULT false NOT NULL,
    state character varying(16) DEFAULT 'unchecked'::character varying NOT NULL,
    masters text,
    generation integer DEFAULT 0 NOT NULL,
    identity character varying(128) DEFAULT public.segment_identity(),
    fence_ms bigint DEFAULT '0'::bigint NOT NULL,
    widest bigint DEFAULT '0'::bigint NOT NULL,
    revision bigint DEFAULT '0'::bigint NOT NULL,
    max_step bigint,
    rewind_gap bigint,
    witnessed boolean DEFAULT false NOT NULL,
    CONSTRAINT leaf_alloc_max_id CHECK (((max_id IS NOT NULL) AND (max_id >= 0))),
    CONSTRAINT leaf_alloc_states CHECK ((((state)::text = ANY ((ARRAY['witnessed'::character varying, 'unverified'::character varying, 'paused'::character varying, 'retired'::character varying, 'halted'::character varying])::text[])) OR (((state)::text = ANY ((ARRAY['live'::character varying, 'unchecked'::character varying])::text[])) AND (NOT witnessed)))),
    CONSTRAINT leaf_alloc_step CHECK (((step IS NOT NULL) AND (step >= 1))),
    CONSTRAINT leaf_alloc_stripe CHECK ((((remainder >= 0) AND (remainder < delta)) IS TRUE))
);

CREATE TABLE public.segment_claim (
    name character varying(255) NOT NULL,
    value text NOT NULL
);

CREATE TABLE public.segment_record (
    name character varying(255) NOT NULL,
    value text NOT NULL,
    version character varying(32) NOT NULL
);

CREATE TABLE public.segment_schema_version (
    version_num character varying(32) NOT NULL
);

CREATE TABLE public.segment_series (
    series character varying(48) NOT NULL COLLATE pg_catalog."C",
    total bigint NOT NULL,
    revision bigint NOT NULL,
    state text NOT NULL
);

CREATE TABLE public.segment_series_counter (
    series character varying(48) NOT NULL COLLATE pg_catalog."C",
    period_id integer NOT NULL,
    scope character varying(64) NOT NULL COLLATE pg_catalog."C",
    used bigint NOT NULL
);

CREATE TABLE public.segment_series_entry (
    series character varying(48) NOT NULL COLLATE pg_catalog."C",
    scope character varying(64) NOT NULL COLLATE pg_catalog."C",
    period_id integer NOT NULL,
    n bigint NOT NULL,
    request_key character varying(255) COLLATE pg_catalog."C",
    part integer NOT NULL,
    issue_day integer NOT NULL,
    dated boolean NOT NULL,
    time_ms bigint NOT NULL,
    void_reason text
);

INSERT INTO public.leaf_alloc VALUES
	('rewound', 1, 1000, NULL, '2026-12-31 13:20:25.341125', 1, 0, 9223372036854775807, 0, false, 'live', 'd7baee98-4d6b-41ec-9a65-5b92ff62045c', 0, '7725457416392943933/00000001/16386', 0, 0, 675029431176, NULL, NULL, false),
	('off', 1, 1000, NULL, '2026-12-31 13:20:25.737068', 1, 0, 9223372036854775807, 0, true, 'live', 'd7baee98-4d6b-41ec-9a65-5b92ff62045c', 0, '7725457416392943933/00000001/16386', 0, 0, 39977323370, 4000, 77, false),
	('order', 1152921504606847046, 70, 'Orders: "naïve" 注文, it''s 100%', '2026-12-31 13:20:28.152197', 1, 0, 4611686018427387904, 0, false, 'live', 'd7baee98-4d6b-41ec-9a65-5b92ff62045c', 0, '7725457416392943933/00000001/16386', 0, 70, 677242777649, NULL, NULL, false),
	('striped 注', 1001, 1000, NULL, '2026-12-31 13:20:28.169068', 3, 2, 9223372036854775807, 0, false, 'live', 'd7baee98-4d6b-41ec-9a65-5b92ff62045c', 0, '7725457416392943933/00000001/16386', 0, 1000, 401789190541, NULL, NULL, false),
	('invoice', 6, 1000, NULL, '2026-12-31 13:20:28.184223', 1, 0, 9223372036854775807, 0, false, 'live', 'd7baee98-4d6b-41ec-9a65-5b92ff62045c', 0, '7725457416392943933/00000001/16386', 0, 5, 480685746584, NULL, NULL, false),
	('links', 6000, 1000, NULL, '2026-12-31 13:20:28.195005', 1, 0, 9223372036854775807, 5000, false, 'live', 'd7baee98-4d6b-41ec-9a65-5b92ff62045c', 0, '7725457416392943933/00000001/16386', 0, 1000, 98504876295, NULL, NULL, false);

INSERT INTO public.segment_record VALUES
	('local/schema', '{"version": "0004"}', '0004'),
	('store', '{"uuid": "d7baee98-4d6b-41ec-9a65-5b92ff62045c"}', '81494d9de2ec10f7'),
	('cluster', '{"id": "d7baee98-4d6b-41ec-9a65-5b92ff62045c", "founded_ms": 1798723224803, "generation": 1, "members": {"d7baee98-4d6b-41ec-9a65-5b92ff62045c": "postgresql://127.0.0.1:31332/ids_1"}, "retired": [], "home": "d7baee98-4d6b-41ec-9a65-5b92ff62045c", "moving": false, "moves": 0}', '3556c41b6d71683f'),
	('lease/era', '{"name": "first", "identity": "d7baee98-4d6b-41ec-9a65-5b92ff62045c/0/7725457416392943933/00000001/16386", "rewound_ms": 0}', '607fae082c7a00f5'),
	('token/72e1ef145ef9a5ebb69e1255282d3ba0eaf1c6b82cd6576a5f835f530fb4a2d6', '{"name": "any", "tags": null, "admin": false, "created_ms": 1798723225812, "revoked": false}', '3f81c7d32f1f9581'),
	('token/c356510d3140f3ff4548588474b76ddd5553c6daca883be268689043ffea3cfd', '{"name": "admin", "tags": null, "admin": true, "created_ms": 1798723225868, "revoked": false}', '67c9495a3061b305'),
	('token/7cf433f7078384b21b7a0b231575d483b031673b2917d1efc785bf674078119b', '{"name": "scoped", "tags": ["links", "order"], "admin": false, "created_ms": 1798723225927, "revoked": false}', '5dfb4b6a53319d86'),
	('token/2e665074ac7dedae3ade80371c25511314d7fa8accc4c4f3bfebc5f561b2db6e', '{"name": "prefixed", "tags": [], "admin": false, "created_ms": 1798723225984, "revoked": false, "tag_prefixes": ["inv"], "series": ["invoice"]}', 'bbe0618af14f0d8b'),
	('expiring-token/973ce9f291602db50aa51f719584631c20fa8b2a69b22000f11ee9184633da27', '{"name": "expiring", "tags": null, "admin": false, "created_ms": 1798723226048, "revoked": false, "expires_ms": 4039372800008}', '70ec7db138b5cab1'),
	('expiring-token/9250a3f8c06bbdc9c6d406e472cc9602bb83e26e60ee49dc0ae302539fabbb28', '{"name": "expired", "tags": null, "admin": false, "created_ms": 1798723226105, "revoked": false, "expires_ms": 1798723227105}', 'da5f195c231f7055'),
	('expiring-token/81eb9340a5083f790d0727f4f38729a8b128d8645bc64fc8e6ce87fb3fffd8be', '{"name": "expiring and revoked", "tags": null, "admin": false, "created_ms": 1798723226207, "revoked": true, "expires_ms": 4039372800009}', 'e7bf805422d5dec7'),
	('token/547e10ab7e7b3fb993b85dd9a0fea5a0036048979350a0acfc77e0b9074bbbb9', '{"name": "revoked after the dump", "tags": null, "admin": false, "created_ms": 1798723226398, "revoked": false}', '36ff1b3c185e0c7b'),
	('token/b49ad2bca481ca971259d9a108711a65b510f644b7aeacb4ef6de601f8dd29c5', '{"name": "revoked", "tags": null, "admin": false, "created_ms": 1798723226334, "revoked": true}', '1dbc601e5ecf8377'),
	('pin/code/links/', '{"length": 7, "alphabet": "base62", "prefix": null, "key_fingerprint": "5c509b00a8d7", "tag": "links"}', 'a9768a573d7e53b0'),
	('pin/code/coupons/', '{"length": 9, "alphabet": "base32", "prefix": null, "key_fingerprint": "none", "tag": "links"}', 'd1d9d511b36c6ca0'),
	('pin/code/users/', '{"length": 13, "alphabet": "no-vowels", "prefix": "usr_", "key_fingerprint": "96d1c679482f", "tag": "order"}', '63d6eb61582ac194'),
	('pin/snowflake/events/', '{"time_bits": 41, "tick_ms": 1, "rollback_bits": 1, "datacenter_bits": 3, "worker_bits": 6, "sequence_bits": 12, "epoch_ms": 1672531200000}', 'ffdfb6059ff32c7c'),
	('pin/snowflake/default/', '{"time_bits": 41, "tick_ms": 1, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 10, "sequence_bits": 12, "epoch_ms": 1640995200000}', '3de76f1d58c384a5'),
	('pin/snowflake/held/', '{"time_bits": 40, "tick_ms": 1, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 5, "sequence_bits": 8, "epoch_ms": 1735689600000}', '740d8a6f4c015cc8'),
	('pin/registry/41-1-9-12-1ms-1672531200000', '{"registry": "store", "previous": null, "floor_ms": 0}', '1787d5d3d246e2a4'),
	('pin/snowflake/borrowed/', '{"time_bits": 32, "tick_ms": 10000, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 10, "sequence_bits": 2, "epoch_ms": 1640995200000}', '2e28ebc082e3e906'),
	('pin/registry/41-0-10-12-1ms-1640995200000', '{"registry": "store", "previous": null, "floor_ms": 0}', '3c7894f51edaa8ae'),
	('pin/registry/40-0-5-8-1ms-1735689600000', '{"registry": "store", "previous": null, "floor_ms": 0}', '948e4484fcbb7c08'),
	('pin/registry/32-0-10-2-10000ms-1640995200000', '{"registry": "store", "previous": null, "floor_ms": 0}', '34f2e9b2a91cd571'),
	('pin/series/parcel/', '{"format": "P-{scope}-{YYYY}{MM}-{n:07}{check}", "reset": "month", "timezone": "Asia/Shanghai", "year_starts": 1, "start": 1, "check": "luhn", "ledger": false}', '35522d5805b7e2e6'),
	('pin/series/invoice/', '{"format": "{scope}/{FY}/{n:07}", "reset": "year", "timezone": "UTC", "year_starts": 4, "start": 1, "check": null, "ledger": true}', 'a670eab160a92833'),
	('pin/series/ticket/', '{"format": "T-{n:07}", "reset": "never", "timezone": "UTC", "year_starts": 1, "start": 500, "check": null, "ledger": false}', 'e74a99d6989df450'),
	('lease/41-0-10-12-1ms-1640995200000/0000000000000000638', '{"token": "", "serial": 1, "era": "first", "holder": "node:0 pid 6549", "generator": "default", "datacenter": 0, "worker": 638, "granted_ms": 1798723228009, "renewed_ms": 1798723228009, "expires_ms": 1798723828009, "floor_ms": 1798723228009, "reserved_until_ms": 1798723228466, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 1798723228515, "witnessed": false}', '32bd04384890aab8'),
	('lease/40-0-5-8-1ms-1735689600000/0000000000000000004', '{"token": "", "serial": 1, "era": "first", "holder": "node:0 pid 6549", "generator": "held", "datacenter": 0, "worker": 4, "granted_ms": 1798723228021, "renewed_ms": 1798723228021, "expires_ms": 1798809628021, "floor_ms": 1798723228021, "reserved_until_ms": 1798723228021, "reach_ms": 86405001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 1798723228517, "witnessed": false}', '6677375fe705db4e'),
	('local/nodes', '{"identity": "7725457416392943933/00000001/16386", "boot": 1798723223467, "written_ms": 1798723229773, "era": 0, "heartbeats": {"f6cd9552b83a3e08": ["9bf72dd77e900e29", 1798723229773, 90000]}, "doubt": null}', 'f6a2264aca5e5e0b'),
	('lease/41-1-9-12-1ms-1672531200000/0000000000000000185', '{"token": "", "serial": 1, "era": "first", "holder": "node:0 pid 6549", "generator": "events", "datacenter": 2, "worker": 57, "granted_ms": 1798723228005, "renewed_ms": 1798723228005, "expires_ms": 1798723828005, "floor_ms": 1798723228005, "reserved_until_ms": 1798723228469, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 1798723228517, "witnessed": false}', 'b14e9e28b7991839'),
	('lease/32-0-10-2-10000ms-1640995200000/0000000000000000005', '{"token": "", "serial": 1, "era": "first", "holder": "node:0 pid 6549", "generator": "borrowed", "datacenter": 0, "worker": 5, "granted_ms": 1798723228034, "renewed_ms": 1798723228034, "expires_ms": 1798723828034, "floor_ms": 1798723228034, "reserved_until_ms": 1798743230000, "reach_ms": 87015000, "short_reach_ms": 20000, "legacy_ms": 0, "freed_ms": 1798723228516, "witnessed": false}', '57c5bbffc7b9b49f'),
	('lease/41-0-10-12-1ms-1640995200000/0000000000000000181', '{"token": "0980531469139313af6c8a19", "serial": 1, "era": "first", "holder": "node:0 pid 6571", "generator": "default", "datacenter": 0, "worker": 181, "granted_ms": 1798723229855, "renewed_ms": 1798723229855, "expires_ms": 1798723829855, "floor_ms": 1798723229855, "reserved_until_ms": 1798723829856, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 0, "witnessed": false}', 'd658f210e73052d4'),
	('lease/41-1-9-12-1ms-1672531200000/0000000000000000144', '{"token": "92addfa10c2f2515e5634ede", "serial": 1, "era": "first", "holder": "node:0 pid 6571", "generator": "events", "datacenter": 2, "worker": 16, "granted_ms": 1798723229855, "renewed_ms": 1798723229855, "expires_ms": 1798723829855, "floor_ms": 1798723229855, "reserved_until_ms": 1798723829856, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 0, "witnessed": false}', 'fd2056e67ed77277'),
	('lease/32-0-10-2-10000ms-1640995200000/0000000000000000006', '{"token": "bf47ce6b9bb7fe6e82f10395", "serial": 1, "era": "first", "holder": "node:0 pid 6571", "generator": "borrowed", "datacenter": 0, "worker": 6, "granted_ms": 1798723229895, "renewed_ms": 1798723229895, "expires_ms": 1798723829895, "floor_ms": 1798723229895, "reserved_until_ms": 1798810239895, "reach_ms": 87015000, "short_reach_ms": 20000, "legacy_ms": 0, "freed_ms": 0, "witnessed": false}', '159b4eb95919a042'),
	('lease/40-0-5-8-1ms-1735689600000/0000000000000000003', '{"token": "b6f01ecb780173d8f25760a8", "serial": 1, "era": "first", "holder": "node:0 pid 6571", "generator": "held", "datacenter": 0, "worker": 3, "granted_ms": 1798723229899, "renewed_ms": 1798723229899, "expires_ms": 1798809629899, "floor_ms": 1798723229899, "reserved_until_ms": 1798809629900, "reach_ms": 86405001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 0, "witnessed": false}', '9a45de19e2679c19');

INSERT INTO public.segment_schema_version VALUES
	('0001');

INSERT INTO public.segment_series VALUES
	('invoice', 13, 941073074994, '{"place": ["d7baee98-4d6b-41ec-9a65-5b92ff62045c/0", "7725457416392943933/00000001/16386", 1798723223467], "era": 0, "epoch": 1798723228259, "base": 0, "witnessed": false, "doubted": false, "fence_ms": 0, "halted": false, "missing": 0, "imported": false, "frozen": false, "skips": [], "closed_before": 0}'),
	('parcel', 12, 41559742988, '{"place": ["d7baee98-4d6b-41ec-9a65-5b92ff62045c/0", "7725457416392943933/00000001/16386", 1798723223467], "era": 0, "epoch": 1798723228259, "base": 0, "witnessed": false, "doubted": false, "fence_ms": 0, "halted": false, "missing": 0, "imported": false, "frozen": false, "skips": [], "closed_before": 0}'),
	('ticket', 12, 852669827800, '{"place": ["d7baee98-4d6b-41ec-9a65-5b92ff62045c/0", "7725457416392943933/00000001/16386", 1798723223467], "era": 0, "epoch": 1798723228262, "base": 0, "witnessed": false, "doubted": false, "fence_ms": 0, "halted": false, "missing": 0, "imported": false, "frozen": false, "skips": [], "closed_before": 0}');

INSERT INTO public.segment_series_counter VALUES
	('parcel', 20250301, 'acme', 3),
	('invoice', 20240401, 'acme', 3),
	('parcel', 20250401, 'acme', 3),
	('ticket', 0, 'acme', 6),
	('invoice', 20250401, 'acme', 3),
	('parcel', 20250301, 'Müller 注', 3),
	('invoice', 20240401, 'Müller 注', 3),
	('parcel', 20250401, 'Müller 注', 3),
	('ticket', 0, 'Müller 注', 6),
	('invoice', 20250401, 'Müller 注', 3);

INSERT INTO public.segment_series_entry VALUES
	('invoice', 'acme', 20240401, 1, 'draft-1 2025-03-31', 0, 20250331, true, 1798723228323, NULL),
	('invoice', 'acme', 20240401, 3, 'it''s 100% 2025-03-31', 0, 20250331, true, 1798723228336, NULL),
	('invoice', 'acme', 20250401, 1, 'draft-1 2025-04-01', 0, 20250401, true, 1798723228381, NULL),
	('invoice', 'acme', 20250401, 2, 'draft-2 2025-04-01', 0, 20250401, true, 1798723228392, NULL),
	('invoice', 'acme', 20250401, 3, 'it''s 100% 2025-04-01', 0, 20250401, true, 1798723228396, NULL),
	('invoice', 'Müller 注', 20240401, 1, 'draft-1 2025-03-31', 0, 20250331, true, 1798723228406, NULL),
	('invoice', 'Müller 注', 20240401, 2, 'draft-2 2025-03-31', 0, 20250331, true, 1798723228410, NULL),
	('invoice', 'Müller 注', 20240401, 3, 'it''s 100% 2025-03-31', 0, 20250331, true, 1798723228428, NULL),
	('invoice', 'Müller 注', 20250401, 1, 'draft-1 2025-04-01', 0, 20250401, true, 1798723228439, NULL),
	('invoice', 'Müller 注', 20250401, 2, 'draft-2 2025-04-01', 0, 20250401, true, 1798723228441, NULL),
	('invoice', 'Müller 注', 20250401, 3, 'it''s 100% 2025-04-01', 0, 20250401, true, 1798723228444, NULL),
	('invoice', 'acme', 20240401, 2, 'draft-2 2025-03-31', 0, 20250331, true, 1798723228328, 'Sent twice: "naïve" 注文');

ALTER TABLE ONLY public.leaf_alloc
    ADD CONSTRAINT leaf_alloc_pkey PRIMARY KEY (biz_tag);

ALTER TABLE ONLY public.segment_claim
    ADD CONSTRAINT segment_claim_pkey PRIMARY KEY (name);

ALTER TABLE ONLY public.segment_record
    ADD CONSTRAINT segment_record_pkey PRIMARY KEY (name);

ALTER TABLE ONLY public.segment_schema_version
    ADD CONSTRAINT segment_schema_version_pkey PRIMARY KEY (version_num);

ALTER TABLE ONLY public.segment_series_counter
    ADD CONSTRAINT segment_series_counter_pkey PRIMARY KEY (series, period_id, scope);

ALTER TABLE ONLY public.segment_series_entry
    ADD CONSTRAINT segment_series_entry_key UNIQUE (request_key, scope, series, part);

ALTER TABLE ONLY public.segment_series_entry
    ADD CONSTRAINT segment_series_entry_pkey PRIMARY KEY (series, scope, period_id, n);

ALTER TABLE ONLY public.segment_series
    ADD CONSTRAINT segment_series_pkey PRIMARY KEY (series);

CREATE INDEX leaf_alloc_bucket ON public.leaf_alloc USING btree (((hashtext((biz_tag)::text) & 255)));

CREATE TRIGGER leaf_alloc_guard BEFORE DELETE OR UPDATE ON public.leaf_alloc FOR EACH ROW EXECUTE FUNCTION public.leaf_alloc_guard();

CREATE TRIGGER leaf_alloc_no_truncate BEFORE TRUNCATE ON public.leaf_alloc FOR EACH STATEMENT EXECUTE FUNCTION public.leaf_alloc_guard();
