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

INSERT INTO "leaf_alloc" VALUES('order',1152921504606847046,70,'Orders: "naïve" 注文, it''s 100%','2026-12-31 13:18:34',1,0,4611686018427387904,0,0,'live','e7c7f298-de8f-4bbb-9179-e3535e17c352',0,'2146433',0,70,320965110452,NULL,NULL,0);

INSERT INTO "leaf_alloc" VALUES('striped 注',1001,1000,NULL,'2026-12-31 13:18:34',3,2,9223372036854775807,0,0,'live','e7c7f298-de8f-4bbb-9179-e3535e17c352',0,'2146433',0,1000,782954247172,NULL,NULL,0);

INSERT INTO "leaf_alloc" VALUES('links',6000,1000,NULL,'2026-12-31 13:18:35',1,0,9223372036854775807,5000,0,'live','e7c7f298-de8f-4bbb-9179-e3535e17c352',0,'2146433',0,1000,659202693998,NULL,NULL,0);

INSERT INTO "leaf_alloc" VALUES('off',1,1000,NULL,'2026-12-31 13:18:33',1,0,9223372036854775807,0,1,'live','e7c7f298-de8f-4bbb-9179-e3535e17c352',0,'2146433',0,0,122822198798,4000,77,0);

INSERT INTO "leaf_alloc" VALUES('rewound',1,1000,NULL,'2026-12-31 13:18:32',1,0,9223372036854775807,0,0,'live','e7c7f298-de8f-4bbb-9179-e3535e17c352',0,'2146433',0,0,1011058517553,NULL,NULL,0);

INSERT INTO "leaf_alloc" VALUES('invoice',6,1000,NULL,'2026-12-31 13:18:35',1,0,9223372036854775807,0,0,'live','e7c7f298-de8f-4bbb-9179-e3535e17c352',0,'2146433',0,5,399780309711,NULL,NULL,0);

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

INSERT INTO "segment_record" VALUES('store','{"uuid": "e7c7f298-de8f-4bbb-9179-e3535e17c352"}','21b1da70a63fce12');

INSERT INTO "segment_record" VALUES('cluster','{"id": "e7c7f298-de8f-4bbb-9179-e3535e17c352", "founded_ms": 1798723112658, "generation": 1, "members": {"e7c7f298-de8f-4bbb-9179-e3535e17c352": "sqlite:////var/lib/ids/0/ids.db"}, "retired": [], "home": "e7c7f298-de8f-4bbb-9179-e3535e17c352", "moving": false, "moves": 0}','3bc8f63385f9f079');

INSERT INTO "segment_record" VALUES('lease/era','{"name": "first", "identity": "e7c7f298-de8f-4bbb-9179-e3535e17c352/0/2146433", "rewound_ms": 0}','f869911c133bb449');

INSERT INTO "segment_record" VALUES('token/4bc278d01290131eadcc7e2f8978713d963132b4da044d081f26347c40bcb394','{"name": "any", "tags": null, "admin": false, "created_ms": 1798723113184, "revoked": false}','a216fb1114158f6d');

INSERT INTO "segment_record" VALUES('token/a8ba71b65823d16064c49a99c120bcc80dc64248b4a991b4d89ea70790bef6e6','{"name": "admin", "tags": null, "admin": true, "created_ms": 1798723113206, "revoked": false}','d5b37e6e68a29267');

INSERT INTO "segment_record" VALUES('token/e5d3290b27e57684f2abd9756881b4ee96a71a94067a6403cb372f170ad7e449','{"name": "scoped", "tags": ["links", "order"], "admin": false, "created_ms": 1798723113227, "revoked": false}','6b53190debb49003');

INSERT INTO "segment_record" VALUES('token/2b35fb6b6c5c9dc29adabebe65bc5fe8845a4b2bbe7d3ce7d22b6792c2104e2d','{"name": "prefixed", "tags": [], "admin": false, "created_ms": 1798723113254, "revoked": false, "tag_prefixes": ["inv"], "series": ["invoice"]}','0c3b5fddba8ef915');

INSERT INTO "segment_record" VALUES('expiring-token/52bd5490e99b019307397df673e8f50dab3889a8d7e74361401c6ae2f3798ca0','{"name": "expiring", "tags": null, "admin": false, "created_ms": 1798723113291, "revoked": false, "expires_ms": 4039372800005}','34aad41b0c6df83a');

INSERT INTO "segment_record" VALUES('expiring-token/17cdf357b6f8cc8af7eeaa6ad2e47f995398098aaa97cd8f444e9777cd860e31','{"name": "expired", "tags": null, "admin": false, "created_ms": 1798723113319, "revoked": false, "expires_ms": 1798723114319}','cf8c262632837e11');

INSERT INTO "segment_record" VALUES('expiring-token/eefbedd4c3509de38649ef16e37a12e2722d78bffdb86e49686e1c91bec492fd','{"name": "expiring and revoked", "tags": null, "admin": false, "created_ms": 1798723113352, "revoked": true, "expires_ms": 4039372800006}','d630aecd6108e60d');

INSERT INTO "segment_record" VALUES('token/8955bc352919f3f74bcedbcdc922afcbd917d6a2e93900e54fbac66c2b02be73','{"name": "revoked", "tags": null, "admin": false, "created_ms": 1798723113398, "revoked": true}','be4e4cdedad92113');

INSERT INTO "segment_record" VALUES('token/b293cfac0cd3b7f574b4e064689d2c361c812353fc6c905c99adf223f2c7bb7c','{"name": "revoked after the dump", "tags": null, "admin": false, "created_ms": 1798723113433, "revoked": false}','dddb7942c3281b31');

INSERT INTO "segment_record" VALUES('pin/code/links/','{"length": 7, "alphabet": "base62", "prefix": null, "key_fingerprint": "5c509b00a8d7", "tag": "links"}','b770fd27d8a7a60a');

INSERT INTO "segment_record" VALUES('pin/code/coupons/','{"length": 9, "alphabet": "base32", "prefix": null, "key_fingerprint": "none", "tag": "links"}','8b6724d342d6e59a');

INSERT INTO "segment_record" VALUES('pin/code/users/','{"length": 13, "alphabet": "no-vowels", "prefix": "usr_", "key_fingerprint": "96d1c679482f", "tag": "order"}','f92eeabddfce2cf2');

INSERT INTO "segment_record" VALUES('pin/snowflake/default/','{"time_bits": 41, "tick_ms": 1, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 10, "sequence_bits": 12, "epoch_ms": 1640995200000}','4e2e55290322098d');

INSERT INTO "segment_record" VALUES('pin/snowflake/events/','{"time_bits": 41, "tick_ms": 1, "rollback_bits": 1, "datacenter_bits": 3, "worker_bits": 6, "sequence_bits": 12, "epoch_ms": 1672531200000}','6ac2f5a7cba6f2a1');

INSERT INTO "segment_record" VALUES('pin/snowflake/held/','{"time_bits": 40, "tick_ms": 1, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 5, "sequence_bits": 8, "epoch_ms": 1735689600000}','d36e1bc87becb503');

INSERT INTO "segment_record" VALUES('pin/snowflake/borrowed/','{"time_bits": 32, "tick_ms": 10000, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 10, "sequence_bits": 2, "epoch_ms": 1640995200000}','26bc88c296dd6ec1');

INSERT INTO "segment_record" VALUES('pin/registry/41-0-10-12-1ms-1640995200000','{"registry": "store", "previous": null, "floor_ms": 0}','1151528cab4e0206');

INSERT INTO "segment_record" VALUES('pin/registry/41-1-9-12-1ms-1672531200000','{"registry": "store", "previous": null, "floor_ms": 0}','d769a5a1c575654f');

INSERT INTO "segment_record" VALUES('pin/registry/40-0-5-8-1ms-1735689600000','{"registry": "store", "previous": null, "floor_ms": 0}','a4c755e6ff7ed0a4');

INSERT INTO "segment_record" VALUES('pin/registry/32-0-10-2-10000ms-1640995200000','{"registry": "store", "previous": null, "floor_ms": 0}','1c61f4f652240a78');

INSERT INTO "segment_record" VALUES('lease/41-0-10-12-1ms-1640995200000/0000000000000000044','{"token": "", "serial": 1, "era": "first", "holder": "node:0 pid 5570", "generator": "default", "datacenter": 0, "worker": 44, "granted_ms": 1798723114814, "renewed_ms": 1798723114814, "expires_ms": 1798723714814, "floor_ms": 1798723114814, "reserved_until_ms": 1798723115456, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 1798723115523, "witnessed": false}','f4ff7c37b06d16f8');

INSERT INTO "segment_record" VALUES('lease/41-1-9-12-1ms-1672531200000/0000000000000000168','{"token": "", "serial": 1, "era": "first", "holder": "node:0 pid 5570", "generator": "events", "datacenter": 2, "worker": 40, "granted_ms": 1798723114816, "renewed_ms": 1798723114816, "expires_ms": 1798723714816, "floor_ms": 1798723114816, "reserved_until_ms": 1798723115457, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 1798723115525, "witnessed": false}','3c48eab8d4230471');

INSERT INTO "segment_record" VALUES('lease/40-0-5-8-1ms-1735689600000/0000000000000000004','{"token": "", "serial": 1, "era": "first", "holder": "node:0 pid 5570", "generator": "held", "datacenter": 0, "worker": 4, "granted_ms": 1798723114819, "renewed_ms": 1798723114819, "expires_ms": 1798809514819, "floor_ms": 1798723114819, "reserved_until_ms": 1798723114819, "reach_ms": 86405001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 1798723115525, "witnessed": false}','2eca70a2d7d78e46');

INSERT INTO "segment_record" VALUES('lease/32-0-10-2-10000ms-1640995200000/0000000000000000005','{"token": "", "serial": 1, "era": "first", "holder": "node:0 pid 5570", "generator": "borrowed", "datacenter": 0, "worker": 5, "granted_ms": 1798723114821, "renewed_ms": 1798723114821, "expires_ms": 1798723714821, "floor_ms": 1798723114821, "reserved_until_ms": 1798743120000, "reach_ms": 87015000, "short_reach_ms": 20000, "legacy_ms": 0, "freed_ms": 1798723115526, "witnessed": false}','483234d5ac725bc5');

INSERT INTO "segment_record" VALUES('pin/series/parcel/','{"format": "P-{scope}-{YYYY}{MM}-{n:07}{check}", "reset": "month", "timezone": "Asia/Shanghai", "year_starts": 1, "start": 1, "check": "luhn", "ledger": false}','d59232c6edf6c834');

INSERT INTO "segment_record" VALUES('pin/series/invoice/','{"format": "{scope}/{FY}/{n:07}", "reset": "year", "timezone": "UTC", "year_starts": 4, "start": 1, "check": null, "ledger": true}','b08ec0c5fb7111e8');

INSERT INTO "segment_record" VALUES('pin/series/ticket/','{"format": "T-{n:07}", "reset": "never", "timezone": "UTC", "year_starts": 1, "start": 500, "check": null, "ledger": false}','0252ae38d4f833f5');

INSERT INTO "segment_record" VALUES('lease/41-0-10-12-1ms-1640995200000/0000000000000000400','{"token": "f16ca3f0ee0c00373d7524da", "serial": 1, "era": "first", "holder": "node:0 pid 5580", "generator": "default", "datacenter": 0, "worker": 400, "granted_ms": 1798723116548, "renewed_ms": 1798723116548, "expires_ms": 1798723716548, "floor_ms": 1798723116548, "reserved_until_ms": 1798723716549, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 0, "witnessed": false}','8cc72262fe944c7e');

INSERT INTO "segment_record" VALUES('lease/41-1-9-12-1ms-1672531200000/0000000000000000138','{"token": "d822c3d930538a69f8d26950", "serial": 1, "era": "first", "holder": "node:0 pid 5580", "generator": "events", "datacenter": 2, "worker": 10, "granted_ms": 1798723116549, "renewed_ms": 1798723116549, "expires_ms": 1798723716549, "floor_ms": 1798723116549, "reserved_until_ms": 1798723716550, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 0, "witnessed": false}','31a3cf76438bfa5d');

INSERT INTO "segment_record" VALUES('lease/40-0-5-8-1ms-1735689600000/0000000000000000003','{"token": "4a30a71456f8ce395e45398f", "serial": 1, "era": "first", "holder": "node:0 pid 5580", "generator": "held", "datacenter": 0, "worker": 3, "granted_ms": 1798723116551, "renewed_ms": 1798723116551, "expires_ms": 1798809516551, "floor_ms": 1798723116551, "reserved_until_ms": 1798809516552, "reach_ms": 86405001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 0, "witnessed": false}','04e252752ab9b442');

INSERT INTO "segment_record" VALUES('lease/32-0-10-2-10000ms-1640995200000/0000000000000000006','{"token": "b6c938b3471346c652a6dc82", "serial": 1, "era": "first", "holder": "node:0 pid 5580", "generator": "borrowed", "datacenter": 0, "worker": 6, "granted_ms": 1798723116552, "renewed_ms": 1798723116552, "expires_ms": 1798723716552, "floor_ms": 1798723116552, "reserved_until_ms": 1798810126552, "reach_ms": 87015000, "short_reach_ms": 20000, "legacy_ms": 0, "freed_ms": 0, "witnessed": false}','835f32079e2913ca');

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

INSERT INTO "segment_series" VALUES('parcel',12,352265393933,'{"place": ["e7c7f298-de8f-4bbb-9179-e3535e17c352/0", "2146433", 0], "era": 0, "epoch": 1798723115159, "base": 0, "witnessed": false, "doubted": false, "fence_ms": 0, "halted": false, "missing": 0, "imported": false, "frozen": false, "skips": [], "closed_before": 0}');

INSERT INTO "segment_series" VALUES('ticket',12,991208317631,'{"place": ["e7c7f298-de8f-4bbb-9179-e3535e17c352/0", "2146433", 0], "era": 0, "epoch": 1798723115160, "base": 0, "witnessed": false, "doubted": false, "fence_ms": 0, "halted": false, "missing": 0, "imported": false, "frozen": false, "skips": [], "closed_before": 0}');

INSERT INTO "segment_series" VALUES('invoice',13,111891791827,'{"place": ["e7c7f298-de8f-4bbb-9179-e3535e17c352/0", "2146433", 0], "era": 0, "epoch": 1798723115161, "base": 0, "witnessed": false, "doubted": false, "fence_ms": 0, "halted": false, "missing": 0, "imported": false, "frozen": false, "skips": [], "closed_before": 0}');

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

INSERT INTO "segment_series_entry" VALUES('invoice','acme',20240401,1,'draft-1 2025-03-31',0,20250331,1,1798723115208,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','acme',20240401,2,'draft-2 2025-03-31',0,20250331,1,1798723115226,'Sent twice: "naïve" 注文');

INSERT INTO "segment_series_entry" VALUES('invoice','acme',20240401,3,'it''s 100% 2025-03-31',0,20250331,1,1798723115238,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','acme',20250401,1,'draft-1 2025-04-01',0,20250401,1,1798723115274,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','acme',20250401,2,'draft-2 2025-04-01',0,20250401,1,1798723115282,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','acme',20250401,3,'it''s 100% 2025-04-01',0,20250401,1,1798723115298,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','Müller 注',20240401,1,'draft-1 2025-03-31',0,20250331,1,1798723115324,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','Müller 注',20240401,2,'draft-2 2025-03-31',0,20250331,1,1798723115334,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','Müller 注',20240401,3,'it''s 100% 2025-03-31',0,20250331,1,1798723115346,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','Müller 注',20250401,1,'draft-1 2025-04-01',0,20250401,1,1798723115405,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','Müller 注',20250401,2,'draft-2 2025-04-01',0,20250401,1,1798723115414,NULL);

INSERT INTO "segment_series_entry" VALUES('invoice','Müller 注',20250401,3,'it''s 100% 2025-04-01',0,20250401,1,1798723115429,NULL);

CREATE TRIGGER leaf_alloc_on_insert BEFORE INSERT ON leaf_alloc FOR EACH ROW BEGIN SELECT RAISE(ABORT, 'leaf_alloc: a forgotten counter repeats IDs; use tag disable') FROM leaf_alloc WHERE biz_tag = NEW.biz_tag; END;

CREATE TRIGGER leaf_alloc_on_update BEFORE UPDATE ON leaf_alloc FOR EACH ROW BEGIN SELECT RAISE(ABORT, 'leaf_alloc: max_id never goes down') WHERE NEW.max_id < OLD.max_id; SELECT RAISE(ABORT, 'leaf_alloc: a forgotten counter repeats IDs; use tag disable') WHERE NEW.biz_tag <> OLD.biz_tag; SELECT RAISE(ABORT, 'leaf_alloc: a stripe changes only through tag restripe') WHERE (NEW.delta <> OLD.delta OR NEW.remainder <> OLD.remainder) AND NOT (OLD.state = 'paused' AND NEW.generation > OLD.generation); END;

CREATE TRIGGER leaf_alloc_on_delete BEFORE DELETE ON leaf_alloc FOR EACH ROW BEGIN SELECT RAISE(ABORT, 'leaf_alloc: a forgotten counter repeats IDs; use tag disable'); END;
