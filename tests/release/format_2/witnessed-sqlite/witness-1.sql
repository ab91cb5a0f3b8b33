CREATE TABLE leaf_alloc (
	biz_tag VARCHAR(128) NOT NULL, 
	max_id BIGINT DEFAULT '1' NOT NULL, 
	step INTEGER NOT NULL, 
	description VARCHAR(256), 
	update_time TIMESTAMP DEFAULT CURRENT_TIMESTAMP NOT NULL, 
	delta INTEGER DEFAULT '1' NOT NULL, 
	remainder INTEGER DEFAULT '0' NOT NULL, 
	ceiling BIGINT DEFAULT '9223372036854775807' NOT NULL, 
	min_id BIGINT DEFAULT '0' NOT NULL, 
	disabled BOOLEAN DEFAULT 0 NOT NULL, 
	state VARCHAR(16) DEFAULT 'unchecked' NOT NULL, 
	masters TEXT, 
	generation INTEGER DEFAULT '0' NOT NULL, 
	identity VARCHAR(128), 
	fence_ms BIGINT DEFAULT '0' NOT NULL, 
	widest BIGINT DEFAULT '0' NOT NULL, 
	revision BIGINT DEFAULT '0' NOT NULL, max_step BIGINT, rewind_gap BIGINT, witnessed BOOLEAN DEFAULT 0 NOT NULL, 
	PRIMARY KEY (biz_tag), 
	CONSTRAINT leaf_alloc_step CHECK (step IS NOT NULL AND step >= 1), 
	CONSTRAINT leaf_alloc_max_id CHECK (max_id IS NOT NULL AND max_id >= 0 AND typeof(max_id) = 'integer'), 
	CONSTRAINT leaf_alloc_stripe CHECK ((remainder >= 0 AND remainder < delta) IS TRUE), 
	CONSTRAINT leaf_alloc_states CHECK (state IN ('witnessed', 'unverified', 'paused', 'retired', 'halted') OR (state IN ('live', 'unchecked') AND NOT witnessed))
);

CREATE TABLE segment_claim (
	name VARCHAR(255) NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (name)
);

INSERT INTO "segment_claim" VALUES('pin/code/links/','{"pin": [-1798723114449, "{\"alphabet\": \"base62\", \"key_fingerprint\": \"5c509b00a8d7\", \"length\": 7, \"pinned_ms\": 1798723114449, \"prefix\": null, \"tag\": \"links\"}"]}');

INSERT INTO "segment_claim" VALUES('pin/code/coupons/','{"pin": [-1798723114474, "{\"alphabet\": \"base32\", \"key_fingerprint\": \"none\", \"length\": 9, \"pinned_ms\": 1798723114474, \"prefix\": null, \"tag\": \"links\"}"]}');

INSERT INTO "segment_claim" VALUES('pin/code/users/','{"pin": [-1798723114497, "{\"alphabet\": \"no-vowels\", \"key_fingerprint\": \"96d1c679482f\", \"length\": 13, \"pinned_ms\": 1798723114497, \"prefix\": \"usr_\", \"tag\": \"order\"}"]}');

INSERT INTO "segment_claim" VALUES('pin/snowflake/default/','{"pin": [-1798723114552, "{\"datacenter_bits\": 0, \"epoch_ms\": 1640995200000, \"pinned_ms\": 1798723114552, \"rollback_bits\": 0, \"sequence_bits\": 12, \"tick_ms\": 1, \"time_bits\": 41, \"worker_bits\": 10}"]}');

INSERT INTO "segment_claim" VALUES('pin/snowflake/events/','{"pin": [-1798723114553, "{\"datacenter_bits\": 3, \"epoch_ms\": 1672531200000, \"pinned_ms\": 1798723114553, \"rollback_bits\": 1, \"sequence_bits\": 12, \"tick_ms\": 1, \"time_bits\": 41, \"worker_bits\": 6}"]}');

INSERT INTO "segment_claim" VALUES('pin/snowflake/held/','{"pin": [-1798723114559, "{\"datacenter_bits\": 0, \"epoch_ms\": 1735689600000, \"pinned_ms\": 1798723114559, \"rollback_bits\": 0, \"sequence_bits\": 8, \"tick_ms\": 1, \"time_bits\": 40, \"worker_bits\": 5}"]}');

INSERT INTO "segment_claim" VALUES('pin/snowflake/borrowed/','{"pin": [-1798723114563, "{\"datacenter_bits\": 0, \"epoch_ms\": 1640995200000, \"pinned_ms\": 1798723114563, \"rollback_bits\": 0, \"sequence_bits\": 2, \"tick_ms\": 10000, \"time_bits\": 32, \"worker_bits\": 10}"]}');

INSERT INTO "segment_claim" VALUES('lease/41-0-10-12-1ms-1640995200000/0000000000000000512','{"lease": [1798723115687, "", 0]}');

INSERT INTO "segment_claim" VALUES('lease/41-1-9-12-1ms-1672531200000/0000000000000000147','{"lease": [1798723115688, "", 0]}');

INSERT INTO "segment_claim" VALUES('lease/40-0-5-8-1ms-1735689600000/0000000000000000004','{"lease": [1735689600000, "", 0]}');

INSERT INTO "segment_claim" VALUES('lease/32-0-10-2-10000ms-1640995200000/0000000000000000005','{"lease": [1798743120000, "", 0]}');

INSERT INTO "segment_claim" VALUES('pin/series/parcel/','{"pin": [-1798723114733, "{\"check\": \"luhn\", \"format\": \"P-{scope}-{YYYY}{MM}-{n:07}{check}\", \"ledger\": false, \"pinned_ms\": 1798723114733, \"reset\": \"month\", \"start\": 1, \"timezone\": \"Asia/Shanghai\", \"year_starts\": 1}"]}');

INSERT INTO "segment_claim" VALUES('pin/series/invoice/','{"pin": [-1798723114758, "{\"check\": null, \"format\": \"{scope}/{FY}/{n:07}\", \"ledger\": true, \"pinned_ms\": 1798723114758, \"reset\": \"year\", \"start\": 1, \"timezone\": \"UTC\", \"year_starts\": 4}"]}');

INSERT INTO "segment_claim" VALUES('pin/series/ticket/','{"pin": [-1798723114793, "{\"check\": null, \"format\": \"T-{n:07}\", \"ledger\": false, \"pinned_ms\": 1798723114793, \"reset\": \"never\", \"start\": 500, \"timezone\": \"UTC\", \"year_starts\": 1}"]}');

INSERT INTO "segment_claim" VALUES('tag/order','{"1/0": [5002], "ordered": [5002]}');

INSERT INTO "segment_claim" VALUES('series/parcel','{"epoch": [1798723115056], "since": [1798723112787], "totals": [1798723115056, 13, 1798723115056, 0]}');

INSERT INTO "segment_claim" VALUES('series/ticket','{"epoch": [1798723115061], "since": [1798723112787], "totals": [1798723115061, 12, 1798723115061, 0]}');

INSERT INTO "segment_claim" VALUES('series/invoice','{"epoch": [1798723115063], "since": [1798723112787], "totals": [1798723115063, 14, 1798723115063, 0]}');

INSERT INTO "segment_claim" VALUES('revoked/6','{"6efa851e523b02b86110e6be08896491": [1]}');

INSERT INTO "segment_claim" VALUES('lease/41-0-10-12-1ms-1640995200000/0000000000000000960','{"lease": [1798723716725, "d2790a155d4ba22107ebf62c", 0]}');

INSERT INTO "segment_claim" VALUES('lease/41-1-9-12-1ms-1672531200000/0000000000000000140','{"lease": [1798723716727, "ffd3bc06b82dfbbea7de4155", 0]}');

INSERT INTO "segment_claim" VALUES('lease/40-0-5-8-1ms-1735689600000/0000000000000000003','{"lease": [1798809516729, "319f5e5914ea4b79f3b6968a", 0]}');

INSERT INTO "segment_claim" VALUES('lease/32-0-10-2-10000ms-1640995200000/0000000000000000006','{"lease": [1798810126729, "79f548d38e21ee58565022a3", 0]}');

CREATE TABLE segment_record (
	name VARCHAR(255) NOT NULL, 
	value TEXT NOT NULL, 
	version VARCHAR(32) NOT NULL, 
	PRIMARY KEY (name)
);

INSERT INTO "segment_record" VALUES('local/schema','{"version": "0004"}','0004');

INSERT INTO "segment_record" VALUES('store','{"uuid": "7706add7-5eff-4664-b51e-85af7482cef7"}','2bf80556955ec55c');

INSERT INTO "segment_record" VALUES('local/seal','{"set": {"generation": 1, "members": {"7706add7-5eff-4664-b51e-85af7482cef7": "sqlite:////var/lib/ids/1/ids.db"}, "required_ms": 1798723112787}, "fence": 1, "identity": "2146309", "boot": 0, "filled_ms": 1798723112742}','8d76f8201c5836f9');

CREATE TABLE segment_schema_version (
	version_num VARCHAR(32) NOT NULL, 
	PRIMARY KEY (version_num)
);

INSERT INTO "segment_schema_version" VALUES('0001');

CREATE TABLE segment_series (
	series VARCHAR(48) NOT NULL, 
	total BIGINT NOT NULL, 
	revision BIGINT NOT NULL, 
	state TEXT NOT NULL, 
	PRIMARY KEY (series)
);

CREATE TABLE segment_series_counter (
	series VARCHAR(48) NOT NULL, 
	period_id INTEGER NOT NULL, 
	scope VARCHAR(64) NOT NULL, 
	used BIGINT NOT NULL, 
	PRIMARY KEY (series, period_id, scope)
);

CREATE TABLE segment_series_entry (
	series VARCHAR(48) NOT NULL, 
	scope VARCHAR(64) NOT NULL, 
	period_id INTEGER NOT NULL, 
	n BIGINT NOT NULL, 
	request_key VARCHAR(255), 
	part INTEGER NOT NULL, 
	issue_day INTEGER NOT NULL, 
	dated BOOLEAN NOT NULL, 
	time_ms BIGINT NOT NULL, 
	void_reason TEXT, 
	PRIMARY KEY (series, scope, period_id, n), 
	CONSTRAINT segment_series_entry_key UNIQUE (request_key, scope, series, part)
);

CREATE TRIGGER leaf_alloc_on_insert BEFORE INSERT ON leaf_alloc FOR EACH ROW BEGIN SELECT RAISE(ABORT, 'leaf_alloc: a forgotten counter repeats IDs; use tag disable') FROM leaf_alloc WHERE biz_tag = NEW.biz_tag; END;

CREATE TRIGGER leaf_alloc_on_update BEFORE UPDATE ON leaf_alloc FOR EACH ROW BEGIN SELECT RAISE(ABORT, 'leaf_alloc: max_id never goes down') WHERE NEW.max_id < OLD.max_id; SELECT RAISE(ABORT, 'leaf_alloc: a forgotten counter repeats IDs; use tag disable') WHERE NEW.biz_tag <> OLD.biz_tag; SELECT RAISE(ABORT, 'leaf_alloc: a stripe changes only through tag restripe') WHERE (NEW.delta <> OLD.delta OR NEW.remainder <> OLD.remainder) AND NOT (OLD.state = 'paused' AND NEW.generation > OLD.generation); END;

CREATE TRIGGER leaf_alloc_on_delete BEFORE DELETE ON leaf_alloc FOR EACH ROW BEGIN SELECT RAISE(ABORT, 'leaf_alloc: a forgotten counter repeats IDs; use tag disable'); END;
