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

INSERT INTO "leaf_alloc" VALUES('order',8001,1000,NULL,'2026-12-31 13:19:13',2,1,9223372036854775807,0,0,'live','9f69665c-7411-41f7-b730-26f8de27cfcc bd9ce136-efea-48b6-8e2d-8b97f48699d0',1,'2222155',0,8000,825091981264,NULL,NULL,0);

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

INSERT INTO "segment_record" VALUES('store','{"uuid": "bd9ce136-efea-48b6-8e2d-8b97f48699d0"}','d469ab1bc1448b42');

INSERT INTO "segment_record" VALUES('cluster','{"id": "31737bdd-72de-4f03-95c7-1fa830cce642", "founded_ms": 1798723142261, "generation": 4, "members": {"9f69665c-7411-41f7-b730-26f8de27cfcc": "sqlite:////var/lib/ids/0/ids.db", "bd9ce136-efea-48b6-8e2d-8b97f48699d0": "sqlite:////var/lib/ids/2/ids.db"}, "retired": ["31737bdd-72de-4f03-95c7-1fa830cce642"], "home": "9f69665c-7411-41f7-b730-26f8de27cfcc", "moving": false, "moves": 1}','9df69c66c6cdc2c0');

INSERT INTO "segment_record" VALUES('lease/era','{"name": "first", "identity": "2222155", "rewound_ms": 0}','cf927e4e5d713c46');

INSERT INTO "segment_record" VALUES('token/674bafead05d7212dfd84a561163d02f76728e31c03897874f59f81a91d04e81','{"name": "any", "tags": null, "admin": false, "created_ms": 1798723142611, "revoked": false}','92fffba3e945fbe2');

INSERT INTO "segment_record" VALUES('pin/snowflake/default/','{"pinned_ms": 1798723153914, "time_bits": 41, "tick_ms": 1, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 10, "sequence_bits": 12, "epoch_ms": 1640995200000}','d6dfaeba569bae1c');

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
