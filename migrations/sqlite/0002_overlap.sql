-- The head row gets the settled mark, which is seq with the totals up to it, and as
-- JSON the retention policy and the marks of erasure and compaction.
ALTER TABLE {prefix}_head ADD COLUMN total_count INTEGER NOT NULL DEFAULT 0;

ALTER TABLE {prefix}_head ADD COLUMN policy TEXT;

ALTER TABLE {prefix}_head ADD COLUMN marks TEXT;

-- The rows of one transaction share a number.
ALTER TABLE {prefix}_staged ADD COLUMN tx INTEGER;

ALTER TABLE {prefix}_staged ADD COLUMN msg_key TEXT NOT NULL DEFAULT '';

ALTER TABLE {prefix}_staged ADD COLUMN key_version INTEGER NOT NULL DEFAULT 0;

ALTER TABLE {prefix}_staged ADD COLUMN tombstone INTEGER NOT NULL DEFAULT 0;

CREATE INDEX IF NOT EXISTS {prefix}_staged_tx ON {prefix}_staged (tx);

CREATE INDEX IF NOT EXISTS {prefix}_staged_id ON {prefix}_staged (id);

CREATE INDEX IF NOT EXISTS {prefix}_staged_key ON {prefix}_staged (msg_key) WHERE msg_key <> '';

ALTER TABLE {prefix}_rejected ADD COLUMN msg_key TEXT NOT NULL DEFAULT '';

ALTER TABLE {prefix}_rejected ADD COLUMN key_version INTEGER NOT NULL DEFAULT 0;

ALTER TABLE {prefix}_rejected ADD COLUMN tombstone INTEGER NOT NULL DEFAULT 0;

ALTER TABLE {prefix}_positions ADD COLUMN latest INTEGER NOT NULL DEFAULT 0;

ALTER TABLE {prefix}_positions ADD COLUMN compacted INTEGER NOT NULL DEFAULT 0;

ALTER TABLE {prefix}_consumers ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;

ALTER TABLE {prefix}_consumers ADD COLUMN edits INTEGER NOT NULL DEFAULT 0;

-- Each process that runs a consumer, with its lease and the position of all its partitions.
CREATE TABLE IF NOT EXISTS {prefix}_members (
  name       TEXT NOT NULL,
  member_id  TEXT NOT NULL,
  role       TEXT NOT NULL,
  term       TEXT NOT NULL,
  expires_us INTEGER NOT NULL,
  seq        INTEGER NOT NULL,
  excused    INTEGER NOT NULL,
  latest     INTEGER NOT NULL,
  compacted  INTEGER NOT NULL,
  PRIMARY KEY (name, member_id)
);

CREATE UNIQUE INDEX IF NOT EXISTS {prefix}_members_id ON {prefix}_members (member_id);

-- Sets of messages that a consumer has passed ahead of its position.
CREATE TABLE IF NOT EXISTS {prefix}_acks (
  name     TEXT NOT NULL,
  id       INTEGER NOT NULL,
  last_seq INTEGER NOT NULL,
  is_final INTEGER NOT NULL,
  seqs     TEXT NOT NULL,
  PRIMARY KEY (name, id)
);

-- The messages that a consumer has set aside: those that fail, wait behind one, or are dead letters.
CREATE TABLE IF NOT EXISTS {prefix}_deliveries (
  name        TEXT NOT NULL,
  seq         INTEGER NOT NULL,
  lane        INTEGER NOT NULL,
  spread      INTEGER NOT NULL,
  order_key   TEXT NOT NULL,
  state       INTEGER NOT NULL,
  due_us      INTEGER NOT NULL,
  holder      TEXT NOT NULL,
  tries       INTEGER NOT NULL,
  last_error  TEXT NOT NULL,
  since_us    INTEGER NOT NULL,
  size        INTEGER NOT NULL,
  id          TEXT NOT NULL,
  topic       TEXT NOT NULL,
  type        TEXT NOT NULL,
  time_us     INTEGER NOT NULL,
  encoding    TEXT NOT NULL,
  properties  TEXT NOT NULL,
  payload     BLOB NOT NULL,
  msg_key     TEXT NOT NULL DEFAULT '',
  key_version INTEGER NOT NULL DEFAULT 0,
  tombstone   INTEGER NOT NULL DEFAULT 0,
  PRIMARY KEY (name, seq)
);

CREATE INDEX IF NOT EXISTS {prefix}_deliveries_due ON {prefix}_deliveries (name, state, due_us, seq);

CREATE INDEX IF NOT EXISTS {prefix}_deliveries_lane ON {prefix}_deliveries (lane, state, seq);

-- The last version of each key, under a digest of the topic and the key, which an erasure leaves.
CREATE TABLE IF NOT EXISTS {prefix}_versions (
  digest  TEXT NOT NULL PRIMARY KEY,
  version INTEGER NOT NULL
) WITHOUT ROWID;

-- Messages that wait for their time. One that has been erased keeps only its ID, and has no time.
CREATE TABLE IF NOT EXISTS {prefix}_scheduled (
  seq         INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
  due_us      INTEGER,
  size        INTEGER NOT NULL,
  id          TEXT NOT NULL,
  topic       TEXT NOT NULL,
  type        TEXT NOT NULL,
  time_us     INTEGER NOT NULL,
  encoding    TEXT NOT NULL,
  properties  TEXT NOT NULL,
  payload     BLOB NOT NULL,
  msg_key     TEXT NOT NULL DEFAULT '',
  key_version INTEGER NOT NULL DEFAULT 0,
  tombstone   INTEGER NOT NULL DEFAULT 0
);

CREATE UNIQUE INDEX IF NOT EXISTS {prefix}_scheduled_id ON {prefix}_scheduled (id);

CREATE INDEX IF NOT EXISTS {prefix}_scheduled_due ON {prefix}_scheduled (due_us);

CREATE INDEX IF NOT EXISTS {prefix}_scheduled_key ON {prefix}_scheduled (msg_key) WHERE msg_key <> '';

ALTER TABLE {prefix}_messages ADD COLUMN msg_key TEXT NOT NULL DEFAULT '';

ALTER TABLE {prefix}_messages ADD COLUMN key_version INTEGER NOT NULL DEFAULT 0;

ALTER TABLE {prefix}_messages ADD COLUMN tombstone INTEGER NOT NULL DEFAULT 0;

CREATE INDEX IF NOT EXISTS {prefix}_messages_key ON {prefix}_messages (msg_key) WHERE msg_key <> '';

CREATE INDEX IF NOT EXISTS {prefix}_messages_topic_key ON {prefix}_messages (topic, msg_key) WHERE msg_key <> '';

UPDATE {prefix}_head
SET (seq, appended_us, total_size) = (SELECT m.seq, m.appended_us, m.total_size FROM {prefix}_messages m ORDER BY m.seq DESC LIMIT 1)
WHERE seq < (SELECT MAX(seq) FROM {prefix}_messages);

-- Without total_size, a process of format 1 can neither append nor read.
ALTER TABLE {prefix}_messages DROP COLUMN total_size;

-- Without its leases, a consumer of format 1 can take no partition.
DROP TABLE IF EXISTS {prefix}_leases;

-- Format 1 has no holes, so its count is its last Seq. The new horizon version
-- fails an eviction that a process of format 1 has begun.
-- The last condition is for a client that has gone on after an error.
UPDATE {prefix}_head SET total_count = seq, horizon_version = horizon_version + 1, schema_version = 2
WHERE id = 1 AND schema_version = 1 AND NOT EXISTS (SELECT 1 FROM pragma_table_info('{prefix}_messages') WHERE name = 'total_size');
