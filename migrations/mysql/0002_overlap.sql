-- The head row gets the settled mark, which is seq with the totals up to it, and as
-- JSON the retention policy and the marks of erasure and compaction.
ALTER TABLE {prefix}_head
  ADD COLUMN total_count BIGINT NOT NULL DEFAULT 0,
  ADD COLUMN policy      MEDIUMBLOB,
  ADD COLUMN marks       MEDIUMBLOB;

-- The rows of one transaction share a number.
ALTER TABLE {prefix}_staged
  ADD COLUMN tx          BIGINT,
  ADD COLUMN msg_key     VARBINARY(255) NOT NULL DEFAULT '',
  ADD COLUMN key_version BIGINT NOT NULL DEFAULT 0,
  ADD COLUMN tombstone   TINYINT NOT NULL DEFAULT 0,
  ADD KEY {prefix}_staged_tx (tx, seq),
  ADD KEY {prefix}_staged_id (id),
  ADD KEY {prefix}_staged_key (msg_key);

ALTER TABLE {prefix}_rejected
  ADD COLUMN msg_key     VARBINARY(255) NOT NULL DEFAULT '',
  ADD COLUMN key_version BIGINT NOT NULL DEFAULT 0,
  ADD COLUMN tombstone   TINYINT NOT NULL DEFAULT 0;

ALTER TABLE {prefix}_positions
  ADD COLUMN latest    BIGINT NOT NULL DEFAULT 0,
  ADD COLUMN compacted BIGINT NOT NULL DEFAULT 0;

ALTER TABLE {prefix}_consumers
  ADD COLUMN revision BIGINT NOT NULL DEFAULT 0,
  ADD COLUMN edits    BIGINT NOT NULL DEFAULT 0;

-- Each process that runs a consumer, with its lease and the position of all its partitions.
CREATE TABLE IF NOT EXISTS {prefix}_members (
  name       VARBINARY(255) NOT NULL,
  member_id  VARBINARY(255) NOT NULL,
  role       VARBINARY(255) NOT NULL,
  term       VARBINARY(255) NOT NULL,
  expires_us BIGINT NOT NULL,
  seq        BIGINT NOT NULL,
  excused    BIGINT NOT NULL,
  latest     BIGINT NOT NULL,
  compacted  BIGINT NOT NULL,
  PRIMARY KEY (name, member_id),
  UNIQUE KEY {prefix}_members_id (member_id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- Sets of messages that a consumer has passed ahead of its position.
CREATE TABLE IF NOT EXISTS {prefix}_acks (
  name     VARBINARY(255) NOT NULL,
  id       BIGINT NOT NULL,
  last_seq BIGINT NOT NULL,
  is_final TINYINT NOT NULL,
  seqs     MEDIUMBLOB NOT NULL,
  PRIMARY KEY (name, id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- The messages that a consumer has set aside: those that fail, wait behind one, or are dead letters.
CREATE TABLE IF NOT EXISTS {prefix}_deliveries (
  name        VARBINARY(255) NOT NULL,
  seq         BIGINT NOT NULL,
  lane        BIGINT NOT NULL,
  spread      BIGINT NOT NULL,
  order_key   VARBINARY(255) NOT NULL,
  state       TINYINT NOT NULL,
  due_us      BIGINT NOT NULL,
  holder      VARBINARY(255) NOT NULL,
  tries       BIGINT NOT NULL,
  last_error  MEDIUMBLOB NOT NULL,
  since_us    BIGINT NOT NULL,
  size        INT NOT NULL,
  id          VARBINARY(255) NOT NULL,
  topic       VARBINARY(255) NOT NULL,
  type        VARBINARY(255) NOT NULL,
  time_us     BIGINT NOT NULL,
  encoding    VARBINARY(32) NOT NULL,
  properties  MEDIUMBLOB NOT NULL,
  payload     LONGBLOB NOT NULL,
  msg_key     VARBINARY(255) NOT NULL DEFAULT '',
  key_version BIGINT NOT NULL DEFAULT 0,
  tombstone   TINYINT NOT NULL DEFAULT 0,
  PRIMARY KEY (name, seq),
  KEY {prefix}_deliveries_due (name, state, due_us, seq),
  KEY {prefix}_deliveries_lane (lane, state, seq)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- The last version of each key, under a digest of the topic and the key, which an erasure leaves.
CREATE TABLE IF NOT EXISTS {prefix}_versions (
  digest  VARBINARY(32) NOT NULL PRIMARY KEY,
  version BIGINT NOT NULL
) ENGINE = InnoDB;

-- Messages that wait for their time. One that has been erased keeps only its ID, and has no time.
CREATE TABLE IF NOT EXISTS {prefix}_scheduled (
  seq         BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
  due_us      BIGINT,
  size        INT NOT NULL,
  id          VARBINARY(255) NOT NULL,
  topic       VARBINARY(255) NOT NULL,
  type        VARBINARY(255) NOT NULL,
  time_us     BIGINT NOT NULL,
  encoding    VARBINARY(32) NOT NULL,
  properties  MEDIUMBLOB NOT NULL,
  payload     LONGBLOB NOT NULL,
  msg_key     VARBINARY(255) NOT NULL DEFAULT '',
  key_version BIGINT NOT NULL DEFAULT 0,
  tombstone   TINYINT NOT NULL DEFAULT 0,
  UNIQUE KEY {prefix}_scheduled_id (id),
  KEY {prefix}_scheduled_due (due_us, seq),
  KEY {prefix}_scheduled_key (msg_key)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

UPDATE {prefix}_head h
JOIN (SELECT seq, appended_us, total_size FROM {prefix}_messages ORDER BY seq DESC LIMIT 1) m ON m.seq > h.seq
SET h.appended_us = m.appended_us, h.total_size = m.total_size, h.seq = m.seq
WHERE h.id = 1;

-- Without total_size, a process of format 1 can neither append nor read.
-- This copies the table. A store does that in short steps, beside the running processes.
-- No index here can leave out the rows without a key. With keyed_topic they all go to one place, which costs half.
ALTER TABLE {prefix}_messages MODIFY seq BIGINT NOT NULL AUTO_INCREMENT, DROP COLUMN total_size,
  ADD COLUMN msg_key     VARBINARY(255) NOT NULL DEFAULT '',
  ADD COLUMN key_version BIGINT NOT NULL DEFAULT 0,
  ADD COLUMN tombstone   TINYINT NOT NULL DEFAULT 0,
  ADD COLUMN keyed_topic VARBINARY(255) AS (IF(msg_key = '', '', topic)) STORED /*!80023 INVISIBLE */ /*M! INVISIBLE */,
  ADD KEY {prefix}_messages_key (msg_key, seq),
  ADD KEY {prefix}_messages_topic_key (keyed_topic, msg_key, seq);

-- One row, which appends lock in shared mode. While removed_seq is set, the last message
-- may have been deleted, and the next append does not trust AUTO_INCREMENT.
CREATE TABLE IF NOT EXISTS {prefix}_lock (
  id          INT NOT NULL PRIMARY KEY,
  removed_seq BIGINT
) ENGINE = InnoDB;

-- The row may be left from before a restore.
INSERT INTO {prefix}_lock (id, removed_seq) VALUES (1, 0)
ON DUPLICATE KEY UPDATE removed_seq = COALESCE(removed_seq, 0);

-- Without its leases, a consumer of format 1 can take no partition.
DROP TABLE IF EXISTS {prefix}_leases;

-- Format 1 has no holes, so its count is its last Seq. The new horizon version
-- fails an eviction that a process of format 1 has begun.
-- The last condition is for a client that has gone on after an error.
UPDATE {prefix}_head SET total_count = seq, horizon_version = horizon_version + 1, schema_version = 2
WHERE id = 1 AND schema_version = 1 AND EXISTS (SELECT 1 FROM information_schema.columns
  WHERE table_schema = DATABASE() AND table_name = '{prefix}_messages' AND extra = 'auto_increment');
