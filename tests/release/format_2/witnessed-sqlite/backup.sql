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

INSERT INTO "leaf_alloc" VALUES('order',2,1000,NULL,'2026-12-31 13:18:34',1,0,9223372036854775807,0,0,'witnessed','3b69a15d-2263-443b-8b7f-dcb4f0e7f825',0,'2146417',0,1,27147899323,NULL,NULL,1);

INSERT INTO "leaf_alloc" VALUES('links',1,1000,NULL,'2026-12-31 13:18:32',1,0,9223372036854775807,0,0,'witnessed','3b69a15d-2263-443b-8b7f-dcb4f0e7f825',0,'2146417',0,0,893213890424,NULL,NULL,1);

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

INSERT INTO "segment_record" VALUES('store','{"uuid": "3b69a15d-2263-443b-8b7f-dcb4f0e7f825"}','42fa56a81ff0694a');

INSERT INTO "segment_record" VALUES('cluster','{"id": "3b69a15d-2263-443b-8b7f-dcb4f0e7f825", "founded_ms": 1798723112656, "generation": 1, "members": {"3b69a15d-2263-443b-8b7f-dcb4f0e7f825": "sqlite:////var/lib/ids/0/ids.db"}, "retired": [], "home": "3b69a15d-2263-443b-8b7f-dcb4f0e7f825", "moving": false, "moves": 0}','6d252acbf888645f');

INSERT INTO "segment_record" VALUES('lease/era','{"name": "first", "identity": "3b69a15d-2263-443b-8b7f-dcb4f0e7f825/0/2146417", "rewound_ms": 0}','11defa119362bed9');

INSERT INTO "segment_record" VALUES('local/witnesses','{"generation": 1, "members": {"7706add7-5eff-4664-b51e-85af7482cef7": "sqlite:////var/lib/ids/1/ids.db"}, "required_ms": 1798723112787}','b5b5e3d53b5d91c2');

INSERT INTO "segment_record" VALUES('token/abe60f17b60769880132e18265971be97b242c09cbae31b147e60a16369ab8a6','{"name": "any", "tags": null, "admin": false, "created_ms": 1798723112952, "revoked": false}','98fedd4d6cc772fa');

INSERT INTO "segment_record" VALUES('token/6efa851e523b02b86110e6be08896491b576878cc884f9d872ed17d0dce88205','{"name": "revoked after the backup", "tags": null, "admin": false, "created_ms": 1798723112989, "revoked": false}','c38221a8187ee5c2');

INSERT INTO "segment_record" VALUES('pin/code/links/','{"pinned_ms": 1798723114449, "length": 7, "alphabet": "base62", "prefix": null, "key_fingerprint": "5c509b00a8d7", "tag": "links"}','15dcac792e0e2a90');

INSERT INTO "segment_record" VALUES('pin/code/coupons/','{"pinned_ms": 1798723114474, "length": 9, "alphabet": "base32", "prefix": null, "key_fingerprint": "none", "tag": "links"}','b13e2516328ed9de');

INSERT INTO "segment_record" VALUES('pin/code/users/','{"pinned_ms": 1798723114497, "length": 13, "alphabet": "no-vowels", "prefix": "usr_", "key_fingerprint": "96d1c679482f", "tag": "order"}','dff2efc451dad984');

INSERT INTO "segment_record" VALUES('pin/snowflake/default/','{"pinned_ms": 1798723114552, "time_bits": 41, "tick_ms": 1, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 10, "sequence_bits": 12, "epoch_ms": 1640995200000}','8555aed39c500d66');

INSERT INTO "segment_record" VALUES('pin/snowflake/events/','{"pinned_ms": 1798723114553, "time_bits": 41, "tick_ms": 1, "rollback_bits": 1, "datacenter_bits": 3, "worker_bits": 6, "sequence_bits": 12, "epoch_ms": 1672531200000}','a66192064a891e4e');

INSERT INTO "segment_record" VALUES('pin/snowflake/held/','{"pinned_ms": 1798723114559, "time_bits": 40, "tick_ms": 1, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 5, "sequence_bits": 8, "epoch_ms": 1735689600000}','6d7b29f5ba3a52d8');

INSERT INTO "segment_record" VALUES('pin/snowflake/borrowed/','{"pinned_ms": 1798723114563, "time_bits": 32, "tick_ms": 10000, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 10, "sequence_bits": 2, "epoch_ms": 1640995200000}','97b0ff2655cad80c');

INSERT INTO "segment_record" VALUES('pin/registry/41-0-10-12-1ms-1640995200000','{"registry": "store", "previous": null, "floor_ms": 0}','4904da74fe01d10e');

INSERT INTO "segment_record" VALUES('pin/registry/41-1-9-12-1ms-1672531200000','{"registry": "store", "previous": null, "floor_ms": 0}','46be554b311bc2fe');

INSERT INTO "segment_record" VALUES('pin/registry/40-0-5-8-1ms-1735689600000','{"registry": "store", "previous": null, "floor_ms": 0}','535ad24ae8028042');

INSERT INTO "segment_record" VALUES('pin/registry/32-0-10-2-10000ms-1640995200000','{"registry": "store", "previous": null, "floor_ms": 0}','f8860cb0a536752d');

INSERT INTO "segment_record" VALUES('lease/41-0-10-12-1ms-1640995200000/0000000000000000512','{"token": "b6c4f44376069fd19ef64415", "serial": 1, "era": "first", "holder": "node:0 pid 5556", "generator": "default", "datacenter": 0, "worker": 512, "granted_ms": 1798723114634, "renewed_ms": 1798723114634, "expires_ms": 1798723714634, "floor_ms": 1798723114634, "reserved_until_ms": 1798723714635, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 0, "witnessed": true}','6226ee898aa3ac95');

INSERT INTO "segment_record" VALUES('lease/41-1-9-12-1ms-1672531200000/0000000000000000147','{"token": "932e89822496a5e25c0dbcff", "serial": 1, "era": "first", "holder": "node:0 pid 5556", "generator": "events", "datacenter": 2, "worker": 19, "granted_ms": 1798723114642, "renewed_ms": 1798723114642, "expires_ms": 1798723714642, "floor_ms": 1798723114642, "reserved_until_ms": 1798723714643, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 0, "witnessed": true}','3f8f478ff061dbfc');

INSERT INTO "segment_record" VALUES('lease/40-0-5-8-1ms-1735689600000/0000000000000000004','{"token": "20fd8d24f8790fe96da7a5d0", "serial": 1, "era": "first", "holder": "node:0 pid 5556", "generator": "held", "datacenter": 0, "worker": 4, "granted_ms": 1798723114656, "renewed_ms": 1798723114656, "expires_ms": 1798809514656, "floor_ms": 1798723114656, "reserved_until_ms": 1798809514657, "reach_ms": 86405001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 0, "witnessed": true}','1f5349a7b7084030');

INSERT INTO "segment_record" VALUES('lease/32-0-10-2-10000ms-1640995200000/0000000000000000005','{"token": "1bbd607a3b7c599d59238158", "serial": 1, "era": "first", "holder": "node:0 pid 5556", "generator": "borrowed", "datacenter": 0, "worker": 5, "granted_ms": 1798723114670, "renewed_ms": 1798723114670, "expires_ms": 1798723714670, "floor_ms": 1798723114670, "reserved_until_ms": 1798810124670, "reach_ms": 87015000, "short_reach_ms": 20000, "legacy_ms": 0, "freed_ms": 0, "witnessed": true}','0cd211537eeda332');

INSERT INTO "segment_record" VALUES('pin/series/parcel/','{"pinned_ms": 1798723114733, "format": "P-{scope}-{YYYY}{MM}-{n:07}{check}", "reset": "month", "timezone": "Asia/Shanghai", "year_starts": 1, "start": 1, "check": "luhn", "ledger": false}','3ae5ddcd4c774263');

INSERT INTO "segment_record" VALUES('pin/series/invoice/','{"pinned_ms": 1798723114758, "format": "{scope}/{FY}/{n:07}", "reset": "year", "timezone": "UTC", "year_starts": 4, "start": 1, "check": null, "ledger": true}','8d27402efd879e51');

INSERT INTO "segment_record" VALUES('pin/series/ticket/','{"pinned_ms": 1798723114793, "format": "T-{n:07}", "reset": "never", "timezone": "UTC", "year_starts": 1, "start": 500, "check": null, "ledger": false}','b40d806b6b6302c8');

CREATE TABLE segment_schema_version (
	version_num VARCHAR(32) NOT NULL, 
	PRIMARY KEY (version_num)
);

INSERT INTO "segment_schema_version" VALUES('0002');

CREATE TABLE segment_series (
	series VARCHAR(48) NOT NULL, 
	total BIGINT NOT NULL, 
	revision BIGINT NOT NULL, 
	state TEXT NOT NULL, 
	PRIMARY KEY (series)
);

INSERT INTO "segment_series" VALUES('parcel',12,527595850571,'{"place": ["3b69a15d-2263-443b-8b7f-dcb4f0e7f825/0", "2146417", 0], "era": 0, "epoch": 1798723115056, "base": 0, "witnessed": true, "doubted": false, "fence_ms": 0, "halted": false, "missing": 0, "imported": false, "frozen": false, "skips": [], "closed_before": 0}');

INSERT INTO "segment_series" VALUES('ticket',12,571061445900,'{"place": ["3b69a15d-2263-443b-8b7f-dcb4f0e7f825/0", "2146417", 0], "era": 0, "epoch": 1798723115061, "base": 0, "witnessed": true, "doubted": false, "fence_ms": 0, "halted": false, "missing": 0, "imported": false, "frozen": false, "skips": [], "closed_before": 0}');

INSERT INTO "segment_series" VALUES('invoice',13,499085703081,'{"place": ["3b69a15d-2263-443b-8b7f-dcb4f0e7f825/0", "2146417", 0], "era": 0, "epoch": 1798723115063, "base": 0, "witnessed": true, "doubted": false, "fence_ms": 0, "halted": false, "missing": 0, "imported": false, "frozen": false, "skips": [], "closed_before": 0}');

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

INSERT INTO "segment_series_entry" VALUES('invoice','acme',20240401,1,'draft-1 2025-03-31',0,20250331,1,1798723115167,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','acme',20240401,2,'draft-2 2025-03-31',0,20250331,1,1798723115186,'Sent twice: "naïve" 注文');

INSERT INTO "segment_series_entry" VALUES('invoice','acme',20240401,3,'it''s 100% 2025-03-31',0,20250331,1,1798723115201,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','acme',20250401,1,'draft-1 2025-04-01',0,20250401,1,1798723115261,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','acme',20250401,2,'draft-2 2025-04-01',0,20250401,1,1798723115304,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','acme',20250401,3,'it''s 100% 2025-04-01',0,20250401,1,1798723115320,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','Müller 注',20240401,1,'draft-1 2025-03-31',0,20250331,1,1798723115410,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','Müller 注',20240401,2,'draft-2 2025-03-31',0,20250331,1,1798723115440,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','Müller 注',20240401,3,'it''s 100% 2025-03-31',0,20250331,1,1798723115459,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','Müller 注',20250401,1,'draft-1 2025-04-01',0,20250401,1,1798723115525,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','Müller 注',20250401,2,'draft-2 2025-04-01',0,20250401,1,1798723115544,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','Müller 注',20250401,3,'it''s 100% 2025-04-01',0,20250401,1,1798723115558,NULL);

CREATE TRIGGER leaf_alloc_on_insert BEFORE INSERT ON leaf_alloc FOR EACH ROW BEGIN SELECT RAISE(ABORT, 'leaf_alloc: a forgotten counter repeats IDs; use tag disable') FROM leaf_alloc WHERE biz_tag = NEW.biz_tag; END;

CREATE TRIGGER leaf_alloc_on_update BEFORE UPDATE ON leaf_alloc FOR EACH ROW BEGIN SELECT RAISE(ABORT, 'leaf_alloc: max_id never goes down') WHERE NEW.max_id < OLD.max_id; SELECT RAISE(ABORT, 'leaf_alloc: a forgotten counter repeats IDs; use tag disable') WHERE NEW.biz_tag <> OLD.biz_tag; SELECT RAISE(ABORT, 'leaf_alloc: a stripe changes only through tag restripe') WHERE (NEW.delta <> OLD.delta OR NEW.remainder <> OLD.remainder) AND NOT (OLD.state = 'paused' AND NEW.generation > OLD.generation); END;

CREATE TRIGGER leaf_alloc_on_delete BEFORE DELETE ON leaf_alloc FOR EACH ROW BEGIN SELECT RAISE(ABORT, 'leaf_alloc: a forgotten counter repeats IDs; use tag disable'); END;
