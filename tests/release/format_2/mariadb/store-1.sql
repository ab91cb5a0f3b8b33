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
('invoice', 6, 1000, null, '2026-12-31 13:18:53', 1, 0, 9223372036854775807, 0, 0, 'live', '7be83d0f-a297-4be4-83a4-e8f134bd76f4', 0, '1/1798723130', 0, 5, 1008721162903, null, null, 0),
('links', 6000, 1000, null, '2026-12-31 13:18:53', 1, 0, 9223372036854775807, 5000, 0, 'live', '7be83d0f-a297-4be4-83a4-e8f134bd76f4', 0, '1/1798723130', 0, 1000, 801417636582, null, null, 0),
('off', 1, 1000, null, '2026-12-31 13:18:51', 1, 0, 9223372036854775807, 0, 1, 'live', '7be83d0f-a297-4be4-83a4-e8f134bd76f4', 0, '1/1798723130', 0, 0, 1034732208236, 4000, 77, 0),
('order', 1152921504606847046, 70, 'Orders: "naïve" 注文, it''s 100%', '2026-12-31 13:18:53', 1, 0, 4611686018427387904, 0, 0, 'live', '7be83d0f-a297-4be4-83a4-e8f134bd76f4', 0, '1/1798723130', 0, 70, 463272174416, null, null, 0),
('rewound', 1, 1000, null, '2026-12-31 13:18:51', 1, 0, 9223372036854775807, 0, 0, 'live', '7be83d0f-a297-4be4-83a4-e8f134bd76f4', 0, '1/1798723130', 0, 0, 849232919737, null, null, 0),
('striped 注', 1001, 1000, null, '2026-12-31 13:18:53', 3, 2, 9223372036854775807, 0, 0, 'live', '7be83d0f-a297-4be4-83a4-e8f134bd76f4', 0, '1/1798723130', 0, 1000, 887435694441, null, null, 0);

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
('cluster', '{"id": "7be83d0f-a297-4be4-83a4-e8f134bd76f4", "founded_ms": 1798723130764, "generation": 1, "members": {"7be83d0f-a297-4be4-83a4-e8f134bd76f4": "mysql://127.0.0.1:21085/ids_2"}, "retired": [], "home": "7be83d0f-a297-4be4-83a4-e8f134bd76f4", "moving": false, "moves": 0}', '93bfbed61c7183b1'),
('expiring-token/34caeedfb66ccb937fe968bcbe4925d36f28eab52cbe536579adc377cb5e9408', '{"name": "expiring", "tags": null, "admin": false, "created_ms": 1798723132134, "revoked": false, "expires_ms": 4039372800007}', '94b4a01d49331f4e'),
('expiring-token/44b6f22bc4d03a1ca3db2e7f0c7ce4d2b7000ba0fcc5547bf5a45467a2834029', '{"name": "expired", "tags": null, "admin": false, "created_ms": 1798723132223, "revoked": false, "expires_ms": 1798723133223}', '5361799954a7e05a'),
('expiring-token/ff2991e3037ff8fae9a41aee5ad2adb864ccf331f05763f0d8854cd9e552da96', '{"name": "expiring and revoked", "tags": null, "admin": false, "created_ms": 1798723132294, "revoked": true, "expires_ms": 4039372800006}', '1e3df4375632fad7'),
('lease/32-0-10-2-10000ms-1640995200000/0000000000000000005', '{"token": "", "serial": 1, "era": "first", "holder": "node:0 pid 5967", "generator": "borrowed", "datacenter": 0, "worker": 5, "granted_ms": 1798723133736, "renewed_ms": 1798723133736, "expires_ms": 1798723733736, "floor_ms": 1798723133736, "reserved_until_ms": 1798743140000, "reach_ms": 87015000, "short_reach_ms": 20000, "legacy_ms": 0, "freed_ms": 1798723134257, "witnessed": false}', '92c0826c1965d6f7'),
('lease/32-0-10-2-10000ms-1640995200000/0000000000000000006', '{"token": "91eef4233ed0fb2469bec0f5", "serial": 1, "era": "first", "holder": "node:0 pid 6003", "generator": "borrowed", "datacenter": 0, "worker": 6, "granted_ms": 1798723135295, "renewed_ms": 1798723135295, "expires_ms": 1798723735295, "floor_ms": 1798723135295, "reserved_until_ms": 1798810145295, "reach_ms": 87015000, "short_reach_ms": 20000, "legacy_ms": 0, "freed_ms": 0, "witnessed": false}', '5f47d905d3ee5fe2'),
('lease/40-0-5-8-1ms-1735689600000/0000000000000000003', '{"token": "c8e0f4a7ea54a2d466568865", "serial": 1, "era": "first", "holder": "node:0 pid 6003", "generator": "held", "datacenter": 0, "worker": 3, "granted_ms": 1798723135297, "renewed_ms": 1798723135297, "expires_ms": 1798809535297, "floor_ms": 1798723135297, "reserved_until_ms": 1798809535298, "reach_ms": 86405001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 0, "witnessed": false}', '25052d917f650ca1'),
('lease/40-0-5-8-1ms-1735689600000/0000000000000000004', '{"token": "", "serial": 1, "era": "first", "holder": "node:0 pid 5967", "generator": "held", "datacenter": 0, "worker": 4, "granted_ms": 1798723133740, "renewed_ms": 1798723133740, "expires_ms": 1798809533740, "floor_ms": 1798723133740, "reserved_until_ms": 1798723133740, "reach_ms": 86405001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 1798723134257, "witnessed": false}', '401bbc2407f722a0'),
('lease/41-0-10-12-1ms-1640995200000/0000000000000000081', '{"token": "b91122bca2f46f537484aa92", "serial": 1, "era": "first", "holder": "node:0 pid 6003", "generator": "default", "datacenter": 0, "worker": 81, "granted_ms": 1798723135274, "renewed_ms": 1798723135274, "expires_ms": 1798723735274, "floor_ms": 1798723135274, "reserved_until_ms": 1798723735275, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 0, "witnessed": false}', '4c2229837edc6e4f'),
('lease/41-0-10-12-1ms-1640995200000/0000000000000000979', '{"token": "", "serial": 1, "era": "first", "holder": "node:0 pid 5967", "generator": "default", "datacenter": 0, "worker": 979, "granted_ms": 1798723133707, "renewed_ms": 1798723133707, "expires_ms": 1798723733707, "floor_ms": 1798723133707, "reserved_until_ms": 1798723134224, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 1798723134254, "witnessed": false}', '0b37de7a6693aa9e'),
('lease/41-1-9-12-1ms-1672531200000/0000000000000000138', '{"token": "6937613a1d7b2a39d8667db2", "serial": 1, "era": "first", "holder": "node:0 pid 6003", "generator": "events", "datacenter": 2, "worker": 10, "granted_ms": 1798723135276, "renewed_ms": 1798723135276, "expires_ms": 1798723735276, "floor_ms": 1798723135276, "reserved_until_ms": 1798723735277, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 0, "witnessed": false}', 'dd39ed41650a10c2'),
('lease/41-1-9-12-1ms-1672531200000/0000000000000000178', '{"token": "", "serial": 1, "era": "first", "holder": "node:0 pid 5967", "generator": "events", "datacenter": 2, "worker": 50, "granted_ms": 1798723133701, "renewed_ms": 1798723133701, "expires_ms": 1798723733701, "floor_ms": 1798723133701, "reserved_until_ms": 1798723134225, "reach_ms": 605001, "short_reach_ms": 10001, "legacy_ms": 0, "freed_ms": 1798723134255, "witnessed": false}', '6836f4bc3b3479ba'),
('lease/era', '{"name": "first", "identity": "7be83d0f-a297-4be4-83a4-e8f134bd76f4/0/1/1798723130", "rewound_ms": 0}', '44dbc728d48a2605'),
('local/nodes', '{"identity": "1/1798723130", "boot": 1798723129000, "written_ms": 1798723135217, "era": 0, "heartbeats": {"20a936778514e746": ["63c12262d5455cc7", 1798723135217, 90000]}, "doubt": null}', '4e5e7fc09fde31d0'),
('local/schema', '{"version": "0004"}', '0004'),
('pin/code/coupons/', '{"length": 9, "alphabet": "base32", "prefix": null, "key_fingerprint": "none", "tag": "links"}', 'b728a43fdfbc2e80'),
('pin/code/links/', '{"length": 7, "alphabet": "base62", "prefix": null, "key_fingerprint": "5c509b00a8d7", "tag": "links"}', '2668569da2ccdebc'),
('pin/code/users/', '{"length": 13, "alphabet": "no-vowels", "prefix": "usr_", "key_fingerprint": "96d1c679482f", "tag": "order"}', 'bd31ec037f19e649'),
('pin/registry/32-0-10-2-10000ms-1640995200000', '{"registry": "store", "previous": null, "floor_ms": 0}', 'ae142d2094a0c4fc'),
('pin/registry/40-0-5-8-1ms-1735689600000', '{"registry": "store", "previous": null, "floor_ms": 0}', '7138442edce3037d'),
('pin/registry/41-0-10-12-1ms-1640995200000', '{"registry": "store", "previous": null, "floor_ms": 0}', 'dbb58af4b8c0ebb4'),
('pin/registry/41-1-9-12-1ms-1672531200000', '{"registry": "store", "previous": null, "floor_ms": 0}', 'bffd5a9a22e48712'),
('pin/series/invoice/', '{"format": "{scope}/{FY}/{n:07}", "reset": "year", "timezone": "UTC", "year_starts": 4, "start": 1, "check": null, "ledger": true}', '9e7ea3bce6b3443b'),
('pin/series/parcel/', '{"format": "P-{scope}-{YYYY}{MM}-{n:07}{check}", "reset": "month", "timezone": "Asia/Shanghai", "year_starts": 1, "start": 1, "check": "luhn", "ledger": false}', '82c64c50b8405b14'),
('pin/series/ticket/', '{"format": "T-{n:07}", "reset": "never", "timezone": "UTC", "year_starts": 1, "start": 500, "check": null, "ledger": false}', '968894fa564ada25'),
('pin/snowflake/borrowed/', '{"time_bits": 32, "tick_ms": 10000, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 10, "sequence_bits": 2, "epoch_ms": 1640995200000}', 'b4f97891dddc023f'),
('pin/snowflake/default/', '{"time_bits": 41, "tick_ms": 1, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 10, "sequence_bits": 12, "epoch_ms": 1640995200000}', '7ecbfd93b7bb6259'),
('pin/snowflake/events/', '{"time_bits": 41, "tick_ms": 1, "rollback_bits": 1, "datacenter_bits": 3, "worker_bits": 6, "sequence_bits": 12, "epoch_ms": 1672531200000}', 'edcb8d9f0e6f6b0b'),
('pin/snowflake/held/', '{"time_bits": 40, "tick_ms": 1, "rollback_bits": 0, "datacenter_bits": 0, "worker_bits": 5, "sequence_bits": 8, "epoch_ms": 1735689600000}', '9c48fcabfef9647b'),
('store', '{"uuid": "7be83d0f-a297-4be4-83a4-e8f134bd76f4"}', '91e9d435635ec9e9'),
('token/0f8d03ab48c7773b8986e8b3a452614a28bca4fcfb6ab6b1674f2426761ea273', '{"name": "scoped", "tags": ["links", "order"], "admin": false, "created_ms": 1798723131995, "revoked": false}', 'c1d6cae089503b60'),
('token/44e9e04a2e515a4be788b2dc29c1da99036c40b9845ed6fe7461871f8900c62f', '{"name": "revoked after the dump", "tags": null, "admin": false, "created_ms": 1798723132473, "revoked": false}', '99446c71b020f94e'),
('token/a7c9364dade0c1d3240cbe893625c9564d3bc04e0329cc3e57f1101bf189e557', '{"name": "any", "tags": null, "admin": false, "created_ms": 1798723131847, "revoked": false}', '5e69749791505f13'),
('token/cc185e1c45654880b652bbec69090d8a17a6dbaee44611a50e7ec988217ba658', '{"name": "prefixed", "tags": [], "admin": false, "created_ms": 1798723132063, "revoked": false, "tag_prefixes": ["inv"], "series": ["invoice"]}', '0fed2a3ca39064b8'),
('token/dc1feaec32d75bc83eb56ae5bcbafc604aac028047425bf41aa0f8568a3eab86', '{"name": "revoked", "tags": null, "admin": false, "created_ms": 1798723132412, "revoked": true}', '2d7863437dfe32ef'),
('token/dd124567809ac25bbc230e55d7ac715a53ea27c690f5dd0e2fd3ba6b198c7e4b', '{"name": "admin", "tags": null, "admin": true, "created_ms": 1798723131926, "revoked": false}', 'a35a58e02ac3ef74');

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
('invoice', 13, 273616235497, '{"place": ["7be83d0f-a297-4be4-83a4-e8f134bd76f4/0", "1/1798723130", 1798723129000], "era": 0, "epoch": 1798723133949, "base": 0, "witnessed": false, "doubted": false, "fence_ms": 0, "halted": false, "missing": 0, "imported": false, "frozen": false, "skips": [], "closed_before": 0}'),
('parcel', 12, 972186919939, '{"place": ["7be83d0f-a297-4be4-83a4-e8f134bd76f4/0", "1/1798723130", 1798723129000], "era": 0, "epoch": 1798723133944, "base": 0, "witnessed": false, "doubted": false, "fence_ms": 0, "halted": false, "missing": 0, "imported": false, "frozen": false, "skips": [], "closed_before": 0}'),
('ticket', 12, 981407100750, '{"place": ["7be83d0f-a297-4be4-83a4-e8f134bd76f4/0", "1/1798723130", 1798723129000], "era": 0, "epoch": 1798723133945, "base": 0, "witnessed": false, "doubted": false, "fence_ms": 0, "halted": false, "missing": 0, "imported": false, "frozen": false, "skips": [], "closed_before": 0}');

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
('invoice', 'Müller 注', 20240401, 1, 'draft-1 2025-03-31', 0, 20250331, 1, 1798723134130, null),
('invoice', 'Müller 注', 20240401, 2, 'draft-2 2025-03-31', 0, 20250331, 1, 1798723134137, null),
('invoice', 'Müller 注', 20240401, 3, 'it''s 100% 2025-03-31', 0, 20250331, 1, 1798723134145, null),
('invoice', 'Müller 注', 20250401, 1, 'draft-1 2025-04-01', 0, 20250401, 1, 1798723134171, null),
('invoice', 'Müller 注', 20250401, 2, 'draft-2 2025-04-01', 0, 20250401, 1, 1798723134187, null),
('invoice', 'Müller 注', 20250401, 3, 'it''s 100% 2025-04-01', 0, 20250401, 1, 1798723134196, null),
('invoice', 'acme', 20240401, 1, 'draft-1 2025-03-31', 0, 20250331, 1, 1798723134002, null),
('invoice', 'acme', 20240401, 2, 'draft-2 2025-03-31', 0, 20250331, 1, 1798723134013, 'Sent twice: "naïve" 注文'),
('invoice', 'acme', 20240401, 3, 'it''s 100% 2025-03-31', 0, 20250331, 1, 1798723134022, null),
('invoice', 'acme', 20250401, 1, 'draft-1 2025-04-01', 0, 20250401, 1, 1798723134052, null),
('invoice', 'acme', 20250401, 2, 'draft-2 2025-04-01', 0, 20250401, 1, 1798723134060, null),
('invoice', 'acme', 20250401, 3, 'it''s 100% 2025-04-01', 0, 20250401, 1, 1798723134081, null);

CREATE TRIGGER leaf_alloc_on_insert BEFORE INSERT ON leaf_alloc FOR EACH ROW BEGIN IF NEW.identity IS NULL THEN SET NEW.identity = CONCAT(@@server_id, '/', IFNULL((SELECT FLOOR(UNIX_TIMESTAMP(create_time)) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'leaf_alloc'), '?')); END IF; END;

CREATE TRIGGER leaf_alloc_on_update BEFORE UPDATE ON leaf_alloc FOR EACH ROW BEGIN IF NEW.max_id < OLD.max_id THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'leaf_alloc: max_id never goes down'; END IF; IF NEW.biz_tag <> OLD.biz_tag THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'leaf_alloc: a forgotten counter repeats IDs; use tag disable'; END IF; IF (NEW.delta <> OLD.delta OR NEW.remainder <> OLD.remainder) AND NOT (OLD.state = 'paused' AND NEW.generation > OLD.generation) THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'leaf_alloc: a stripe changes only through tag restripe'; END IF; END;

CREATE TRIGGER leaf_alloc_on_delete BEFORE DELETE ON leaf_alloc FOR EACH ROW BEGIN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'leaf_alloc: a forgotten counter repeats IDs; use tag disable'; END;
