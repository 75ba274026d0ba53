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
