-- One row per message.
CREATE TABLE IF NOT EXISTS {prefix}_messages (
  seq         INTEGER NOT NULL PRIMARY KEY,
  appended_us INTEGER NOT NULL,
  total_size  INTEGER NOT NULL,
  size        INTEGER NOT NULL,
  id          TEXT    NOT NULL,
  topic       TEXT    NOT NULL,
  type        TEXT    NOT NULL,
  time_us     INTEGER NOT NULL,
  encoding    TEXT    NOT NULL,
  properties  TEXT    NOT NULL,
  payload     BLOB    NOT NULL
);

CREATE UNIQUE INDEX IF NOT EXISTS {prefix}_messages_id ON {prefix}_messages (id);

-- Every SQLite index ends with the row's key, which is seq.
CREATE INDEX IF NOT EXISTS {prefix}_messages_topic ON {prefix}_messages (topic);

-- Messages of committed transactions, until a Manager moves them into the log.
CREATE TABLE IF NOT EXISTS {prefix}_staged (
  seq        INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
  size       INTEGER NOT NULL,
  id         TEXT    NOT NULL,
  topic      TEXT    NOT NULL,
  type       TEXT    NOT NULL,
  time_us    INTEGER NOT NULL,
  encoding   TEXT    NOT NULL,
  properties TEXT    NOT NULL,
  payload    BLOB    NOT NULL
);

-- Staged messages that the log refused.
CREATE TABLE IF NOT EXISTS {prefix}_rejected (
  seq        INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
  reason     TEXT    NOT NULL,
  size       INTEGER NOT NULL,
  id         TEXT    NOT NULL,
  topic      TEXT    NOT NULL,
  type       TEXT    NOT NULL,
  time_us    INTEGER NOT NULL,
  encoding   TEXT    NOT NULL,
  properties TEXT    NOT NULL,
  payload    BLOB    NOT NULL
);

CREATE TABLE IF NOT EXISTS {prefix}_consumers (
  name       TEXT    NOT NULL PRIMARY KEY,
  definition TEXT    NOT NULL,
  redriven   INTEGER NOT NULL,
  seek_to    INTEGER NOT NULL,
  seek_head  INTEGER NOT NULL
);

-- How far a consumer has come in each partition, and which member may move that.
CREATE TABLE IF NOT EXISTS {prefix}_positions (
  name       TEXT    NOT NULL,
  part       INTEGER NOT NULL,
  seq        INTEGER NOT NULL,
  excused    INTEGER NOT NULL,
  owner      TEXT    NOT NULL,
  changes    INTEGER NOT NULL DEFAULT 0,
  PRIMARY KEY (name, part)
);

-- The lease of each process that runs a consumer.
CREATE TABLE IF NOT EXISTS {prefix}_leases (
  name       TEXT    NOT NULL,
  owner      TEXT    NOT NULL,
  expires_us INTEGER NOT NULL,
  PRIMARY KEY (name, owner)
);

-- One row: what has expired, and where the log stood then.
CREATE TABLE IF NOT EXISTS {prefix}_head (
  id              INTEGER NOT NULL PRIMARY KEY,
  schema_version  INTEGER NOT NULL,
  log_id          TEXT    NOT NULL,
  seq             INTEGER NOT NULL DEFAULT 0,
  appended_us     INTEGER NOT NULL DEFAULT 0,
  total_size      INTEGER NOT NULL DEFAULT 0,
  horizon_version INTEGER NOT NULL DEFAULT 0,
  floor_seq       INTEGER NOT NULL DEFAULT 0,
  topic_floors    TEXT    NOT NULL,
  expired_count   INTEGER NOT NULL DEFAULT 0,
  expired_size    INTEGER NOT NULL DEFAULT 0
);

INSERT INTO {prefix}_head (id, schema_version, log_id, topic_floors)
VALUES (1, 1, lower(hex(randomblob(16))), '{}')
ON CONFLICT DO NOTHING;
