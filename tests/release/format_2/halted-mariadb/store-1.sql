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
('links', 1, 1000, null, '2026-12-31 13:20:46', 1, 0, 9223372036854775807, 0, 0, 'halted', '34daff3d-7e9b-4617-b797-8a8887afc040', 0, '1/1798723240', 0, 0, 343725923681, null, null, 0),
('order', 2, 1000, null, '2026-12-31 13:20:46', 1, 0, 9223372036854775807, 0, 0, 'halted', '34daff3d-7e9b-4617-b797-8a8887afc040', 0, '1/1798723240', 0, 1, 343725923681, null, null, 0);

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
('cluster', '{"id": "34daff3d-7e9b-4617-b797-8a8887afc040", "founded_ms": 1798723240952, "generation": 1, "members": {"34daff3d-7e9b-4617-b797-8a8887afc040": "mysql://127.0.0.1:13915/ids_5"}, "retired": [], "home": "34daff3d-7e9b-4617-b797-8a8887afc040", "moving": false, "moves": 0}', 'eac48c89aa67ed91'),
('lease/32-0-10-2-10000ms-1640995200000/0000000000000000005', '{"token": "aea342563c22d15714088438", "serial": 1, "era": "first", "holder": "node:0 pid 6817", "generator": "borrowed", "datacenter": 0, "worker": 5, "granted_ms": 1798723242375, "renewed_ms": 1798723242375, "expires_ms": 1798723842375, "floor_ms": 1798723242375, "reserved_until_ms": 1798810252375, "reach_ms": 87015000, "short_reach_ms": 20000, "legacy_ms": 0, "freed_ms": 0, "witnessed": false}', 'c5d49cefaba7e05e'),
('lease/40-0-5-8-1ms-1735689600000/0000000000000000004', '{"token": "a16684878813d80cbe2663e5", "serial": 1, "era": "first", "holder": "node:0 pid 6817", "generator": "held", "datacenter": 0, "worker": 4, "granted_ms": 1798723242372, "renewed_ms": 1798723242372, "expires_ms": 1798809642372, "floor_ms": 1798723242372, "reserved_until_ms": 1798809642373, "reach_ms": 86405001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 0, "witnessed": false}', 'aec890530983268d'),
('lease/41-0-10-12-1ms-1640995200000/0000000000000000928', '{"token": "590995112278c8afeba860e4", "serial": 1, "era": "first", "holder": "node:0 pid 6817", "generator": "default", "datacenter": 0, "worker": 928, "granted_ms": 1798723242359, "renewed_ms": 1798723242359, "expires_ms": 1798723842359, "floor_ms": 1798723242359, "reserved_until_ms": 1798723842360, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 0, "witnessed": false}', '9680bc1a63ba6ce6'),
('lease/41-1-9-12-1ms-1672531200000/0000000000000000128', '{"token": "4dcd1eef61be1736cadfbd33", "serial": 1, "era": "first", "holder": "node:0 pid 6817", "generator": "events", "datacenter": 2, "worker": 0, "granted_ms": 1798723242357, "renewed_ms": 1798723242357, "expires_ms": 1798723842357, "floor_ms": 1798723242357, "reserved_until_ms": 1798723842358, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 0, "witnessed": false}', 'ced3c548517b319a'),
('lease/era', '{"name": "first", "identity": "34daff3d-7e9b-4617-b797-8a8887afc040/0/rewound", "rewound_ms": 0}', 'ea59d8823472f927'),
('local/nodes', '{"identity": "1/1798723240", "boot": 1798723239000, "written_ms": 1798723242658, "era": 1798723246406, "heartbeats": {"c4ff8ad58e2c8442": ["c4ff8ad58e2c8442", 1798723242658, 100]}, "doubt": {"identity": "1/1798723245", "boot": 1798723244000, "since_ms": 1798723246160, "vouched": [], "lost": false, "remembered": false, "seen_through": false, "was_halted": true, "action": "halt", "action_ms": 1798723246406, "gap": null}}', '1f9c5dc66df6932f'),
('local/schema', '{"version": "0004"}', '0004'),
('pin/code/coupons/', '{"length": 9, "alphabet": "base32", "prefix": null, "key_fingerprint": "none", "tag": "links"}', 'f95f503d570a87e7'),
('pin/code/links/', '{"length": 7, "alphabet": "base62", "prefix": null, "key_fingerprint": "5c509b00a8d7", "tag": "links"}', '383cbc91965afda2'),
('pin/code/users/', '{"length": 13, "alphabet": "no-vowels", "prefix": "usr_", "key_fingerprint": "96d1c679482f", "tag": "order"}', 'bc249204ec99bcd9'),
('pin/registry/32-0-10-2-10000ms-1640995200000', '{"registry": "store", "previous": null, "floor_ms": 0}', '79bb3ed89ce7301d'),
('pin/registry/40-0-5-8-1ms-1735689600000', '{"registry": "store", "previous": null, "floor_ms": 0}', 'b69aa20283804607'),
('pin/registry/41-0-10-12-1ms-1640995200000', '{"registry": "store", "previous": null, "floor_ms": 0}', '86d9aec27f56a9b9'),
('pin/registry/41-1-9-12-1ms-1672531200000', '{"registry": "store", "previous": null, "floor_ms": 0}', '922b615088328642'),
('pin/series/invoice/', '{"format": "{scope}/{FY}/{n:07}", "reset": "year", "timezone": "UTC", "year_starts": 4, "start": 1, "check": null, "ledger": true}', 'f5c925570944d27a'),
('pin/series/parcel/', '{"format": "P-{scope}-{YYYY}{MM}-{n:07}{check}", "reset": "month", "timezone": "Asia/Shanghai", "year_starts": 1, "start": 1, "check": "luhn", "ledger": false}', 'e21ecbec488dd4c8'),
('pin/series/ticket/', '{"format": "T-{n:07}", "reset": "never", "timezone": "UTC", "year_starts": 1, "start": 500, "check": null, "ledger": false}', '98e5a89039640aa6'),
('pin/snowflake/borrowed/', '{"time_bits": 32, "tick_ms": 10000, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 10, "sequence_bits": 2, "epoch_ms": 1640995200000}', '31ec24d397e0aed7'),
('pin/snowflake/default/', '{"time_bits": 41, "tick_ms": 1, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 10, "sequence_bits": 12, "epoch_ms": 1640995200000}', '21dbc4dcab58a3cb'),
('pin/snowflake/events/', '{"time_bits": 41, "tick_ms": 1, "rollback_bits": 1, "datacenter_bits": 3, "worker_bits": 6, "sequence_bits": 12, "epoch_ms": 1672531200000}', 'a6977ef5f5d160c0'),
('pin/snowflake/held/', '{"time_bits": 40, "tick_ms": 1, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 5, "sequence_bits": 8, "epoch_ms": 1735689600000}', '95fef1ac391e02b6'),
('store', '{"uuid": "34daff3d-7e9b-4617-b797-8a8887afc040"}', 'b9dab70465201f20'),
('token/1ec5426bf9d0fe3ff8baf0e8a516ba132ff34a65947d9a517b859e4ab698c087', '{"name": "any", "tags": null, "admin": false, "created_ms": 1798723241207, "revoked": false}', 'a39eda4a72d90d62');

CREATE TABLE `segment_schema_version` (
  `version_num` varchar(32) NOT NULL,
  PRIMARY KEY (`version_num`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;

INSERT INTO segment_schema_version VALUES
('0001');

CREATE TABLE `segment_series` (
  `series` varchar(48) NOT NULL,
  `total` bigint(20) NOT NULL,
  `revision` bigint(20) NOT NULL,
  `state` text NOT NULL,
  PRIMARY KEY (`series`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;

INSERT INTO segment_series VALUES
('invoice', 13, 444865966164, '{"place": ["34daff3d-7e9b-4617-b797-8a8887afc040/0", "1/1798723240", 1798723239000], "era": 0, "epoch": 1798723242542, "base": 0, "witnessed": false, "doubted": false, "fence_ms": 0, "halted": false, "missing": 0, "imported": false, "frozen": false, "skips": [], "closed_before": 0}'),
('parcel', 12, 995241547830, '{"place": ["34daff3d-7e9b-4617-b797-8a8887afc040/0", "1/1798723240", 1798723239000], "era": 0, "epoch": 1798723242535, "base": 0, "witnessed": false, "doubted": false, "fence_ms": 0, "halted": false, "missing": 0, "imported": false, "frozen": false, "skips": [], "closed_before": 0}'),
('ticket', 12, 960177796040, '{"place": ["34daff3d-7e9b-4617-b797-8a8887afc040/0", "1/1798723240", 1798723239000], "era": 0, "epoch": 1798723242542, "base": 0, "witnessed": false, "doubted": false, "fence_ms": 0, "halted": false, "missing": 0, "imported": false, "frozen": false, "skips": [], "closed_before": 0}');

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
('invoice', 20250401, 'acme', 3),
('parcel', 20250301, 'Müller 注', 3),
('parcel', 20250301, 'acme', 3),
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
('invoice', 'Müller 注', 20240401, 1, 'draft-1 2025-03-31', 0, 20250331, 1, 1798723242671, null),
('invoice', 'Müller 注', 20240401, 2, 'draft-2 2025-03-31', 0, 20250331, 1, 1798723242678, null),
('invoice', 'Müller 注', 20240401, 3, 'it''s 100% 2025-03-31', 0, 20250331, 1, 1798723242686, null),
('invoice', 'Müller 注', 20250401, 1, 'draft-1 2025-04-01', 0, 20250401, 1, 1798723242709, null),
('invoice', 'Müller 注', 20250401, 2, 'draft-2 2025-04-01', 0, 20250401, 1, 1798723242717, null),
('invoice', 'Müller 注', 20250401, 3, 'it''s 100% 2025-04-01', 0, 20250401, 1, 1798723242724, null),
('invoice', 'acme', 20240401, 1, 'draft-1 2025-03-31', 0, 20250331, 1, 1798723242587, null),
('invoice', 'acme', 20240401, 2, 'draft-2 2025-03-31', 0, 20250331, 1, 1798723242598, 'Sent twice: "naïve" 注文'),
('invoice', 'acme', 20240401, 3, 'it''s 100% 2025-03-31', 0, 20250331, 1, 1798723242608, null),
('invoice', 'acme', 20250401, 1, 'draft-1 2025-04-01', 0, 20250401, 1, 1798723242630, null),
('invoice', 'acme', 20250401, 2, 'draft-2 2025-04-01', 0, 20250401, 1, 1798723242638, null),
('invoice', 'acme', 20250401, 3, 'it''s 100% 2025-04-01', 0, 20250401, 1, 1798723242648, null);

CREATE TRIGGER leaf_alloc_on_insert BEFORE INSERT ON leaf_alloc FOR EACH ROW BEGIN IF NEW.identity IS NULL THEN SET NEW.identity = CONCAT(@@server_id, '/', IFNULL((SELECT FLOOR(UNIX_TIMESTAMP(create_time)) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'leaf_alloc'), '?')); END IF; END;

CREATE TRIGGER leaf_alloc_on_update BEFORE UPDATE ON leaf_alloc FOR EACH ROW BEGIN IF NEW.max_id < OLD.max_id THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'leaf_alloc: max_id never goes down'; END IF; IF NEW.biz_tag <> OLD.biz_tag THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'leaf_alloc: a forgotten counter repeats IDs; use tag disable'; END IF; IF (NEW.delta <> OLD.delta OR NEW.remainder <> OLD.remainder) AND NOT (OLD.state = 'paused' AND NEW.generation > OLD.generation) THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'leaf_alloc: a stripe changes only through tag restripe'; END IF; END;

CREATE TRIGGER leaf_alloc_on_delete BEFORE DELETE ON leaf_alloc FOR EACH ROW BEGIN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'leaf_alloc: a forgotten counter repeats IDs; use tag disable'; END;
