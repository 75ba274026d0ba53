-- The head row gets the settled mark: seq, with the totals up to it.
ALTER TABLE {prefix}_head ADD COLUMN total_count INTEGER NOT NULL DEFAULT 0;

ALTER TABLE {prefix}_head ADD COLUMN last_removed INTEGER NOT NULL DEFAULT 0;

ALTER TABLE {prefix}_head ADD COLUMN retired_topics INTEGER NOT NULL DEFAULT 0;

ALTER TABLE {prefix}_head ADD COLUMN retired_seq INTEGER NOT NULL DEFAULT 0;

-- The rows of one transaction share a number.
ALTER TABLE {prefix}_staged ADD COLUMN tx INTEGER;

CREATE INDEX IF NOT EXISTS {prefix}_staged_tx ON {prefix}_staged (tx);

CREATE INDEX IF NOT EXISTS {prefix}_staged_id ON {prefix}_staged (id);

UPDATE {prefix}_head
SET (seq, appended_us, total_size) = (SELECT m.seq, m.appended_us, m.total_size FROM {prefix}_messages m ORDER BY m.seq DESC LIMIT 1)
WHERE seq < (SELECT MAX(seq) FROM {prefix}_messages);

-- Without total_size, a process of format 1 can neither append nor read.
ALTER TABLE {prefix}_messages DROP COLUMN total_size;

-- Format 1 has no holes, so its count is its last Seq. The new horizon version
-- fails an eviction that a process of format 1 has begun.
-- The last condition is for a client that has gone on after an error.
UPDATE {prefix}_head SET total_count = seq, horizon_version = horizon_version + 1, schema_version = 2
WHERE id = 1 AND schema_version = 1 AND NOT EXISTS (SELECT 1 FROM pragma_table_info('{prefix}_messages') WHERE name = 'total_size');
