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
    CONSTRAINT leaf_alloc_states CHECK ((((state)::text = ANY (ARRAY[('witnessed'::character varying)::text, ('unverified'::character varying)::text, ('paused'::character varying)::text, ('retired'::character varying)::text, ('halted'::character varying)::text])) OR (((state)::text = ANY (ARRAY[('live'::character varying)::text, ('unchecked'::character varying)::text])) AND (NOT witnessed)))),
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
	('links', 1, 1000, NULL, '2026-12-31 13:20:37.686006', 1, 0, 9223372036854775807, 0, false, 'halted', 'd7684aa5-448c-4a56-ba53-8cdbd7266751', 0, '7725457414880827695/00000001/16386', 0, 0, 860106886090, NULL, NULL, false),
	('order', 2, 1000, NULL, '2026-12-31 13:20:37.686006', 1, 0, 9223372036854775807, 0, false, 'halted', 'd7684aa5-448c-4a56-ba53-8cdbd7266751', 0, '7725457414880827695/00000001/16386', 0, 1, 860106886090, NULL, NULL, false);

INSERT INTO public.segment_record VALUES
	('local/schema', '{"version": "0004"}', '0004'),
	('store', '{"uuid": "d7684aa5-448c-4a56-ba53-8cdbd7266751"}', '19b80ab73626c99d'),
	('cluster', '{"id": "d7684aa5-448c-4a56-ba53-8cdbd7266751", "founded_ms": 1798723231898, "generation": 1, "members": {"d7684aa5-448c-4a56-ba53-8cdbd7266751": "postgresql://127.0.0.1:22406/ids_3"}, "retired": [], "home": "d7684aa5-448c-4a56-ba53-8cdbd7266751", "moving": false, "moves": 0}', '8d8e8320fdae7ed7'),
	('token/722c41ca0466138df2ed0ea890b200ebd6bb99f36b1f40f3c183c0feb18b125a', '{"name": "any", "tags": null, "admin": false, "created_ms": 1798723232176, "revoked": false}', 'd14cf40b21e02f0f'),
	('pin/code/links/', '{"length": 7, "alphabet": "base62", "prefix": null, "key_fingerprint": "5c509b00a8d7", "tag": "links"}', 'cb72fd8a113bfd27'),
	('pin/code/coupons/', '{"length": 9, "alphabet": "base32", "prefix": null, "key_fingerprint": "none", "tag": "links"}', '4bddb4f7e1e5fa2f'),
	('pin/code/users/', '{"length": 13, "alphabet": "no-vowels", "prefix": "usr_", "key_fingerprint": "96d1c679482f", "tag": "order"}', 'cd70ea21e4ad1b83'),
	('pin/snowflake/default/', '{"time_bits": 41, "tick_ms": 1, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 10, "sequence_bits": 12, "epoch_ms": 1640995200000}', '318d58a199e68ccd'),
	('pin/snowflake/events/', '{"time_bits": 41, "tick_ms": 1, "rollback_bits": 1, "datacenter_bits": 3, "worker_bits": 6, "sequence_bits": 12, "epoch_ms": 1672531200000}', '1288823f69371182'),
	('pin/snowflake/held/', '{"time_bits": 40, "tick_ms": 1, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 5, "sequence_bits": 8, "epoch_ms": 1735689600000}', 'cde018a9d1381ea8'),
	('pin/snowflake/borrowed/', '{"time_bits": 32, "tick_ms": 10000, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 10, "sequence_bits": 2, "epoch_ms": 1640995200000}', '39dbb3f710364e60'),
	('pin/registry/41-1-9-12-1ms-1672531200000', '{"registry": "store", "previous": null, "floor_ms": 0}', '83d22b98920a6c9c'),
	('pin/registry/41-0-10-12-1ms-1640995200000', '{"registry": "store", "previous": null, "floor_ms": 0}', '08b0883b7d056622'),
	('pin/registry/40-0-5-8-1ms-1735689600000', '{"registry": "store", "previous": null, "floor_ms": 0}', 'b92b73ae3095a99e'),
	('pin/registry/32-0-10-2-10000ms-1640995200000', '{"registry": "store", "previous": null, "floor_ms": 0}', '8cc010833c078184'),
	('lease/41-1-9-12-1ms-1672531200000/0000000000000000189', '{"token": "3d6c528ab644856893a55c21", "serial": 1, "era": "first", "holder": "node:0 pid 6656", "generator": "events", "datacenter": 2, "worker": 61, "granted_ms": 1798723233211, "renewed_ms": 1798723233211, "expires_ms": 1798723833211, "floor_ms": 1798723233211, "reserved_until_ms": 1798723833212, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 0, "witnessed": false}', '2f50b31432246e4b'),
	('lease/41-0-10-12-1ms-1640995200000/0000000000000000360', '{"token": "e2245ea6b52ad3d93d03a8b3", "serial": 1, "era": "first", "holder": "node:0 pid 6656", "generator": "default", "datacenter": 0, "worker": 360, "granted_ms": 1798723233218, "renewed_ms": 1798723233218, "expires_ms": 1798723833218, "floor_ms": 1798723233218, "reserved_until_ms": 1798723833219, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 0, "witnessed": false}', 'b1cef5492d0a3966'),
	('lease/40-0-5-8-1ms-1735689600000/0000000000000000004', '{"token": "90f2c1772db9aa8903b9ff35", "serial": 1, "era": "first", "holder": "node:0 pid 6656", "generator": "held", "datacenter": 0, "worker": 4, "granted_ms": 1798723233223, "renewed_ms": 1798723233223, "expires_ms": 1798809633223, "floor_ms": 1798723233223, "reserved_until_ms": 1798809633224, "reach_ms": 86405001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 0, "witnessed": false}', '313c9a0bcdf6872e'),
	('lease/32-0-10-2-10000ms-1640995200000/0000000000000000005', '{"token": "b2f52cfc0adba975ce8aac7e", "serial": 1, "era": "first", "holder": "node:0 pid 6656", "generator": "borrowed", "datacenter": 0, "worker": 5, "granted_ms": 1798723233231, "renewed_ms": 1798723233231, "expires_ms": 1798723833231, "floor_ms": 1798723233231, "reserved_until_ms": 1798810243231, "reach_ms": 87015000, "short_reach_ms": 20000, "legacy_ms": 0, "freed_ms": 0, "witnessed": false}', '65f0372d469932c9'),
	('pin/series/parcel/', '{"format": "P-{scope}-{YYYY}{MM}-{n:07}{check}", "reset": "month", "timezone": "Asia/Shanghai", "year_starts": 1, "start": 1, "check": "luhn", "ledger": false}', 'd9462c212b74199c'),
	('pin/series/invoice/', '{"format": "{scope}/{FY}/{n:07}", "reset": "year", "timezone": "UTC", "year_starts": 4, "start": 1, "check": null, "ledger": true}', '1e09dbee616de337'),
	('pin/series/ticket/', '{"format": "T-{n:07}", "reset": "never", "timezone": "UTC", "year_starts": 1, "start": 500, "check": null, "ledger": false}', '2e84265b49f6cbd1'),
	('local/nodes', '{"identity": "7725457414880827695/00000001/16386", "boot": 1798723230878, "written_ms": 1798723233479, "era": 1798723237662, "heartbeats": {"29c838009c390300": ["29c838009c390300", 1798723233479, 100]}, "doubt": {"identity": "7725457414880827695/00000001/16390", "boot": 1798723235879, "since_ms": 1798723237460, "vouched": [], "lost": false, "remembered": false, "seen_through": false, "was_halted": true, "action": "halt", "action_ms": 1798723237662, "gap": null}}', 'c2a5839324a03165'),
	('lease/era', '{"name": "be07f21249541c07147f404b", "identity": "d7684aa5-448c-4a56-ba53-8cdbd7266751/0/7725457414880827695/00000001/16390", "rewound_ms": 1798723237740}', '767806cd948ee921');

INSERT INTO public.segment_schema_version VALUES
	('0001');

INSERT INTO public.segment_series VALUES
	('invoice', 13, 653471178253, '{"place": ["d7684aa5-448c-4a56-ba53-8cdbd7266751/0", "7725457414880827695/00000001/16386", 1798723230878], "era": 0, "epoch": 1798723233398, "base": 0, "witnessed": false, "doubted": false, "fence_ms": 0, "halted": false, "missing": 0, "imported": false, "frozen": false, "skips": [], "closed_before": 0}'),
	('parcel', 12, 902586726126, '{"place": ["d7684aa5-448c-4a56-ba53-8cdbd7266751/0", "7725457414880827695/00000001/16386", 1798723230878], "era": 0, "epoch": 1798723233350, "base": 0, "witnessed": false, "doubted": false, "fence_ms": 0, "halted": false, "missing": 0, "imported": false, "frozen": false, "skips": [], "closed_before": 0}'),
	('ticket', 12, 1052105241656, '{"place": ["d7684aa5-448c-4a56-ba53-8cdbd7266751/0", "7725457414880827695/00000001/16386", 1798723230878], "era": 0, "epoch": 1798723233394, "base": 0, "witnessed": false, "doubted": false, "fence_ms": 0, "halted": false, "missing": 0, "imported": false, "frozen": false, "skips": [], "closed_before": 0}');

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
	('invoice', 'acme', 20240401, 1, 'draft-1 2025-03-31', 0, 20250331, true, 1798723233409, NULL),
	('invoice', 'acme', 20240401, 3, 'it''s 100% 2025-03-31', 0, 20250331, true, 1798723233417, NULL),
	('invoice', 'acme', 20250401, 1, 'draft-1 2025-04-01', 0, 20250401, true, 1798723233428, NULL),
	('invoice', 'acme', 20250401, 2, 'draft-2 2025-04-01', 0, 20250401, true, 1798723233431, NULL),
	('invoice', 'acme', 20250401, 3, 'it''s 100% 2025-04-01', 0, 20250401, true, 1798723233434, NULL),
	('invoice', 'Müller 注', 20240401, 1, 'draft-1 2025-03-31', 0, 20250331, true, 1798723233443, NULL),
	('invoice', 'Müller 注', 20240401, 2, 'draft-2 2025-03-31', 0, 20250331, true, 1798723233447, NULL),
	('invoice', 'Müller 注', 20240401, 3, 'it''s 100% 2025-03-31', 0, 20250331, true, 1798723233450, NULL),
	('invoice', 'Müller 注', 20250401, 1, 'draft-1 2025-04-01', 0, 20250401, true, 1798723233510, NULL),
	('invoice', 'Müller 注', 20250401, 2, 'draft-2 2025-04-01', 0, 20250401, true, 1798723233516, NULL),
	('invoice', 'Müller 注', 20250401, 3, 'it''s 100% 2025-04-01', 0, 20250401, true, 1798723233519, NULL),
	('invoice', 'acme', 20240401, 2, 'draft-2 2025-03-31', 0, 20250331, true, 1798723233413, 'Sent twice: "naïve" 注文');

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
