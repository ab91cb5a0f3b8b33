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

CREATE TABLE `segment_claim` (
  `name` varchar(255) NOT NULL,
  `value` text NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;

INSERT INTO segment_claim VALUES
('lease/32-0-10-2-10000ms-1640995200000/0000000000000000005', '{"lease": [1798743140000, "", 0]}'),
('lease/32-0-10-2-10000ms-1640995200000/0000000000000000006', '{"lease": [1798810143264, "a49bed15af228d24a3902c91", 0]}'),
('lease/40-0-5-8-1ms-1735689600000/0000000000000000003', '{"lease": [1798809533253, "e693a3ade2f11644aa52c85c", 0]}'),
('lease/40-0-5-8-1ms-1735689600000/0000000000000000004', '{"lease": [1735689600000, "", 0]}'),
('lease/41-0-10-12-1ms-1640995200000/0000000000000000305', '{"lease": [1798723733234, "49d39534b9a1fc2fadb113bf", 0]}'),
('lease/41-0-10-12-1ms-1640995200000/0000000000000000772', '{"lease": [1798723131934, "", 0]}'),
('lease/41-1-9-12-1ms-1672531200000/0000000000000000128', '{"lease": [1798723131935, "", 0]}'),
('lease/41-1-9-12-1ms-1672531200000/0000000000000000173', '{"lease": [1798723733254, "5fd02f2fb3ebe331db00c2f7", 0]}'),
('pin/code/coupons/', '{"pin": [-1798723130769, "{\\"alphabet\\": \\"base32\\", \\"key_fingerprint\\": \\"none\\", \\"length\\": 9, \\"pinned_ms\\": 1798723130769, \\"prefix\\": null, \\"tag\\": \\"links\\"}"]}'),
('pin/code/links/', '{"pin": [-1798723130736, "{\\"alphabet\\": \\"base62\\", \\"key_fingerprint\\": \\"5c509b00a8d7\\", \\"length\\": 7, \\"pinned_ms\\": 1798723130736, \\"prefix\\": null, \\"tag\\": \\"links\\"}"]}'),
('pin/code/users/', '{"pin": [-1798723130786, "{\\"alphabet\\": \\"no-vowels\\", \\"key_fingerprint\\": \\"96d1c679482f\\", \\"length\\": 13, \\"pinned_ms\\": 1798723130786, \\"prefix\\": \\"usr_\\", \\"tag\\": \\"order\\"}"]}'),
('pin/series/invoice/', '{"pin": [-1798723131044, "{\\"check\\": null, \\"format\\": \\"{scope}/{FY}/{n:07}\\", \\"ledger\\": true, \\"pinned_ms\\": 1798723131044, \\"reset\\": \\"year\\", \\"start\\": 1, \\"timezone\\": \\"UTC\\", \\"year_starts\\": 4}"]}'),
('pin/series/parcel/', '{"pin": [-1798723130990, "{\\"check\\": \\"luhn\\", \\"format\\": \\"P-{scope}-{YYYY}{MM}-{n:07}{check}\\", \\"ledger\\": false, \\"pinned_ms\\": 1798723130990, \\"reset\\": \\"month\\", \\"start\\": 1, \\"timezone\\": \\"Asia/Shanghai\\", \\"year_starts\\": 1}"]}'),
('pin/series/ticket/', '{"pin": [-1798723131070, "{\\"check\\": null, \\"format\\": \\"T-{n:07}\\", \\"ledger\\": false, \\"pinned_ms\\": 1798723131070, \\"reset\\": \\"never\\", \\"start\\": 500, \\"timezone\\": \\"UTC\\", \\"year_starts\\": 1}"]}'),
('pin/snowflake/borrowed/', '{"pin": [-1798723130883, "{\\"datacenter_bits\\": 0, \\"epoch_ms\\": 1640995200000, \\"pinned_ms\\": 1798723130883, \\"rollback_bits\\": 0, \\"sequence_bits\\": 2, \\"tick_ms\\": 10000, \\"time_bits\\": 32, \\"worker_bits\\": 10}"]}'),
('pin/snowflake/default/', '{"pin": [-1798723130848, "{\\"datacenter_bits\\": 0, \\"epoch_ms\\": 1640995200000, \\"pinned_ms\\": 1798723130848, \\"rollback_bits\\": 0, \\"sequence_bits\\": 12, \\"tick_ms\\": 1, \\"time_bits\\": 41, \\"worker_bits\\": 10}"]}'),
('pin/snowflake/events/', '{"pin": [-1798723130847, "{\\"datacenter_bits\\": 3, \\"epoch_ms\\": 1672531200000, \\"pinned_ms\\": 1798723130847, \\"rollback_bits\\": 1, \\"sequence_bits\\": 12, \\"tick_ms\\": 1, \\"time_bits\\": 41, \\"worker_bits\\": 6}"]}'),
('pin/snowflake/held/', '{"pin": [-1798723130854, "{\\"datacenter_bits\\": 0, \\"epoch_ms\\": 1735689600000, \\"pinned_ms\\": 1798723130854, \\"rollback_bits\\": 0, \\"sequence_bits\\": 8, \\"tick_ms\\": 1, \\"time_bits\\": 40, \\"worker_bits\\": 5}"]}'),
('revoked/b', '{"bac30a4c513dc253d9065fdab9c8effa": [1]}'),
('series/invoice', '{"epoch": [1798723131277], "since": [1798723128878], "totals": [1798723131277, 14, 1798723131277, 0]}'),
('series/parcel', '{"epoch": [1798723131267], "since": [1798723128878], "totals": [1798723131267, 13, 1798723131267, 0]}'),
('series/ticket', '{"epoch": [1798723131294], "since": [1798723128878], "totals": [1798723131294, 12, 1798723131294, 0]}'),
('tag/order', '{"1/0": [5002], "ordered": [5002]}');

CREATE TABLE `segment_record` (
  `name` varchar(255) NOT NULL,
  `value` text NOT NULL,
  `version` varchar(32) NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;

INSERT INTO segment_record VALUES
('local/schema', '{"version": "0004"}', '0004'),
('local/seal', '{"set": {"generation": 1, "members": {"96b1b60b-a33d-49bd-8d36-216587559c6d": "mysql://127.0.0.1:22751/ids_4"}, "required_ms": 1798723128878}, "fence": 1, "identity": "1/1798723128", "boot": 1798723127000, "filled_ms": 1798723128811}', '3870353957812629'),
('store', '{"uuid": "96b1b60b-a33d-49bd-8d36-216587559c6d"}', '1bd21dcb1da79184');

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

CREATE TABLE `segment_series_counter` (
  `series` varchar(48) NOT NULL,
  `period_id` int(11) NOT NULL,
  `scope` varchar(64) NOT NULL,
  `used` bigint(20) NOT NULL,
  PRIMARY KEY (`series`,`period_id`,`scope`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin;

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

CREATE TRIGGER leaf_alloc_on_insert BEFORE INSERT ON leaf_alloc FOR EACH ROW BEGIN IF NEW.identity IS NULL THEN SET NEW.identity = CONCAT(@@server_id, '/', IFNULL((SELECT FLOOR(UNIX_TIMESTAMP(create_time)) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'leaf_alloc'), '?')); END IF; END;

CREATE TRIGGER leaf_alloc_on_update BEFORE UPDATE ON leaf_alloc FOR EACH ROW BEGIN IF NEW.max_id < OLD.max_id THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'leaf_alloc: max_id never goes down'; END IF; IF NEW.biz_tag <> OLD.biz_tag THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'leaf_alloc: a forgotten counter repeats IDs; use tag disable'; END IF; IF (NEW.delta <> OLD.delta OR NEW.remainder <> OLD.remainder) AND NOT (OLD.state = 'paused' AND NEW.generation > OLD.generation) THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'leaf_alloc: a stripe changes only through tag restripe'; END IF; END;

CREATE TRIGGER leaf_alloc_on_delete BEFORE DELETE ON leaf_alloc FOR EACH ROW BEGIN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'leaf_alloc: a forgotten counter repeats IDs; use tag disable'; END;
