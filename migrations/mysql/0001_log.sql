-- One row per message. Text is binary so that comparison is byte-exact: every
-- MySQL collation ignores either letter case or trailing spaces.
CREATE TABLE IF NOT EXISTS {prefix}_messages (
  seq         BIGINT         NOT NULL PRIMARY KEY,
  appended_us BIGINT         NOT NULL,
  total_size  BIGINT         NOT NULL,
  size        INT            NOT NULL,
  id          VARBINARY(255) NOT NULL,
  topic       VARBINARY(255) NOT NULL,
  type        VARBINARY(255) NOT NULL,
  time_us     BIGINT         NOT NULL,
  encoding    VARBINARY(32)  NOT NULL,
  properties  MEDIUMBLOB     NOT NULL,
  payload     LONGBLOB       NOT NULL,
  UNIQUE KEY {prefix}_messages_id (id),
  KEY {prefix}_messages_topic (topic, seq)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- Messages of committed transactions, until a Manager moves them into the log.
CREATE TABLE IF NOT EXISTS {prefix}_staged (
  seq        BIGINT         NOT NULL AUTO_INCREMENT PRIMARY KEY,
  size       INT            NOT NULL,
  id         VARBINARY(255) NOT NULL,
  topic      VARBINARY(255) NOT NULL,
  type       VARBINARY(255) NOT NULL,
  time_us    BIGINT         NOT NULL,
  encoding   VARBINARY(32)  NOT NULL,
  properties MEDIUMBLOB     NOT NULL,
  payload    LONGBLOB       NOT NULL
) ENGINE = InnoDB;

-- Staged messages that the log refused.
CREATE TABLE IF NOT EXISTS {prefix}_rejected (
  seq        BIGINT         NOT NULL AUTO_INCREMENT PRIMARY KEY,
  reason     MEDIUMBLOB     NOT NULL,
  size       INT            NOT NULL,
  id         VARBINARY(255) NOT NULL,
  topic      VARBINARY(255) NOT NULL,
  type       VARBINARY(255) NOT NULL,
  time_us    BIGINT         NOT NULL,
  encoding   VARBINARY(32)  NOT NULL,
  properties MEDIUMBLOB     NOT NULL,
  payload    LONGBLOB       NOT NULL
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS {prefix}_consumers (
  name       VARBINARY(255) NOT NULL PRIMARY KEY,
  definition MEDIUMBLOB     NOT NULL,
  redriven   BIGINT         NOT NULL,
  seek_to    BIGINT         NOT NULL,
  seek_head  BIGINT         NOT NULL
) ENGINE = InnoDB;

-- How far a consumer has come in each partition, and which member may move that.
CREATE TABLE IF NOT EXISTS {prefix}_positions (
  name       VARBINARY(255) NOT NULL,
  part       INT            NOT NULL,
  seq        BIGINT         NOT NULL,
  excused    BIGINT         NOT NULL,
  owner      VARBINARY(255) NOT NULL,
  changes    BIGINT         NOT NULL DEFAULT 0,
  PRIMARY KEY (name, part)
) ENGINE = InnoDB;

-- The lease of each process that runs a consumer.
CREATE TABLE IF NOT EXISTS {prefix}_leases (
  name       VARBINARY(255) NOT NULL,
  owner      VARBINARY(255) NOT NULL,
  expires_us BIGINT         NOT NULL,
  PRIMARY KEY (name, owner)
) ENGINE = InnoDB;

-- One row: the lock that orders appends, and what has expired.
CREATE TABLE IF NOT EXISTS {prefix}_head (
  id              INT           NOT NULL PRIMARY KEY,
  schema_version  INT           NOT NULL,
  log_id          VARBINARY(32) NOT NULL,
  seq             BIGINT        NOT NULL DEFAULT 0,
  appended_us     BIGINT        NOT NULL DEFAULT 0,
  total_size      BIGINT        NOT NULL DEFAULT 0,
  horizon_version BIGINT        NOT NULL DEFAULT 0,
  floor_seq       BIGINT        NOT NULL DEFAULT 0,
  topic_floors    MEDIUMBLOB    NOT NULL,
  expired_count   BIGINT        NOT NULL DEFAULT 0,
  expired_size    BIGINT        NOT NULL DEFAULT 0
) ENGINE = InnoDB;

INSERT INTO {prefix}_head (id, schema_version, log_id, topic_floors)
VALUES (1, 1, LOWER(HEX(RANDOM_BYTES(16))), '{}')
ON DUPLICATE KEY UPDATE id = id;
