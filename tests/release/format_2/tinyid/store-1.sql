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
('order', 7101, 100, null, '2026-12-31 13:19:17', 1, 0, 9223372036854775807, 0, 0, 'live', '530a331c-53c8-4871-af37-cd7f3055263f', 0, '1/1798723157', 0, 100, 212114592649, null, null, 0);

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
('cluster', '{"id": "530a331c-53c8-4871-af37-cd7f3055263f", "founded_ms": 1798723157688, "generation": 1, "members": {"530a331c-53c8-4871-af37-cd7f3055263f": "mysql://127.0.0.1:31744/ids_5"}, "retired": [], "home": "530a331c-53c8-4871-af37-cd7f3055263f", "moving": false, "moves": 0}', 'ab421274979ba175'),
('lease/era', '{"name": "first", "identity": "530a331c-53c8-4871-af37-cd7f3055263f/0/1/1798723157", "rewound_ms": 0}', 'aaa19547f56aeb3b'),
('local/nodes', '{"identity": "1/1798723157", "boot": 1798723156000, "written_ms": 0, "era": 0, "heartbeats": {}, "doubt": null}', '0bf3557b4ca5c2f3'),
('local/schema', '{"version": "0004"}', '0004'),
('local/shared', '{"peer": "tinyid", "tinyid": true, "tinyid_table": "tiny_id_info", "tinyid_tokens": "tiny_id_token"}', 'fd3f6f69ac3a8d49'),
('store', '{"uuid": "530a331c-53c8-4871-af37-cd7f3055263f"}', '4713df7a6828c3df'),
('token/f5fd631a669d96d821fa0f58276af826977c7a9c5288c9c73f429031e1dcbb2a', '{"name": "TinyID", "tags": ["order"], "admin": false, "created_ms": 1798723157710, "revoked": false}', '5b2e3479d80dafd6');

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

CREATE TABLE `tiny_id_info` (
  `id` bigint(20) unsigned NOT NULL AUTO_INCREMENT,
  `create_time` timestamp NOT NULL DEFAULT '2010-01-01 00:00:00',
  `update_time` timestamp NOT NULL DEFAULT '2010-01-01 00:00:00',
  `biz_type` varchar(63) NOT NULL DEFAULT '',
  `begin_id` bigint(20) NOT NULL DEFAULT 0,
  `max_id` bigint(20) NOT NULL DEFAULT 0,
  `step` int(11) DEFAULT 0,
  `delta` int(11) NOT NULL DEFAULT 1,
  `remainder` int(11) NOT NULL DEFAULT 0,
  `version` bigint(20) NOT NULL DEFAULT 0,
  PRIMARY KEY (`id`),
  UNIQUE KEY `biz_type` (`biz_type`)
) ENGINE=InnoDB AUTO_INCREMENT=2 DEFAULT CHARSET=utf8mb3 COLLATE=utf8mb3_general_ci;

INSERT INTO tiny_id_info VALUES
(1, '2010-01-01 00:00:00', '2010-01-01 00:00:00', 'order', 0, 7000, 100, 1, 0, 1);

CREATE TABLE `tiny_id_token` (
  `id` bigint(20) unsigned NOT NULL AUTO_INCREMENT,
  `create_time` timestamp NOT NULL DEFAULT '2010-01-01 00:00:00',
  `update_time` timestamp NOT NULL DEFAULT '2010-01-01 00:00:00',
  `token` varchar(255) NOT NULL DEFAULT '',
  `biz_type` varchar(63) NOT NULL DEFAULT '',
  `remark` varchar(255) NOT NULL DEFAULT '',
  PRIMARY KEY (`id`)
) ENGINE=InnoDB AUTO_INCREMENT=2 DEFAULT CHARSET=utf8mb3 COLLATE=utf8mb3_general_ci;

INSERT INTO tiny_id_token VALUES
(1, '2010-01-01 00:00:00', '2010-01-01 00:00:00', 'from-tinyid', 'order', '');

CREATE TRIGGER leaf_alloc_on_insert BEFORE INSERT ON leaf_alloc FOR EACH ROW BEGIN IF NEW.identity IS NULL THEN SET NEW.identity = CONCAT(@@server_id, '/', IFNULL((SELECT FLOOR(UNIX_TIMESTAMP(create_time)) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'leaf_alloc'), '?')); END IF; END;

CREATE TRIGGER leaf_alloc_on_update BEFORE UPDATE ON leaf_alloc FOR EACH ROW BEGIN IF NEW.max_id < OLD.max_id THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'leaf_alloc: max_id never goes down'; END IF; IF NEW.biz_tag <> OLD.biz_tag THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'leaf_alloc: a forgotten counter repeats IDs; use tag disable'; END IF; IF (NEW.delta <> OLD.delta OR NEW.remainder <> OLD.remainder) AND NOT (OLD.state = 'paused' AND NEW.generation > OLD.generation) THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'leaf_alloc: a stripe changes only through tag restripe'; END IF; END;

CREATE TRIGGER leaf_alloc_on_delete BEFORE DELETE ON leaf_alloc FOR EACH ROW BEGIN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'leaf_alloc: a forgotten counter repeats IDs; use tag disable'; END;

CREATE TRIGGER segment_service_insert BEFORE INSERT ON tiny_id_info FOR EACH ROW BEGIN 
            IF NEW.step IS NULL OR NEW.step < 1 OR NEW.max_id < 0 OR NEW.remainder < 0 OR NEW.remainder >= NEW.delta THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'segment-service: needs step >= 1, max_id >= 0 and remainder below delta'; END IF;
            INSERT INTO leaf_alloc (biz_tag, max_id, step, delta, remainder)
                VALUES (NEW.biz_type, NEW.max_id + 1, NEW.step, NEW.delta, NEW.remainder)
                ON DUPLICATE KEY UPDATE widest = widest;
            UPDATE leaf_alloc
                SET max_id = GREATEST(max_id, NEW.max_id + 1) + NEW.step, widest = GREATEST(widest, NEW.step),
                    update_time = now()
                WHERE biz_tag = CONVERT(NEW.biz_type USING utf8mb4) COLLATE utf8mb4_nopad_bin AND delta = NEW.delta AND remainder = NEW.remainder AND TRUE
                AND state IN ('live', 'unchecked') AND fence_ms <= UNIX_TIMESTAMP() * 1000
                AND GREATEST(max_id, NEW.max_id + 1) <= ceiling - NEW.step;
            IF ROW_COUNT() = 1 THEN
                SET NEW.max_id = (SELECT max_id FROM leaf_alloc WHERE biz_tag = CONVERT(NEW.biz_type USING utf8mb4) COLLATE utf8mb4_nopad_bin) - NEW.step - 1;
            ELSE
                IF EXISTS (SELECT 1 FROM leaf_alloc WHERE biz_tag = CONVERT(NEW.biz_type USING utf8mb4) COLLATE utf8mb4_nopad_bin AND NOT (delta = NEW.delta AND remainder = NEW.remainder)) THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'segment-service: delta and remainder must be as tag show gives them'; END IF;
                IF TRUE THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'segment-service: the tag is disabled, paused, retired or at its ceiling'; END IF;
            END IF; END;

CREATE TRIGGER segment_service_update BEFORE UPDATE ON tiny_id_info FOR EACH ROW BEGIN 
                IF NEW.biz_type <> OLD.biz_type OR NEW.max_id <> OLD.max_id OR NEW.step <> OLD.step OR NEW.delta <> OLD.delta OR NEW.remainder <> OLD.remainder OR NEW.version <> OLD.version OR NEW.step IS NULL THEN
                IF NEW.biz_type <> OLD.biz_type THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'segment-service: a tag cannot be renamed'; END IF;
                IF NEW.max_id - OLD.max_id > OLD.step THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'segment-service: max_id moves one step at a time; use tag advance'; END IF;
                
            IF NEW.step IS NULL OR NEW.step < 1 OR NEW.max_id < 0 OR NEW.remainder < 0 OR NEW.remainder >= NEW.delta THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'segment-service: needs step >= 1, max_id >= 0 and remainder below delta'; END IF;
            INSERT INTO leaf_alloc (biz_tag, max_id, step, delta, remainder)
                VALUES (NEW.biz_type, NEW.max_id + 1, NEW.step, NEW.delta, NEW.remainder)
                ON DUPLICATE KEY UPDATE widest = widest;
            UPDATE leaf_alloc
                SET max_id = GREATEST(max_id, NEW.max_id + 1) + NEW.step, widest = GREATEST(widest, NEW.step),
                    update_time = now()
                WHERE biz_tag = CONVERT(NEW.biz_type USING utf8mb4) COLLATE utf8mb4_nopad_bin AND delta = NEW.delta AND remainder = NEW.remainder AND (NOT disabled OR NEW.max_id = OLD.max_id)
                AND state IN ('live', 'unchecked') AND fence_ms <= UNIX_TIMESTAMP() * 1000
                AND GREATEST(max_id, NEW.max_id + 1) <= ceiling - NEW.step;
            IF ROW_COUNT() = 1 THEN
                SET NEW.max_id = (SELECT max_id FROM leaf_alloc WHERE biz_tag = CONVERT(NEW.biz_type USING utf8mb4) COLLATE utf8mb4_nopad_bin) - NEW.step - 1;
            ELSE
                IF EXISTS (SELECT 1 FROM leaf_alloc WHERE biz_tag = CONVERT(NEW.biz_type USING utf8mb4) COLLATE utf8mb4_nopad_bin AND NOT (delta = NEW.delta AND remainder = NEW.remainder)) THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'segment-service: delta and remainder must be as tag show gives them'; END IF;
                IF TRUE THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'segment-service: the tag is disabled, paused, retired or at its ceiling'; END IF;
            END IF;
                SET NEW.version = OLD.version + 1;
                END IF; END;
