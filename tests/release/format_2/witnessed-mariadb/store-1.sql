CREATE TABLE `leaf_alloc` (
  `biz_tag` varchar(128) NOT NULL,
  `max_id` bigint(20) NOT NULL DEFAULT 1,
  `step` int(11) NOT NULL,
  `description` varchar(256) DEFAULT NULL,
  `update_time` timestamp NOT NULL DEFAULT current_timestamp(),
  `delta` int(11) NOT NULL DEFAULT 1,
  `remainder` int(11) NOT NULL DEFAULT 0,
  `ceiling` bigint(20) NOT NULL DEFAULT 9223372036854775807,
  `min_id` bigint(20) NOT NULL DEFAULT 0,
  `disabled` tinyint(1) NOT NULL DEFAULT 0,
  `state` varchar(16) NOT NULL DEFAULT 'unchecked',
  `masters` text DEFAULT NULL,
  `generation` int(11) NOT NULL DEFAULT 0,
  `identity` varchar(128) DEFAULT NULL,
  `fence_ms` bigint(20) NOT NULL DEFAULT 0,
  `widest` bigint(20) NOT NULL DEFAULT 0,
  `revision` bigint(20) NOT NULL DEFAULT 0,
  `max_step` bigint(20) DEFAULT NULL,
  `rewind_gap` bigint(20) DEFAULT NULL,
  `witnessed` tinyint(1) NOT NULL DEFAULT 0,
  PRIMARY KEY (`biz_tag`),
  CONSTRAINT `leaf_alloc_step` CHECK (`step` is not null and `step` >= 1),
  CONSTRAINT `leaf_alloc_max_id` CHECK (`max_id` is not null and `max_id` >= 0),
  CONSTRAINT `leaf_alloc_stripe` CHECK ((`remainder` >= 0 and `remainder` < `delta`) is true),
  CONSTRAINT `leaf_alloc_states` CHECK (`state` in ('witnessed','unverified','paused','retired','halted') or `state` in ('live','unchecked') and `witnessed` = 0)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;

INSERT INTO leaf_alloc VALUES
('links', 1, 1000, null, '2026-12-31 13:18:49', 1, 0, 9223372036854775807, 0, 0, 'witnessed', 'b378d7ba-23b4-40fb-841a-63d960989c4f', 0, '1/1798723128', 0, 0, 81994799730, null, null, 1),
('order', 5002, 1000, null, '2026-12-31 13:18:51', 1, 0, 9223372036854775807, 0, 0, 'witnessed', 'b378d7ba-23b4-40fb-841a-63d960989c4f', 0, '1/1798723128', 0, 5000, 912404007903, null, null, 1);

CREATE TABLE `segment_claim` (
  `name` varchar(255) NOT NULL,
  `value` text NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;

CREATE TABLE `segment_record` (
  `name` varchar(255) NOT NULL,
  `value` text NOT NULL,
  `version` varchar(32) NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;

INSERT INTO segment_record VALUES
('cluster', '{"id": "b378d7ba-23b4-40fb-841a-63d960989c4f", "founded_ms": 1798723128659, "generation": 1, "members": {"b378d7ba-23b4-40fb-841a-63d960989c4f": "mysql://127.0.0.1:21990/ids_3"}, "retired": [], "home": "b378d7ba-23b4-40fb-841a-63d960989c4f", "moving": false, "moves": 0}', '0615ec47ca7c2899'),
('lease/32-0-10-2-10000ms-1640995200000/0000000000000000005', '{"token": "", "serial": 1, "era": "first", "holder": "node:0 pid 5918", "generator": "borrowed", "datacenter": 0, "worker": 5, "granted_ms": 1798723130930, "renewed_ms": 1798723130930, "expires_ms": 1798723730930, "floor_ms": 1798723130930, "reserved_until_ms": 1798743140000, "reach_ms": 87015000, "short_reach_ms": 20000, "legacy_ms": 0, "freed_ms": 1798723131971, "witnessed": true}', 'f2153853a1b9a540'),
('lease/32-0-10-2-10000ms-1640995200000/0000000000000000006', '{"token": "a49bed15af228d24a3902c91", "serial": 1, "era": "first", "holder": "node:0 pid 5966", "generator": "borrowed", "datacenter": 0, "worker": 6, "granted_ms": 1798723133264, "renewed_ms": 1798723133264, "expires_ms": 1798723733264, "floor_ms": 1798723133264, "reserved_until_ms": 1798810143264, "reach_ms": 87015000, "short_reach_ms": 20000, "legacy_ms": 0, "freed_ms": 0, "witnessed": true}', 'd5b4958bd8047aef'),
('lease/40-0-5-8-1ms-1735689600000/0000000000000000003', '{"token": "e693a3ade2f11644aa52c85c", "serial": 1, "era": "first", "holder": "node:0 pid 5966", "generator": "held", "datacenter": 0, "worker": 3, "granted_ms": 1798723133252, "renewed_ms": 1798723133252, "expires_ms": 1798809533252, "floor_ms": 1798723133252, "reserved_until_ms": 1798809533253, "reach_ms": 86405001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 0, "witnessed": true}', 'ad496366a2670ccf'),
('lease/40-0-5-8-1ms-1735689600000/0000000000000000004', '{"token": "", "serial": 1, "era": "first", "holder": "node:0 pid 5918", "generator": "held", "datacenter": 0, "worker": 4, "granted_ms": 1798723130897, "renewed_ms": 1798723130897, "expires_ms": 1798809530897, "floor_ms": 1798723130897, "reserved_until_ms": 1798723130897, "reach_ms": 86405001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 1798723131968, "witnessed": true}', 'c6814f1c33af7997'),
('lease/41-0-10-12-1ms-1640995200000/0000000000000000305', '{"token": "49d39534b9a1fc2fadb113bf", "serial": 1, "era": "first", "holder": "node:0 pid 5966", "generator": "default", "datacenter": 0, "worker": 305, "granted_ms": 1798723133233, "renewed_ms": 1798723133233, "expires_ms": 1798723733233, "floor_ms": 1798723133233, "reserved_until_ms": 1798723733234, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 0, "witnessed": true}', '9fbdfff0cd3e4828'),
('lease/41-0-10-12-1ms-1640995200000/0000000000000000772', '{"token": "", "serial": 1, "era": "first", "holder": "node:0 pid 5918", "generator": "default", "datacenter": 0, "worker": 772, "granted_ms": 1798723130912, "renewed_ms": 1798723130912, "expires_ms": 1798723730912, "floor_ms": 1798723130912, "reserved_until_ms": 1798723131934, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 1798723131964, "witnessed": true}', 'dd89ab53c81cfafd'),
('lease/41-1-9-12-1ms-1672531200000/0000000000000000128', '{"token": "", "serial": 1, "era": "first", "holder": "node:0 pid 5918", "generator": "events", "datacenter": 2, "worker": 0, "granted_ms": 1798723130884, "renewed_ms": 1798723130884, "expires_ms": 1798723730884, "floor_ms": 1798723130884, "reserved_until_ms": 1798723131935, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 1798723131966, "witnessed": true}', '2407a216dfdf9067'),
('lease/41-1-9-12-1ms-1672531200000/0000000000000000173', '{"token": "5fd02f2fb3ebe331db00c2f7", "serial": 1, "era": "first", "holder": "node:0 pid 5966", "generator": "events", "datacenter": 2, "worker": 45, "granted_ms": 1798723133253, "renewed_ms": 1798723133253, "expires_ms": 1798723733253, "floor_ms": 1798723133253, "reserved_until_ms": 1798723733254, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 0, "witnessed": true}', '63ee74f08a1ab78c'),
('lease/era', '{"name": "first", "identity": "b378d7ba-23b4-40fb-841a-63d960989c4f/0/1/1798723128", "rewound_ms": 0}', 'b8379c7c9467740f'),
('local/nodes', '{"identity": "1/1798723128", "boot": 1798723127000, "written_ms": 1798723133119, "era": 0, "heartbeats": {"71a76ec75ad08a41": ["a08404b0ff6e0de8", 1798723133119, 90000]}, "doubt": null}', '3acccfa0cdf915e8'),
('local/schema', '{"version": "0004"}', '0004'),
('local/witnesses', '{"generation": 1, "members": {"96b1b60b-a33d-49bd-8d36-216587559c6d": "mysql://127.0.0.1:22751/ids_4"}, "required_ms": 1798723128878}', '673f0a9d1fa36c3a'),
('pin/code/coupons/', '{"pinned_ms": 1798723130769, "length": 9, "alphabet": "base32", "prefix": null, "key_fingerprint": "none", "tag": "links"}', '5cc3eef8d62bef6a'),
('pin/code/links/', '{"pinned_ms": 1798723130736, "length": 7, "alphabet": "base62", "prefix": null, "key_fingerprint": "5c509b00a8d7", "tag": "links"}', '2d7714b2db95c6fe'),
('pin/code/users/', '{"pinned_ms": 1798723130786, "length": 13, "alphabet": "no-vowels", "prefix": "usr_", "key_fingerprint": "96d1c679482f", "tag": "order"}', '0c08da03dab992dd'),
('pin/registry/32-0-10-2-10000ms-1640995200000', '{"registry": "store", "previous": null, "floor_ms": 0}', '1308ccb3b27267db'),
('pin/registry/40-0-5-8-1ms-1735689600000', '{"registry": "store", "previous": null, "floor_ms": 0}', 'b245c584f0e63b4f'),
('pin/registry/41-0-10-12-1ms-1640995200000', '{"registry": "store", "previous": null, "floor_ms": 0}', '1190152217a0553d'),
('pin/registry/41-1-9-12-1ms-1672531200000', '{"registry": "store", "previous": null, "floor_ms": 0}', 'f5d61c30de70852f'),
('pin/series/invoice/', '{"pinned_ms": 1798723131044, "format": "{scope}/{FY}/{n:07}", "reset": "year", "timezone": "UTC", "year_starts": 4, "start": 1, "check": null, "ledger": true}', '2a9ac24e7e223753'),
('pin/series/parcel/', '{"pinned_ms": 1798723130990, "format": "P-{scope}-{YYYY}{MM}-{n:07}{check}", "reset": "month", "timezone": "Asia/Shanghai", "year_starts": 1, "start": 1, "check": "luhn", "ledger": false}', 'b57dfe9be750adfc'),
('pin/series/ticket/', '{"pinned_ms": 1798723131070, "format": "T-{n:07}", "reset": "never", "timezone": "UTC", "year_starts": 1, "start": 500, "check": null, "ledger": false}', '496e03a9b4b07f56'),
('pin/snowflake/borrowed/', '{"pinned_ms": 1798723130883, "time_bits": 32, "tick_ms": 10000, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 10, "sequence_bits": 2, "epoch_ms": 1640995200000}', '1059baf76eff094d'),
('pin/snowflake/default/', '{"pinned_ms": 1798723130848, "time_bits": 41, "tick_ms": 1, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 10, "sequence_bits": 12, "epoch_ms": 1640995200000}', '36bfaa69b1007854'),
('pin/snowflake/events/', '{"pinned_ms": 1798723130847, "time_bits": 41, "tick_ms": 1, "rollback_bits": 1, "datacenter_bits": 3, "worker_bits": 6, "sequence_bits": 12, "epoch_ms": 1672531200000}', '83a0427996c83e87'),
('pin/snowflake/held/', '{"pinned_ms": 1798723130854, "time_bits": 40, "tick_ms": 1, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 5, "sequence_bits": 8, "epoch_ms": 1735689600000}', '14f99bcb9448e4d5'),
('store', '{"uuid": "b378d7ba-23b4-40fb-841a-63d960989c4f"}', '4c5d89b38a1a6443'),
('token/317c2631e02c4b59a57348ce704b7b10faaee3b0c11d1e7a7a621fc113e6d1c2', '{"name": "any", "tags": null, "admin": false, "created_ms": 1798723129425, "revoked": false}', 'a109d5f5caf902aa'),
('token/bac30a4c513dc253d9065fdab9c8effa3559cf34665b8ae92c84822be5ce4a2f', '{"name": "revoked after the backup", "tags": null, "admin": false, "created_ms": 1798723129548, "revoked": true}', '0e9228efe54b7be6');

CREATE TABLE `segment_schema_version` (
  `version_num` varchar(32) NOT NULL,
  PRIMARY KEY (`version_num`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;

INSERT INTO segment_schema_version VALUES
('0002');

CREATE TABLE `segment_series` (
  `series` varchar(48) NOT NULL,
  `total` bigint(20) NOT NULL,
  `revision` bigint(20) NOT NULL,
  `state` text NOT NULL,
  PRIMARY KEY (`series`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;

INSERT INTO segment_series VALUES
('invoice', 14, 993631828765, '{"place": ["b378d7ba-23b4-40fb-841a-63d960989c4f/0", "1/1798723128", 1798723127000], "era": 0, "epoch": 1798723131277, "base": 0, "witnessed": true, "doubted": false, "fence_ms": 0, "halted": false, "missing": 0, "imported": false, "frozen": false, "skips": [], "closed_before": 0}'),
('parcel', 13, 225615851881, '{"place": ["b378d7ba-23b4-40fb-841a-63d960989c4f/0", "1/1798723128", 1798723127000], "era": 0, "epoch": 1798723131267, "base": 0, "witnessed": true, "doubted": false, "fence_ms": 0, "halted": false, "missing": 0, "imported": false, "frozen": false, "skips": [], "closed_before": 0}'),
('ticket', 12, 412883523313, '{"place": ["b378d7ba-23b4-40fb-841a-63d960989c4f/0", "1/1798723128", 1798723127000], "era": 0, "epoch": 1798723131294, "base": 0, "witnessed": true, "doubted": false, "fence_ms": 0, "halted": false, "missing": 0, "imported": false, "frozen": false, "skips": [], "closed_before": 0}');

CREATE TABLE `segment_series_counter` (
  `series` varchar(48) NOT NULL,
  `period_id` int(11) NOT NULL,
  `scope` varchar(64) NOT NULL,
  `used` bigint(20) NOT NULL,
  PRIMARY KEY (`series`,`period_id`,`scope`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;

INSERT INTO segment_series_counter VALUES
('invoice', 20240401, 'Müller 注', 3),
('invoice', 20240401, 'acme', 3),
('invoice', 20250401, 'Müller 注', 3),
('invoice', 20250401, 'acme', 4),
('parcel', 20250301, 'Müller 注', 3),
('parcel', 20250301, 'acme', 4),
('parcel', 20250401, 'Müller 注', 3),
('parcel', 20250401, 'acme', 3),
('ticket', 0, 'Müller 注', 6),
('ticket', 0, 'acme', 6);

CREATE TABLE `segment_series_entry` (
  `series` varchar(48) NOT NULL,
  `scope` varchar(64) NOT NULL,
  `period_id` int(11) NOT NULL,
  `n` bigint(20) NOT NULL,
  `request_key` varchar(255) DEFAULT NULL,
  `part` int(11) NOT NULL,
  `issue_day` int(11) NOT NULL,
  `dated` tinyint(1) NOT NULL,
  `time_ms` bigint(20) NOT NULL,
  `void_reason` text DEFAULT NULL,
  PRIMARY KEY (`series`,`scope`,`period_id`,`n`),
  UNIQUE KEY `segment_series_entry_key` (`request_key`,`scope`,`series`,`part`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;

INSERT INTO segment_series_entry VALUES
('invoice', 'Müller 注', 20240401, 1, 'draft-1 2025-03-31', 0, 20250331, 1, 1798723131533, null),
('invoice', 'Müller 注', 20240401, 2, 'draft-2 2025-03-31', 0, 20250331, 1, 1798723131547, null),
('invoice', 'Müller 注', 20240401, 3, 'it''s 100% 2025-03-31', 0, 20250331, 1, 1798723131560, null),
('invoice', 'Müller 注', 20250401, 1, 'draft-1 2025-04-01', 0, 20250401, 1, 1798723131624, null),
('invoice', 'Müller 注', 20250401, 2, 'draft-2 2025-04-01', 0, 20250401, 1, 1798723131636, null),
('invoice', 'Müller 注', 20250401, 3, 'it''s 100% 2025-04-01', 0, 20250401, 1, 1798723131655, null),
('invoice', 'acme', 20240401, 1, 'draft-1 2025-03-31', 0, 20250331, 1, 1798723131391, null),
('invoice', 'acme', 20240401, 2, 'draft-2 2025-03-31', 0, 20250331, 1, 1798723131403, 'Sent twice: "naïve" 注文'),
('invoice', 'acme', 20240401, 3, 'it''s 100% 2025-03-31', 0, 20250331, 1, 1798723131417, null),
('invoice', 'acme', 20250401, 1, 'draft-1 2025-04-01', 0, 20250401, 1, 1798723131459, null),
('invoice', 'acme', 20250401, 2, 'draft-2 2025-04-01', 0, 20250401, 1, 1798723131475, null),
('invoice', 'acme', 20250401, 3, 'it''s 100% 2025-04-01', 0, 20250401, 1, 1798723131502, null),
('invoice', 'acme', 20250401, 4, 'after the backup', 0, 20250401, 1, 1798723131904, null);

CREATE TRIGGER leaf_alloc_on_insert BEFORE INSERT ON leaf_alloc FOR EACH ROW BEGIN IF NEW.identity IS NULL THEN SET NEW.identity = CONCAT(@@server_id, '/', IFNULL((SELECT FLOOR(UNIX_TIMESTAMP(create_time)) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'leaf_alloc'), '?')); END IF; END;

CREATE TRIGGER leaf_alloc_on_update BEFORE UPDATE ON leaf_alloc FOR EACH ROW BEGIN IF NEW.max_id < OLD.max_id THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'leaf_alloc: max_id never goes down'; END IF; IF NEW.biz_tag <> OLD.biz_tag THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'leaf_alloc: a forgotten counter repeats IDs; use tag disable'; END IF; IF (NEW.delta <> OLD.delta OR NEW.remainder <> OLD.remainder) AND NOT (OLD.state = 'paused' AND NEW.generation > OLD.generation) THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'leaf_alloc: a stripe changes only through tag restripe'; END IF; END;

CREATE TRIGGER leaf_alloc_on_delete BEFORE DELETE ON leaf_alloc FOR EACH ROW BEGIN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'leaf_alloc: a forgotten counter repeats IDs; use tag disable'; END;
