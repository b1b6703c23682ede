CREATE TABLE `logplayer_copy_f5d2ca2daa21e12d` (
  `id` int(11) NOT NULL,
  `n` int(11) DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci ROW_FORMAT=DYNAMIC COMMENT='Made by LogPlayer';
INSERT INTO `logplayer_copy_f5d2ca2daa21e12d` VALUES ('5', '5');
CREATE TABLE `logplayer_format` (
  `version` int(11) NOT NULL,
  PRIMARY KEY (`version`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci ROW_FORMAT=DYNAMIC;
INSERT INTO `logplayer_format` VALUES ('1');
CREATE TABLE `logplayer_positions` (
  `log` varbinary(1024) NOT NULL,
  `position` varbinary(255) NOT NULL,
  `unfinished_entry` varbinary(255) NOT NULL,
  `next_mutation` bigint(20) NOT NULL,
  PRIMARY KEY (`log`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci ROW_FORMAT=DYNAMIC;
INSERT INTO `logplayer_positions` VALUES ('main', x'010000000000000001000000000000000100000000000000010000000000000000', x'010000000000000001000000000000000100000000000000020000000000000000', '1');
CREATE TABLE `logplayer_tables` (
  `name` varbinary(256) NOT NULL,
  `name_in_log` blob NOT NULL,
  `has_schema` tinyint(1) NOT NULL,
  `writers` blob NOT NULL,
  `source_schema` longblob NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci ROW_FORMAT=DYNAMIC;
INSERT INTO `logplayer_tables` VALUES ('t', 'public.t', '1', '["main"]', x'0a087075626c69632e74121a0a0269641207696e746567657218ffffffffffffffffff01280112190a01611207696e746567657218ffffffffffffffffff012802');
CREATE TABLE `t` (
  `id` int(11) DEFAULT NULL,
  `a` int(11) DEFAULT 7,
  KEY `logplayer_rows` (`id`,`a`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci ROW_FORMAT=DYNAMIC COMMENT='Made by LogPlayer [logplayer 9a16df68de5c3bee]';
INSERT INTO `t` VALUES ('1', '7');
INSERT INTO `t` VALUES ('2', '7');
