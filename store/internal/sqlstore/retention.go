package sqlstore

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/evict"
)

var _ evict.TopicReader = (*Store)(nil)

// State implements [evict.Store].
func (s *Store) State(ctx context.Context) (st evict.State, err error) {
	err = s.reading(ctx, func(ctx context.Context, on *Store) error {
		st, err = on.state(ctx)
		return err
	})
	if st.Replica && s.via == nil && s.fallback == nil { // a caller's transaction must not wait for this
		s.engine.Reconnect(ctx)
	}
	return st, err
}

// state takes the last message for the tip, since appends need not write the head
// row, or the copy that SaveHorizon left there if that message has been deleted.
func (s *Store) state(ctx context.Context) (evict.State, error) {
	now := s.engine.Now()
	if now == "" {
		now = "NULL"
	}
	b := s.build(`SELECT h.log_id, h.horizon_version, h.floor_seq, h.topic_floors, h.expired_count, h.expired_size, `,
		TipColumns, `, `, now, `, `, s.engine.ReadOnly(),
		`, (SELECT MIN(seq) FROM `, s.cfg.Staged, `), (SELECT MAX(seq) FROM `, s.cfg.Staged, `) FROM `, s.cfg.TipSource(), ` LIMIT 1`)
	var st evict.State
	var floors []byte
	var appended int64
	var clock, firstStaged, lastStaged sql.Null[int64]
	h := &st.Horizon
	err := s.queryHead(ctx, b.done(), &st.LogID, &h.Version, &h.Floor, &floors, &h.Count, &h.Bytes,
		&st.Head, &appended, &st.Total, &clock, &st.Replica, &firstStaged, &lastStaged)
	if err != nil {
		return evict.State{}, err
	}
	st.Staged, st.FirstStaged, st.LastStaged = firstStaged.Valid, firstStaged.V, lastStaged.V
	s.sighted(st.Head)
	if st.Appended, st.Now = fromMicros(appended), fromMicros(clock.V); !clock.Valid {
		st.Now = time.Now().UTC()
	}
	if err := json.Unmarshal(floors, &h.Topics); err != nil {
		return evict.State{}, fmt.Errorf("%s.topic_floors: %w", s.cfg.Head, err)
	}
	return st, nil
}

// TipColumns selects the tip's seq, appended_us and total_size from [Tables.TipSource].
const TipColumns = "COALESCE(m.seq, h.seq), COALESCE(m.appended_us, h.appended_us), COALESCE(m.total_size, h.total_size)"

// TipSource joins the head row, h, with the last message, m, if that is newer.
func (t Tables) TipSource() string {
	return t.Head + " h LEFT JOIN " + t.Messages + " m ON m.seq = (SELECT MAX(seq) FROM " + t.Messages + ") AND m.seq > h.seq WHERE h.id = 1"
}

// SaveHorizon implements [evict.Store].
func (s *Store) SaveHorizon(ctx context.Context, st evict.State) (bool, error) {
	h := st.Horizon
	floors, err := json.Marshal(h.Topics)
	if err != nil {
		return false, err
	}
	b := s.settingHead(st, floors).sql(" WHERE id = 1 AND horizon_version = ").number(h.Version - 1).sql(" AND log_id = ").value(st.LogID)
	n, err := s.execRepeatable(ctx, b.done())
	return n == 1, err
}

func (s *Store) settingHead(st evict.State, floors []byte) *builder {
	h := st.Horizon
	return s.build("UPDATE ", s.cfg.Head, " SET horizon_version = ").number(h.Version).
		sql(", floor_seq = ").number(h.Floor).sql(", topic_floors = ").value(string(floors)).
		sql(", expired_count = ").number(h.Count).sql(", expired_size = ").number(h.Bytes).
		raise("seq", st.Head).raise("appended_us", st.Appended.UnixMicro()).raise("total_size", st.Total)
}

// raise never lowers a column: on PostgreSQL appends advance the tip too.
func (b *builder) raise(column string, to int64) *builder {
	return b.sql(", ", column, " = CASE WHEN ", column, " < ").number(to).sql(" THEN ").number(to).sql(" ELSE ", column, " END")
}

// Entries implements [evict.Store].
func (s *Store) Entries(ctx context.Context, topic string, after, through int64, limit int) ([]evict.Entry, error) {
	return queryAll(ctx, s, s.selectEntries(topic, after, through, limit), scanEntry)
}

// TopicEntries implements [evict.TopicReader].
func (s *Store) TopicEntries(ctx context.Context, ranges []evict.TopicRange, through int64) (all []evict.Entry, err error) {
	for chunk := range slices.Chunk(ranges, maxBranches) {
		b := s.build()
		for i, r := range chunk {
			if i > 0 {
				b.sql(" UNION ALL ")
			}
			b.sql("SELECT * FROM (").include(s.selectEntries(r.Topic, r.After, through, r.Limit)).sql(") k")
		}
		entries, err := queryAll(ctx, s, b.done(), scanEntry)
		if err != nil {
			return nil, err
		}
		all = append(all, entries...)
	}
	return all, nil
}

func (s *Store) selectEntries(topic string, after, through int64, limit int) statement {
	b := s.build("SELECT seq, topic, size, appended_us FROM ", s.cfg.Messages)
	if topic == "" {
		b.sql(s.engine.UseIndex(""), " WHERE ")
	} else {
		b.sql(s.engine.UseIndex(s.topicIndex()), " WHERE topic = ").value(topic).sql(" AND ")
	}
	return b.between(after, through).ordered(false, limit).done()
}

func scanEntry(rows *sql.Rows) (e evict.Entry, err error) {
	var appended int64
	err = rows.Scan(&e.Seq, &e.Topic, &e.Size, &appended)
	e.Appended = fromMicros(appended)
	return e, err
}

// Delete implements [evict.Store].
func (s *Store) Delete(ctx context.Context, seqs []int64) (deleted int64, err error) {
	for chunk := range slices.Chunk(seqs, listChunk) {
		b := s.build("DELETE FROM ", s.cfg.Messages, " WHERE ")
		if first, last := chunk[0], chunk[len(chunk)-1]; last-first == int64(len(chunk)-1) {
			b.between(first-1, last)
		} else {
			b.inSeqs(chunk)
		}
		n, err := s.execRepeatable(ctx, b.done())
		if deleted += n; err != nil {
			return deleted, err
		}
	}
	return deleted, nil
}

// probes is the number of Seqs that one round of SeqBefore tries.
const probes = 15

// SeqBefore implements [kfka.MessageStore]. The time of appending never
// decreases along the primary key, so a search there replaces an index that
// every append would have to pay for.
func (s *Store) SeqBefore(ctx context.Context, t time.Time) (int64, error) {
	var first, last sql.Null[int64]
	bounds := s.build("SELECT (SELECT MIN(seq) FROM ", s.cfg.Messages, "), (SELECT MAX(seq) FROM ", s.cfg.Messages, ")")
	if err := s.queryRow(ctx, bounds.done(), &first, &last); err != nil {
		return 0, err
	}
	// Rows up to low are earlier than t; rows above high are not.
	low, high := max(first.V-1, 0), last.V
	for low < high {
		step := (high-low)/(probes+1) + 1
		var seqs []int64
		b := s.build("SELECT 0")
		for seq := low + step; seq <= high && len(seqs) < probes; seq += step {
			seqs = append(seqs, seq)
			b.sql(" + COALESCE((SELECT CASE WHEN appended_us < ").number(t.UnixMicro()).sql(" THEN 1 END FROM ", s.cfg.Messages, " WHERE seq >= ").
				number(seq).sql(" ORDER BY seq LIMIT 1), 0)")
		}
		var earlier int
		if err := s.queryRow(ctx, b.done(), &earlier); err != nil {
			return 0, err
		}
		if earlier > 0 {
			low = seqs[earlier-1]
		}
		if earlier < len(seqs) {
			high = seqs[earlier] - 1
		}
	}
	return low, nil
}
