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

INSERT INTO public.segment_claim VALUES
	('pin/code/links/', '{"pin": [-1798723227058, "{\"alphabet\": \"base62\", \"key_fingerprint\": \"5c509b00a8d7\", \"length\": 7, \"pinned_ms\": 1798723227058, \"prefix\": null, \"tag\": \"links\"}"]}'),
	('pin/code/coupons/', '{"pin": [-1798723227076, "{\"alphabet\": \"base32\", \"key_fingerprint\": \"none\", \"length\": 9, \"pinned_ms\": 1798723227076, \"prefix\": null, \"tag\": \"links\"}"]}'),
	('pin/code/users/', '{"pin": [-1798723227154, "{\"alphabet\": \"no-vowels\", \"key_fingerprint\": \"96d1c679482f\", \"length\": 13, \"pinned_ms\": 1798723227154, \"prefix\": \"usr_\", \"tag\": \"order\"}"]}'),
	('pin/snowflake/held/', '{"pin": [-1798723227195, "{\"datacenter_bits\": 0, \"epoch_ms\": 1735689600000, \"pinned_ms\": 1798723227195, \"rollback_bits\": 0, \"sequence_bits\": 8, \"tick_ms\": 1, \"time_bits\": 40, \"worker_bits\": 5}"]}'),
	('pin/snowflake/events/', '{"pin": [-1798723227188, "{\"datacenter_bits\": 3, \"epoch_ms\": 1672531200000, \"pinned_ms\": 1798723227188, \"rollback_bits\": 1, \"sequence_bits\": 12, \"tick_ms\": 1, \"time_bits\": 41, \"worker_bits\": 6}"]}'),
	('pin/snowflake/default/', '{"pin": [-1798723227192, "{\"datacenter_bits\": 0, \"epoch_ms\": 1640995200000, \"pinned_ms\": 1798723227192, \"rollback_bits\": 0, \"sequence_bits\": 12, \"tick_ms\": 1, \"time_bits\": 41, \"worker_bits\": 10}"]}'),
	('pin/snowflake/borrowed/', '{"pin": [-1798723227299, "{\"datacenter_bits\": 0, \"epoch_ms\": 1640995200000, \"pinned_ms\": 1798723227299, \"rollback_bits\": 0, \"sequence_bits\": 2, \"tick_ms\": 10000, \"time_bits\": 32, \"worker_bits\": 10}"]}'),
	('pin/series/parcel/', '{"pin": [-1798723227403, "{\"check\": \"luhn\", \"format\": \"P-{scope}-{YYYY}{MM}-{n:07}{check}\", \"ledger\": false, \"pinned_ms\": 1798723227403, \"reset\": \"month\", \"start\": 1, \"timezone\": \"Asia/Shanghai\", \"year_starts\": 1}"]}'),
	('pin/series/invoice/', '{"pin": [-1798723227421, "{\"check\": null, \"format\": \"{scope}/{FY}/{n:07}\", \"ledger\": true, \"pinned_ms\": 1798723227421, \"reset\": \"year\", \"start\": 1, \"timezone\": \"UTC\", \"year_starts\": 4}"]}'),
	('pin/series/ticket/', '{"pin": [-1798723227440, "{\"check\": null, \"format\": \"T-{n:07}\", \"ledger\": false, \"pinned_ms\": 1798723227440, \"reset\": \"never\", \"start\": 500, \"timezone\": \"UTC\", \"year_starts\": 1}"]}'),
	('lease/41-0-10-12-1ms-1640995200000/0000000000000000805', '{"lease": [1798723228257, "", 0]}'),
	('lease/41-1-9-12-1ms-1672531200000/0000000000000000169', '{"lease": [1798723228258, "", 0]}'),
	('lease/40-0-5-8-1ms-1735689600000/0000000000000000004', '{"lease": [1735689600000, "", 0]}'),
	('lease/32-0-10-2-10000ms-1640995200000/0000000000000000005', '{"lease": [1798743230000, "", 0]}'),
	('lease/41-0-10-12-1ms-1640995200000/0000000000000000620', '{"lease": [1798723829421, "440de3c7f169f7ea20bf7618", 0]}'),
	('lease/40-0-5-8-1ms-1735689600000/0000000000000000003', '{"lease": [1798809629442, "65930803d4e88e800eff2369", 0]}'),
	('lease/41-1-9-12-1ms-1672531200000/0000000000000000138', '{"lease": [1798723829457, "017ae870b7f459d9e2e25535", 0]}'),
	('lease/32-0-10-2-10000ms-1640995200000/0000000000000000006', '{"lease": [1798810239458, "0e8593993ba43a1b8645aa99", 0]}'),
	('series/ticket', '{"epoch": [1798723227582], "since": [1798723225169], "totals": [1798723227582, 12, 1798723227582, 0]}'),
	('revoked/8', '{"8b4bf23220cd63b5339ad1c530379359": [1]}'),
	('tag/order', '{"1/0": [5002], "ordered": [5002]}'),
	('series/parcel', '{"epoch": [1798723227525], "since": [1798723225169], "totals": [1798723227525, 13, 1798723227525, 0]}'),
	('series/invoice', '{"epoch": [1798723227568], "since": [1798723225169], "totals": [1798723227568, 14, 1798723227568, 0]}');

INSERT INTO public.segment_record VALUES
	('local/schema', '{"version": "0004"}', '0004'),
	('store', '{"uuid": "ebafadeb-e7eb-41a6-a5de-d4fac9d7b2bd"}', 'c692ff78b0a8d431'),
	('local/seal', '{"set": {"generation": 1, "members": {"ebafadeb-e7eb-41a6-a5de-d4fac9d7b2bd": "postgresql://127.0.0.1:25744/ids_2"}, "required_ms": 1798723225169}, "fence": 1, "identity": "7725457414880827695/00000001/16386", "boot": 1798723223521, "filled_ms": 1798723225038}', 'e020c534b036a622');

INSERT INTO public.segment_schema_version VALUES
	('0001');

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
