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
