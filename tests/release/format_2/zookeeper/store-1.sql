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

INSERT INTO "leaf_alloc" VALUES('links',1,1000,NULL,'2026-12-31 13:19:19',1,0,9223372036854775807,0,0,'live','de363c40-7be5-4b1c-95a9-425c0c0aa5bf',0,'2224427',0,0,262214819350,NULL,NULL,0);

CREATE TABLE segment_claim (
	name VARCHAR(255) NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (name)
);

CREATE TABLE segment_record (
	name VARCHAR(255) NOT NULL, 
	value TEXT NOT NULL, 
	version VARCHAR(32) NOT NULL, 
	PRIMARY KEY (name)
);

INSERT INTO "segment_record" VALUES('local/schema','{"version": "0004"}','0004');

INSERT INTO "segment_record" VALUES('store','{"uuid": "de363c40-7be5-4b1c-95a9-425c0c0aa5bf"}','b8a2096aa0500ad6');

INSERT INTO "segment_record" VALUES('cluster','{"id": "de363c40-7be5-4b1c-95a9-425c0c0aa5bf", "founded_ms": 1798723159515, "generation": 1, "members": {"de363c40-7be5-4b1c-95a9-425c0c0aa5bf": "sqlite:////var/lib/ids/0/ids.db"}, "retired": [], "home": "de363c40-7be5-4b1c-95a9-425c0c0aa5bf", "moving": false, "moves": 0}','217bde3e62605b6c');

INSERT INTO "segment_record" VALUES('lease/era','{"name": "first", "identity": "de363c40-7be5-4b1c-95a9-425c0c0aa5bf/0/2224427", "rewound_ms": 0}','88a37c62ac0e5e3f');

INSERT INTO "segment_record" VALUES('token/905a4f10921b8b795481cc07594f8a59b286561fd7e567d25d09719f63a3b349','{"name": "any", "tags": null, "admin": false, "created_ms": 1798723159644, "revoked": false}','42fa369cffad0df5');

INSERT INTO "segment_record" VALUES('pin/code/links/','{"length": 7, "alphabet": "base62", "prefix": null, "key_fingerprint": "5c509b00a8d7", "tag": "links"}','c30ad7906faa0f7b');

INSERT INTO "segment_record" VALUES('pin/code/coupons/','{"length": 9, "alphabet": "base32", "prefix": null, "key_fingerprint": "none", "tag": "links"}','3cdda63721a535f2');

INSERT INTO "segment_record" VALUES('pin/code/users/','{"length": 13, "alphabet": "no-vowels", "prefix": "usr_", "key_fingerprint": "96d1c679482f", "tag": "order"}','e39440f84bbb2c4c');

INSERT INTO "segment_record" VALUES('pin/snowflake/default/','{"time_bits": 41, "tick_ms": 1, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 10, "sequence_bits": 12, "epoch_ms": 1640995200000}','67c02a068bbaf89f');

INSERT INTO "segment_record" VALUES('pin/snowflake/events/','{"time_bits": 41, "tick_ms": 1, "rollback_bits": 1, "datacenter_bits": 3, "worker_bits": 6, "sequence_bits": 12, "epoch_ms": 1672531200000}','2a70a48c3943e7c6');

INSERT INTO "segment_record" VALUES('pin/snowflake/held/','{"time_bits": 40, "tick_ms": 1, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 5, "sequence_bits": 8, "epoch_ms": 1735689600000}','1688079e35aba8f4');

INSERT INTO "segment_record" VALUES('pin/snowflake/borrowed/','{"time_bits": 32, "tick_ms": 10000, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 10, "sequence_bits": 2, "epoch_ms": 1640995200000}','68dec10fa69e49e8');

INSERT INTO "segment_record" VALUES('pin/registry/41-0-10-12-1ms-1640995200000','{"registry": "store", "previous": null, "floor_ms": 0}','3e7ded3111cc3f33');

INSERT INTO "segment_record" VALUES('pin/registry/41-1-9-12-1ms-1672531200000','{"registry": "store", "previous": null, "floor_ms": 0}','dc932504a02d61de');

INSERT INTO "segment_record" VALUES('pin/registry/40-0-5-8-1ms-1735689600000','{"registry": "zookeeper://127.0.0.1:21913/ids", "previous": null, "floor_ms": 0}','af7d2ce0365f2938');

INSERT INTO "segment_record" VALUES('pin/registry/32-0-10-2-10000ms-1640995200000','{"registry": "zookeeper://127.0.0.1:21913/ids", "previous": null, "floor_ms": 0}','3deb9425a69082e5');

INSERT INTO "segment_record" VALUES('lease/41-0-10-12-1ms-1640995200000/0000000000000000003','{"token": "", "serial": 1, "era": "first", "holder": "node:0 pid 6313", "generator": "default", "datacenter": 0, "worker": 3, "granted_ms": 1798723160607, "renewed_ms": 1798723160607, "expires_ms": 1798723760607, "floor_ms": 1798723160607, "reserved_until_ms": 1798723160843, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 1798723160871, "witnessed": false}','ed7f6e664717157c');

INSERT INTO "segment_record" VALUES('lease/41-1-9-12-1ms-1672531200000/0000000000000000128','{"token": "", "serial": 1, "era": "first", "holder": "node:0 pid 6313", "generator": "events", "datacenter": 2, "worker": 0, "granted_ms": 1798723160608, "renewed_ms": 1798723160608, "expires_ms": 1798723760608, "floor_ms": 1798723160608, "reserved_until_ms": 1798723160844, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 1798723160873, "witnessed": false}','a90e7b07632dc0e2');

INSERT INTO "segment_record" VALUES('pin/series/parcel/','{"format": "P-{scope}-{YYYY}{MM}-{n:07}{check}", "reset": "month", "timezone": "Asia/Shanghai", "year_starts": 1, "start": 1, "check": "luhn", "ledger": false}','a8c550de4817ce64');

INSERT INTO "segment_record" VALUES('pin/series/invoice/','{"format": "{scope}/{FY}/{n:07}", "reset": "year", "timezone": "UTC", "year_starts": 4, "start": 1, "check": null, "ledger": true}','c7be4764ae99d5b7');

INSERT INTO "segment_record" VALUES('pin/series/ticket/','{"format": "T-{n:07}", "reset": "never", "timezone": "UTC", "year_starts": 1, "start": 500, "check": null, "ledger": false}','c3c3b19e16ccc58d');

INSERT INTO "segment_record" VALUES('lease/41-0-10-12-1ms-1640995200000/0000000000000000520','{"token": "ca7f77e7c5a230cb5af22e7a", "serial": 1, "era": "first", "holder": "node:0 pid 6321", "generator": "default", "datacenter": 0, "worker": 520, "granted_ms": 1798723162039, "renewed_ms": 1798723162039, "expires_ms": 1798723762039, "floor_ms": 1798723162039, "reserved_until_ms": 1798723762040, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 0, "witnessed": false}','4a5b6ec9df2a8fb8');

INSERT INTO "segment_record" VALUES('lease/41-1-9-12-1ms-1672531200000/0000000000000000132','{"token": "0d3b8b368fe55955d9c88172", "serial": 1, "era": "first", "holder": "node:0 pid 6321", "generator": "events", "datacenter": 2, "worker": 4, "granted_ms": 1798723162043, "renewed_ms": 1798723162043, "expires_ms": 1798723762043, "floor_ms": 1798723162043, "reserved_until_ms": 1798723762044, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 0, "witnessed": false}','fc0fa00699e7114d');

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
