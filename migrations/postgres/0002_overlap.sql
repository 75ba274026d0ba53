-- The head row gets the settled mark, which is seq with the totals up to it, and as
-- JSON the retention policy and the marks of erasure and compaction.
ALTER TABLE {prefix}_head
  ADD COLUMN IF NOT EXISTS total_count BIGINT NOT NULL DEFAULT 0,
  ADD COLUMN IF NOT EXISTS policy      TEXT COLLATE "C",
  ADD COLUMN IF NOT EXISTS marks       TEXT COLLATE "C";

-- The rows of one transaction share a number.
ALTER TABLE {prefix}_staged
  ADD COLUMN IF NOT EXISTS tx          BIGINT,
  ADD COLUMN IF NOT EXISTS msg_key     TEXT COLLATE "C" NOT NULL DEFAULT '',
  ADD COLUMN IF NOT EXISTS key_version BIGINT NOT NULL DEFAULT 0,
  ADD COLUMN IF NOT EXISTS tombstone   SMALLINT NOT NULL DEFAULT 0;

CREATE INDEX IF NOT EXISTS {prefix}_staged_tx ON {prefix}_staged (tx, seq);

CREATE INDEX IF NOT EXISTS {prefix}_staged_id ON {prefix}_staged (id);

CREATE INDEX IF NOT EXISTS {prefix}_staged_key ON {prefix}_staged (msg_key) WHERE msg_key <> '';

ALTER TABLE {prefix}_rejected
  ADD COLUMN IF NOT EXISTS msg_key     TEXT COLLATE "C" NOT NULL DEFAULT '',
  ADD COLUMN IF NOT EXISTS key_version BIGINT NOT NULL DEFAULT 0,
  ADD COLUMN IF NOT EXISTS tombstone   SMALLINT NOT NULL DEFAULT 0;

ALTER TABLE {prefix}_positions
  ADD COLUMN IF NOT EXISTS latest    BIGINT NOT NULL DEFAULT 0,
  ADD COLUMN IF NOT EXISTS compacted BIGINT NOT NULL DEFAULT 0;

ALTER TABLE {prefix}_consumers
  ADD COLUMN IF NOT EXISTS revision BIGINT NOT NULL DEFAULT 0,
  ADD COLUMN IF NOT EXISTS edits    BIGINT NOT NULL DEFAULT 0;

-- Each process that runs a consumer, with its lease and the position of all its partitions.
CREATE TABLE IF NOT EXISTS {prefix}_members (
  name       TEXT COLLATE "C" NOT NULL,
  member_id  TEXT COLLATE "C" NOT NULL,
  role       TEXT COLLATE "C" NOT NULL,
  term       TEXT COLLATE "C" NOT NULL,
  expires_us BIGINT NOT NULL,
  seq        BIGINT NOT NULL,
  excused    BIGINT NOT NULL,
  latest     BIGINT NOT NULL,
  compacted  BIGINT NOT NULL,
  PRIMARY KEY (name, member_id)
);

CREATE UNIQUE INDEX IF NOT EXISTS {prefix}_members_id ON {prefix}_members (member_id);

-- Sets of messages that a consumer has passed ahead of its position.
CREATE TABLE IF NOT EXISTS {prefix}_acks (
  name     TEXT COLLATE "C" NOT NULL,
  id       BIGINT NOT NULL,
  last_seq BIGINT NOT NULL,
  is_final SMALLINT NOT NULL,
  seqs     TEXT COLLATE "C" NOT NULL,
  PRIMARY KEY (name, id)
);

-- The messages that a consumer has set aside: those that fail, wait behind one, or are dead letters.
CREATE TABLE IF NOT EXISTS {prefix}_deliveries (
  name        TEXT COLLATE "C" NOT NULL,
  seq         BIGINT NOT NULL,
  lane        BIGINT NOT NULL,
  spread      BIGINT NOT NULL,
  order_key   TEXT COLLATE "C" NOT NULL,
  state       SMALLINT NOT NULL,
  due_us      BIGINT NOT NULL,
  holder      TEXT COLLATE "C" NOT NULL,
  tries       BIGINT NOT NULL,
  last_error  TEXT COLLATE "C" NOT NULL,
  since_us    BIGINT NOT NULL,
  size        INT NOT NULL,
  id          TEXT COLLATE "C" NOT NULL,
  topic       TEXT COLLATE "C" NOT NULL,
  type        TEXT COLLATE "C" NOT NULL,
  time_us     BIGINT NOT NULL,
  encoding    TEXT COLLATE "C" NOT NULL,
  properties  TEXT COLLATE "C" NOT NULL,
  payload     BYTEA NOT NULL,
  msg_key     TEXT COLLATE "C" NOT NULL DEFAULT '',
  key_version BIGINT NOT NULL DEFAULT 0,
  tombstone   SMALLINT NOT NULL DEFAULT 0,
  PRIMARY KEY (name, seq)
);

-- With the name first, a planner without statistics would use this to look for Seqs, and read all of a consumer's rows.
CREATE INDEX IF NOT EXISTS {prefix}_deliveries_due ON {prefix}_deliveries (state, name, due_us, seq);

CREATE INDEX IF NOT EXISTS {prefix}_deliveries_lane ON {prefix}_deliveries (lane, state, seq);

-- The last version of each key, under a digest of the topic and the key, which an erasure leaves.
CREATE TABLE IF NOT EXISTS {prefix}_versions (
  digest  TEXT COLLATE "C" NOT NULL PRIMARY KEY,
  version BIGINT NOT NULL
) WITH (fillfactor = 70);

-- Messages that wait for their time. One that has been erased keeps only its ID, and has no time.
CREATE TABLE IF NOT EXISTS {prefix}_scheduled (
  seq         BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  due_us      BIGINT,
  size        INT NOT NULL,
  id          TEXT COLLATE "C" NOT NULL,
  topic       TEXT COLLATE "C" NOT NULL,
  type        TEXT COLLATE "C" NOT NULL,
  time_us     BIGINT NOT NULL,
  encoding    TEXT COLLATE "C" NOT NULL,
  properties  TEXT COLLATE "C" NOT NULL,
  payload     BYTEA NOT NULL,
  msg_key     TEXT COLLATE "C" NOT NULL DEFAULT '',
  key_version BIGINT NOT NULL DEFAULT 0,
  tombstone   SMALLINT NOT NULL DEFAULT 0
);

CREATE UNIQUE INDEX IF NOT EXISTS {prefix}_scheduled_id ON {prefix}_scheduled (id);

CREATE INDEX IF NOT EXISTS {prefix}_scheduled_due ON {prefix}_scheduled (due_us, seq);

CREATE INDEX IF NOT EXISTS {prefix}_scheduled_key ON {prefix}_scheduled (msg_key) WHERE msg_key <> '';

ALTER TABLE {prefix}_messages
  ADD COLUMN IF NOT EXISTS msg_key     TEXT COLLATE "C" NOT NULL DEFAULT '',
  ADD COLUMN IF NOT EXISTS key_version BIGINT NOT NULL DEFAULT 0,
  ADD COLUMN IF NOT EXISTS tombstone   SMALLINT NOT NULL DEFAULT 0;

-- On a large table a store builds these two beside the running processes.
CREATE INDEX IF NOT EXISTS {prefix}_messages_key ON {prefix}_messages (msg_key, seq) WHERE msg_key <> '';

CREATE INDEX IF NOT EXISTS {prefix}_messages_topic_key ON {prefix}_messages (topic, msg_key, seq) WHERE msg_key <> '';

-- Without total_size, a process of format 1 can neither append nor read.
DO $do$
DECLARE
  who text;
  privilege text;
BEGIN
  LOCK TABLE {prefix}_messages;
  IF pg_get_serial_sequence('{prefix}_messages', 'seq') IS NOT NULL THEN
    RETURN;
  END IF;
  ALTER TABLE {prefix}_messages DROP COLUMN total_size,
    ALTER seq ADD GENERATED BY DEFAULT AS IDENTITY (SEQUENCE NAME {prefix}_messages_seq);
  -- Without its leases, a consumer of format 1 can take no partition.
  DROP TABLE IF EXISTS {prefix}_leases;
  -- This draws n consecutive numbers, and returns the first. A counter that is not beyond seen is checked.
  CREATE OR REPLACE FUNCTION {prefix}_reserve(counter regclass, messages regclass, head regclass, seen bigint, n bigint)
  RETURNS bigint LANGUAGE plpgsql AS $function$
  DECLARE
    first bigint;
    locked text; -- an assignment costs less than PERFORM
  BEGIN
    -- A barrier takes this lock exclusively, to wait for every append in flight.
    locked := pg_advisory_xact_lock_shared(counter::oid::int, 1);
    -- A second lock guards the counter. Rolling this block back frees it, and leaves the counter as it is.
    BEGIN
      IF NOT pg_try_advisory_xact_lock(counter::oid::int, 2) THEN
        -- Under contention single numbers are drawn side by side, since a queue would cost more than the append.
        IF n = 1 AND pg_sequence_last_value(counter) >= seen THEN
          locked := pg_advisory_xact_lock_shared(counter::oid::int, 2);
          first := nextval(counter);
          RAISE SQLSTATE 'KFKA0';
        END IF;
        locked := pg_advisory_xact_lock(counter::oid::int, 2);
      END IF;
      first := nextval(counter);
      -- The counter can be behind after this migration, a copy of the log or logical replication.
      IF first <= seen THEN
        EXECUTE format('SELECT GREATEST($1, (SELECT MAX(seq) FROM %s) + 1, (SELECT seq FROM %s) + 1)', messages, head)
          INTO first USING first;
      END IF;
      -- This also logs the exact value. After nextval alone, a crash skips up to 32 numbers.
      first := setval(counter, first + n - 1) - n + 1;
      RAISE SQLSTATE 'KFKA0';
    EXCEPTION WHEN SQLSTATE 'KFKA0' THEN
      RETURN first;
    END;
  END
  $function$;
  -- Each role may do with the new tables what it may with the messages. Whoever may append may draw numbers.
  FOR who, privilege IN
    SELECT CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, privilege_type
    FROM pg_class, aclexplode(COALESCE(relacl, acldefault('r', relowner)))
    WHERE oid = '{prefix}_messages'::regclass AND privilege_type IN ('SELECT', 'INSERT', 'UPDATE', 'DELETE')
  LOOP
    EXECUTE format('GRANT %s ON {prefix}_versions, {prefix}_scheduled, {prefix}_members, {prefix}_acks, {prefix}_deliveries TO %s',
      privilege, who);
    IF privilege = 'INSERT' THEN
      EXECUTE format('GRANT USAGE, UPDATE ON SEQUENCE {prefix}_messages_seq TO %s', who);
      EXECUTE format('GRANT EXECUTE ON FUNCTION {prefix}_reserve TO %s', who);
    END IF;
  END LOOP;
END
$do$;

-- Format 1 has no holes, so its count is its last Seq. The new horizon version
-- fails an eviction that a process of format 1 has begun.
-- The last condition is for a client that has gone on after an error.
UPDATE {prefix}_head SET total_count = seq, horizon_version = horizon_version + 1, schema_version = 2
WHERE id = 1 AND schema_version = 1 AND pg_get_serial_sequence('{prefix}_messages', 'seq') IS NOT NULL;
