CREATE TABLE `leaf_alloc` (
  `biz_tag` varchar(128) NOT NULL DEFAULT '',
  `max_id` bigint(20) NOT NULL DEFAULT 1,
  `step` int(11) NOT NULL,
  `description` varchar(256) DEFAULT NULL,
  `update_time` timestamp NOT NULL DEFAULT current_timestamp() ON UPDATE current_timestamp(),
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
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;

INSERT INTO leaf_alloc VALUES
('order', 7001, 100, null, '2026-12-31 13:19:15', 1, 0, 9223372036854775807, 0, 0, 'live', 'b8fc74ba-09e0-4d5e-acb1-06822abafa71', 0, '1/1798723155', 0, 0, 923378638414, null, null, 0);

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
('cluster', '{"id": "b8fc74ba-09e0-4d5e-acb1-06822abafa71", "founded_ms": 1798723155781, "generation": 1, "members": {"b8fc74ba-09e0-4d5e-acb1-06822abafa71": "mysql://127.0.0.1:28460/ids_4"}, "retired": [], "home": "b8fc74ba-09e0-4d5e-acb1-06822abafa71", "moving": false, "moves": 0}', '3d119445436b7d39'),
('lease/era', '{"name": "first", "identity": "b8fc74ba-09e0-4d5e-acb1-06822abafa71/0/1/1798723155", "rewound_ms": 0}', '91d7f21e2a324a57'),
('local/nodes', '{"identity": "1/1798723155", "boot": 1798723154000, "written_ms": 0, "era": 0, "heartbeats": {}, "doubt": null}', '3430676f9ad7a7fd'),
('local/schema', '{"version": "0004"}', '0004'),
('local/shared', '{"peer": "leaf", "leaf": true}', '2feb1ef915f6d357'),
('store', '{"uuid": "b8fc74ba-09e0-4d5e-acb1-06822abafa71"}', 'e5e5021ac2df17e5');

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
