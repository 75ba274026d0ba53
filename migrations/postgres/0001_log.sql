-- One row per message. The collation makes ranges of topics byte-exact.
CREATE TABLE IF NOT EXISTS {prefix}_messages (
  seq         BIGINT NOT NULL PRIMARY KEY,
  appended_us BIGINT NOT NULL,
  total_size  BIGINT NOT NULL,
  size        INT NOT NULL,
  id          TEXT COLLATE "C" NOT NULL,
  topic       TEXT COLLATE "C" NOT NULL,
  type        TEXT COLLATE "C" NOT NULL,
  time_us     BIGINT NOT NULL,
  encoding    TEXT COLLATE "C" NOT NULL,
  properties  TEXT COLLATE "C" NOT NULL,
  payload     BYTEA NOT NULL
);

-- The server would otherwise compress large payloads while it holds the head lock.
ALTER TABLE {prefix}_messages ALTER payload SET STORAGE EXTERNAL;

CREATE UNIQUE INDEX IF NOT EXISTS {prefix}_messages_id ON {prefix}_messages (id);

CREATE INDEX IF NOT EXISTS {prefix}_messages_topic ON {prefix}_messages (topic, seq);

-- Messages of committed transactions, until a Manager moves them into the log.
CREATE TABLE IF NOT EXISTS {prefix}_staged (
  seq        BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  size       INT NOT NULL,
  id         TEXT COLLATE "C" NOT NULL,
  topic      TEXT COLLATE "C" NOT NULL,
  type       TEXT COLLATE "C" NOT NULL,
  time_us    BIGINT NOT NULL,
  encoding   TEXT COLLATE "C" NOT NULL,
  properties TEXT COLLATE "C" NOT NULL,
  payload    BYTEA NOT NULL
);

-- Staged messages that the log refused.
CREATE TABLE IF NOT EXISTS {prefix}_rejected (
  seq        BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  reason     TEXT COLLATE "C" NOT NULL,
  size       INT NOT NULL,
  id         TEXT COLLATE "C" NOT NULL,
  topic      TEXT COLLATE "C" NOT NULL,
  type       TEXT COLLATE "C" NOT NULL,
  time_us    BIGINT NOT NULL,
  encoding   TEXT COLLATE "C" NOT NULL,
  properties TEXT COLLATE "C" NOT NULL,
  payload    BYTEA NOT NULL
);

CREATE TABLE IF NOT EXISTS {prefix}_consumers (
  name       TEXT COLLATE "C" NOT NULL PRIMARY KEY,
  definition TEXT COLLATE "C" NOT NULL,
  redriven   BIGINT NOT NULL,
  seek_to    BIGINT NOT NULL,
  seek_head  BIGINT NOT NULL
);

-- How far a consumer has come in each partition, and which member may move that.
CREATE TABLE IF NOT EXISTS {prefix}_positions (
  name       TEXT COLLATE "C" NOT NULL,
  part       INT NOT NULL,
  seq        BIGINT NOT NULL,
  excused    BIGINT NOT NULL,
  owner      TEXT COLLATE "C" NOT NULL,
  changes    BIGINT NOT NULL DEFAULT 0,
  PRIMARY KEY (name, part)
);

-- The lease of each process that runs a consumer.
CREATE TABLE IF NOT EXISTS {prefix}_leases (
  name       TEXT COLLATE "C" NOT NULL,
  owner      TEXT COLLATE "C" NOT NULL,
  expires_us BIGINT NOT NULL,
  PRIMARY KEY (name, owner)
);

-- One row: the tip, whose lock orders appends, and what has expired.
CREATE TABLE IF NOT EXISTS {prefix}_head (
  id              INT NOT NULL PRIMARY KEY,
  schema_version  INT NOT NULL,
  log_id          TEXT COLLATE "C" NOT NULL,
  seq             BIGINT NOT NULL DEFAULT 0,
  appended_us     BIGINT NOT NULL DEFAULT 0,
  total_size      BIGINT NOT NULL DEFAULT 0,
  horizon_version BIGINT NOT NULL DEFAULT 0,
  floor_seq       BIGINT NOT NULL DEFAULT 0,
  topic_floors    TEXT COLLATE "C" NOT NULL,
  expired_count   BIGINT NOT NULL DEFAULT 0,
  expired_size    BIGINT NOT NULL DEFAULT 0
) WITH (fillfactor = 10);

INSERT INTO {prefix}_head (id, schema_version, log_id, topic_floors)
VALUES (1, 1, replace(gen_random_uuid()::text, '-', ''), '{}')
ON CONFLICT DO NOTHING;
