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

INSERT INTO "leaf_alloc" VALUES('order',1005002,1000,NULL,'2026-12-31 13:19:03',1,0,9223372036854775807,0,0,'live','54dfb046-b195-494b-9c2a-bc7f0fb3bf84',0,'2222153',1798723143339,5000,778260972436,NULL,NULL,0);

INSERT INTO "leaf_alloc" VALUES('links',1000001,1000,NULL,'2026-12-31 13:19:03',1,0,9223372036854775807,0,0,'live','54dfb046-b195-494b-9c2a-bc7f0fb3bf84',0,'2222153',1798723143339,1000,778260972436,NULL,NULL,0);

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

INSERT INTO "segment_record" VALUES('store','{"uuid": "54dfb046-b195-494b-9c2a-bc7f0fb3bf84"}','ddb34e849222fe5e');

INSERT INTO "segment_record" VALUES('cluster','{"id": "54dfb046-b195-494b-9c2a-bc7f0fb3bf84", "founded_ms": 1798723138429, "generation": 1, "members": {"54dfb046-b195-494b-9c2a-bc7f0fb3bf84": "sqlite:////var/lib/ids/0/ids.db"}, "retired": [], "home": "54dfb046-b195-494b-9c2a-bc7f0fb3bf84", "moving": false, "moves": 0}','a2dbcf162bb3e1be');

INSERT INTO "segment_record" VALUES('lease/era','{"name": "8b8903bfc9b8a835ed7f68ec", "identity": "54dfb046-b195-494b-9c2a-bc7f0fb3bf84/0/2222153", "rewound_ms": 1798723143176}','1242a568d697b1f9');

INSERT INTO "segment_record" VALUES('token/6f661681adfe6fdd0c53397f2b3716b37e3c39f0b02a2f9a162861ac2dab6c48','{"name": "any", "tags": null, "admin": false, "created_ms": 1798723138532, "revoked": false}','fb0038ff454b9852');

INSERT INTO "segment_record" VALUES('pin/code/links/','{"length": 7, "alphabet": "base62", "prefix": null, "key_fingerprint": "5c509b00a8d7", "tag": "links"}','ecd60cc1eed06251');

INSERT INTO "segment_record" VALUES('pin/code/coupons/','{"length": 9, "alphabet": "base32", "prefix": null, "key_fingerprint": "none", "tag": "links"}','5e5289f90fa2efc7');

INSERT INTO "segment_record" VALUES('pin/code/users/','{"length": 13, "alphabet": "no-vowels", "prefix": "usr_", "key_fingerprint": "96d1c679482f", "tag": "order"}','d1bf597775946cb1');

INSERT INTO "segment_record" VALUES('pin/snowflake/default/','{"time_bits": 41, "tick_ms": 1, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 10, "sequence_bits": 12, "epoch_ms": 1640995200000}','8c50ab801fd994bb');

INSERT INTO "segment_record" VALUES('pin/snowflake/events/','{"time_bits": 41, "tick_ms": 1, "rollback_bits": 1, "datacenter_bits": 3, "worker_bits": 6, "sequence_bits": 12, "epoch_ms": 1672531200000}','ded517aa4eb0b9f9');

INSERT INTO "segment_record" VALUES('pin/snowflake/held/','{"time_bits": 40, "tick_ms": 1, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 5, "sequence_bits": 8, "epoch_ms": 1735689600000}','62462e698607c4c9');

INSERT INTO "segment_record" VALUES('pin/snowflake/borrowed/','{"time_bits": 32, "tick_ms": 10000, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 10, "sequence_bits": 2, "epoch_ms": 1640995200000}','199b925734a7b285');

INSERT INTO "segment_record" VALUES('pin/registry/41-0-10-12-1ms-1640995200000','{"registry": "store", "previous": null, "floor_ms": 0}','ed934bea1a011940');

INSERT INTO "segment_record" VALUES('pin/registry/41-1-9-12-1ms-1672531200000','{"registry": "store", "previous": null, "floor_ms": 0}','1720376b1791977f');

INSERT INTO "segment_record" VALUES('pin/registry/40-0-5-8-1ms-1735689600000','{"registry": "store", "previous": null, "floor_ms": 0}','f31fe53ccc430a67');

INSERT INTO "segment_record" VALUES('pin/registry/32-0-10-2-10000ms-1640995200000','{"registry": "store", "previous": null, "floor_ms": 0}','281d06404ed593c5');

INSERT INTO "segment_record" VALUES('lease/41-0-10-12-1ms-1640995200000/0000000000000000152','{"token": "aab2b1d4283aae899f6e3ef9", "serial": 1, "era": "first", "holder": "node:0 pid 6067", "generator": "default", "datacenter": 0, "worker": 152, "granted_ms": 1798723139430, "renewed_ms": 1798723139430, "expires_ms": 1798723739430, "floor_ms": 1798723139430, "reserved_until_ms": 1798723739431, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 0, "witnessed": false}','232a7d386c252168');

INSERT INTO "segment_record" VALUES('lease/41-1-9-12-1ms-1672531200000/0000000000000000146','{"token": "b287f4e2da23c562e3934e2b", "serial": 1, "era": "first", "holder": "node:0 pid 6067", "generator": "events", "datacenter": 2, "worker": 18, "granted_ms": 1798723139431, "renewed_ms": 1798723139431, "expires_ms": 1798723739431, "floor_ms": 1798723139431, "reserved_until_ms": 1798723739432, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 0, "witnessed": false}','1f0d3eb2f0bed07c');

INSERT INTO "segment_record" VALUES('lease/40-0-5-8-1ms-1735689600000/0000000000000000004','{"token": "517b5794ef0574aa068e40d8", "serial": 1, "era": "first", "holder": "node:0 pid 6067", "generator": "held", "datacenter": 0, "worker": 4, "granted_ms": 1798723139433, "renewed_ms": 1798723139433, "expires_ms": 1798809539433, "floor_ms": 1798723139433, "reserved_until_ms": 1798809539434, "reach_ms": 86405001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 0, "witnessed": false}','47bf014b9f305a4b');

INSERT INTO "segment_record" VALUES('lease/32-0-10-2-10000ms-1640995200000/0000000000000000005','{"token": "804180f5b3a07bfb2ca8a2f1", "serial": 1, "era": "first", "holder": "node:0 pid 6067", "generator": "borrowed", "datacenter": 0, "worker": 5, "granted_ms": 1798723139436, "renewed_ms": 1798723139436, "expires_ms": 1798723739436, "floor_ms": 1798723139436, "reserved_until_ms": 1798810149436, "reach_ms": 87015000, "short_reach_ms": 20000, "legacy_ms": 0, "freed_ms": 0, "witnessed": false}','fff06f6c65a3605c');

INSERT INTO "segment_record" VALUES('pin/series/parcel/','{"format": "P-{scope}-{YYYY}{MM}-{n:07}{check}", "reset": "month", "timezone": "Asia/Shanghai", "year_starts": 1, "start": 1, "check": "luhn", "ledger": false}','e1773282226a171a');

INSERT INTO "segment_record" VALUES('pin/series/invoice/','{"format": "{scope}/{FY}/{n:07}", "reset": "year", "timezone": "UTC", "year_starts": 4, "start": 1, "check": null, "ledger": true}','be0471ef77c896e3');

INSERT INTO "segment_record" VALUES('pin/series/ticket/','{"format": "T-{n:07}", "reset": "never", "timezone": "UTC", "year_starts": 1, "start": 500, "check": null, "ledger": false}','c327bc5232455bf9');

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

INSERT INTO "segment_series" VALUES('parcel',12,856954541059,'{"place": ["54dfb046-b195-494b-9c2a-bc7f0fb3bf84/0", "2222136", 0], "era": 0, "epoch": 1798723139640, "base": 0, "witnessed": false, "doubted": false, "fence_ms": 0, "halted": false, "missing": 0, "imported": false, "frozen": false, "skips": [], "closed_before": 0}');

INSERT INTO "segment_series" VALUES('invoice',15,409082926765,'{"place": ["54dfb046-b195-494b-9c2a-bc7f0fb3bf84/0", "2222153", 0], "era": 0, "epoch": 1798723143302, "base": 14, "witnessed": false, "doubted": true, "fence_ms": 1798723143514, "halted": true, "missing": 1, "imported": false, "frozen": false, "skips": [], "closed_before": 0}');

INSERT INTO "segment_series" VALUES('ticket',12,348722030275,'{"place": ["54dfb046-b195-494b-9c2a-bc7f0fb3bf84/0", "2222136", 0], "era": 0, "epoch": 1798723139655, "base": 0, "witnessed": false, "doubted": false, "fence_ms": 0, "halted": false, "missing": 0, "imported": false, "frozen": false, "skips": [], "closed_before": 0}');

CREATE TABLE segment_series_counter (
	series VARCHAR(48) NOT NULL, 
	period_id INTEGER NOT NULL, 
	scope VARCHAR(64) NOT NULL, 
	used BIGINT NOT NULL, 
	PRIMARY KEY (series, period_id, scope)
);

INSERT INTO "segment_series_counter" VALUES('parcel',20250301,'acme',3);

INSERT INTO "segment_series_counter" VALUES('ticket',0,'acme',6);

INSERT INTO "segment_series_counter" VALUES('invoice',20240401,'acme',3);

INSERT INTO "segment_series_counter" VALUES('parcel',20250401,'acme',3);

INSERT INTO "segment_series_counter" VALUES('invoice',20250401,'acme',3);

INSERT INTO "segment_series_counter" VALUES('parcel',20250301,'Müller 注',3);

INSERT INTO "segment_series_counter" VALUES('ticket',0,'Müller 注',6);

INSERT INTO "segment_series_counter" VALUES('invoice',20240401,'Müller 注',3);

INSERT INTO "segment_series_counter" VALUES('parcel',20250401,'Müller 注',3);

INSERT INTO "segment_series_counter" VALUES('invoice',20250401,'Müller 注',3);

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

INSERT INTO "segment_series_entry" VALUES('invoice','acme',20240401,1,'draft-1 2025-03-31',0,20250331,1,1798723139706,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','acme',20240401,2,'draft-2 2025-03-31',0,20250331,1,1798723139714,'Sent twice: "naïve" 注文');

INSERT INTO "segment_series_entry" VALUES('invoice','acme',20240401,3,'it''s 100% 2025-03-31',0,20250331,1,1798723139721,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','acme',20250401,1,'draft-1 2025-04-01',0,20250401,1,1798723139760,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','acme',20250401,2,'draft-2 2025-04-01',0,20250401,1,1798723139768,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','acme',20250401,3,'it''s 100% 2025-04-01',0,20250401,1,1798723139775,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','Müller 注',20240401,1,'draft-1 2025-03-31',0,20250331,1,1798723139795,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','Müller 注',20240401,2,'draft-2 2025-03-31',0,20250331,1,1798723139802,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','Müller 注',20240401,3,'it''s 100% 2025-03-31',0,20250331,1,1798723139808,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','Müller 注',20250401,1,'draft-1 2025-04-01',0,20250401,1,1798723139825,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','Müller 注',20250401,2,'draft-2 2025-04-01',0,20250401,1,1798723139832,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','Müller 注',20250401,3,'it''s 100% 2025-04-01',0,20250401,1,1798723139839,NULL);

CREATE TRIGGER leaf_alloc_on_insert BEFORE INSERT ON leaf_alloc FOR EACH ROW BEGIN SELECT RAISE(ABORT, 'leaf_alloc: a forgotten counter repeats IDs; use tag disable') FROM leaf_alloc WHERE biz_tag = NEW.biz_tag; END;

CREATE TRIGGER leaf_alloc_on_update BEFORE UPDATE ON leaf_alloc FOR EACH ROW BEGIN SELECT RAISE(ABORT, 'leaf_alloc: max_id never goes down') WHERE NEW.max_id < OLD.max_id; SELECT RAISE(ABORT, 'leaf_alloc: a forgotten counter repeats IDs; use tag disable') WHERE NEW.biz_tag <> OLD.biz_tag; SELECT RAISE(ABORT, 'leaf_alloc: a stripe changes only through tag restripe') WHERE (NEW.delta <> OLD.delta OR NEW.remainder <> OLD.remainder) AND NOT (OLD.state = 'paused' AND NEW.generation > OLD.generation); END;

CREATE TRIGGER leaf_alloc_on_delete BEFORE DELETE ON leaf_alloc FOR EACH ROW BEGIN SELECT RAISE(ABORT, 'leaf_alloc: a forgotten counter repeats IDs; use tag disable'); END;
