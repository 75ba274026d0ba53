-- The head row gets the settled mark: seq, with the totals up to it.
ALTER TABLE {prefix}_head
  ADD COLUMN total_count    BIGINT NOT NULL DEFAULT 0,
  ADD COLUMN last_removed   BIGINT NOT NULL DEFAULT 0,
  ADD COLUMN retired_topics BIGINT NOT NULL DEFAULT 0,
  ADD COLUMN retired_seq    BIGINT NOT NULL DEFAULT 0;

-- The rows of one transaction share a number.
ALTER TABLE {prefix}_staged
  ADD COLUMN tx BIGINT,
  ADD KEY {prefix}_staged_tx (tx, seq),
  ADD KEY {prefix}_staged_id (id);

UPDATE {prefix}_head h
JOIN (SELECT seq, appended_us, total_size FROM {prefix}_messages ORDER BY seq DESC LIMIT 1) m ON m.seq > h.seq
SET h.appended_us = m.appended_us, h.total_size = m.total_size, h.seq = m.seq
WHERE h.id = 1;

-- Without total_size, a process of format 1 can neither append nor read.
-- This copies the table. A store does that in short steps, beside the running processes.
ALTER TABLE {prefix}_messages MODIFY seq BIGINT NOT NULL AUTO_INCREMENT, DROP COLUMN total_size;

-- One row, which appends lock in shared mode. While removed_seq is set, the last message
-- may have been deleted, and the next append does not trust AUTO_INCREMENT.
CREATE TABLE IF NOT EXISTS {prefix}_lock (
  id          INT NOT NULL PRIMARY KEY,
  removed_seq BIGINT
) ENGINE = InnoDB;

-- The row may be left from before a restore.
INSERT INTO {prefix}_lock (id, removed_seq) VALUES (1, 0)
ON DUPLICATE KEY UPDATE removed_seq = COALESCE(removed_seq, 0);

-- Format 1 has no holes, so its count is its last Seq. The new horizon version
-- fails an eviction that a process of format 1 has begun.
-- The last condition is for a client that has gone on after an error.
UPDATE {prefix}_head SET total_count = seq, horizon_version = horizon_version + 1, schema_version = 2
WHERE id = 1 AND schema_version = 1 AND EXISTS (SELECT 1 FROM information_schema.columns
  WHERE table_schema = DATABASE() AND table_name = '{prefix}_messages' AND extra = 'auto_increment');
