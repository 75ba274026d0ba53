package sqlstore

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/kfka-go/eventlog/store/contract"
)

// State implements [contract.Store].
func (s *Store) State(ctx context.Context) (st contract.State, err error) {
	err = s.reading(ctx, func(ctx context.Context, on *Store) error {
		st, err = on.state(ctx)
		return err
	})
	inCallersTx := s.via != nil || s.fallback != nil // a caller's transaction must not wait for a reconnection
	if err == nil && !inCallersTx && s.replica.shouldReconnect(st.Replica) {
		s.engine.Reconnect(ctx)
	}
	return st, err
}

func (s *Store) state(ctx context.Context) (contract.State, error) {
	now := s.engine.Now()
	if now == "" {
		now = "NULL"
	}
	b := s.build("SELECT log_id, seq, total_count, total_size, appended_us, horizon_version, floor_seq, topic_floors, ",
		"policy, marks, expired_count, expired_size, ", now, ", ", s.engine.ReadOnly(),
		", (SELECT MAX(seq) FROM ", s.cfg.Messages, ")",
		", (SELECT MIN(seq) FROM ", s.cfg.Staged, "), (SELECT MAX(seq) FROM ", s.cfg.Staged, ")",
		", (SELECT MIN(due_us) FROM ", s.cfg.Scheduled, " WHERE due_us IS NOT NULL) FROM ", s.cfg.Head, " WHERE id = 1 LIMIT 1")
	var st contract.State
	var floors, marks []byte
	var policy sql.Null[string]
	var appended int64
	var clock, highest, firstStaged, lastStaged, nextDue sql.Null[int64]
	m, h := &st.Settled, &st.Horizon
	err := s.queryHead(ctx, b.done(), &st.LogID, &m.Seq, &m.Count, &m.Bytes, &appended, &h.Version, &h.Floor, &floors,
		&policy, &marks, &h.Count, &h.Bytes, &clock, &st.Replica, &highest, &firstStaged, &lastStaged, &nextDue)
	if err != nil {
		return contract.State{}, err
	}
	m.Appended = fromMicros(appended)
	st.Last = max(m.Seq, highest.V)
	st.FirstStaged, st.LastStaged = firstStaged.V, lastStaged.V
	if nextDue.Valid {
		st.NextDue = fromMicros(nextDue.V)
	}
	reported := time.Now().UTC()
	if clock.Valid {
		reported = fromMicros(clock.V)
	}
	st.Now = s.clock.trusted(reported)
	st.Jump = reported.Sub(st.Now)
	s.noteProgress(wholeThrough(st))
	h.Policy = policy.V
	if err := json.Unmarshal(floors, &h.Topics); err != nil {
		return contract.State{}, fmt.Errorf("%s.topic_floors: %w", s.cfg.Head, err)
	}
	if marks == nil {
		return st, nil
	}
	if err := json.Unmarshal(marks, &h.Marks); err != nil {
		return contract.State{}, fmt.Errorf("%s.marks: %w", s.cfg.Head, err)
	}
	return st, nil
}

// SaveHorizon implements [contract.Store].
func (s *Store) SaveHorizon(ctx context.Context, st contract.State) (bool, error) {
	b, err := s.settingHorizon(st.Horizon)
	if err != nil {
		return false, err
	}
	for _, field := range markFields(st.Settled) {
		b.sql(", ", field.column, " = CASE WHEN seq < ").number(st.Settled.Seq)
		b.sql(" THEN ").number(field.value).sql(" ELSE ", field.column, " END")
	}
	b.sql(" WHERE id = 1 AND horizon_version = ").number(st.Horizon.Version - 1).sql(" AND log_id = ").value(st.LogID)
	n, err := s.execRepeatable(ctx, b.done())
	return n == 1, err
}

func (s *Store) settingHorizon(h contract.Horizon) (*builder, error) {
	floors, floorsErr := json.Marshal(h.Topics)
	marks, marksErr := json.Marshal(h.Marks)
	return s.build("UPDATE ", s.cfg.Head, " SET horizon_version = ").number(h.Version).
		sql(", floor_seq = ").number(h.Floor).sql(", topic_floors = ").value(string(floors)).
		sql(", policy = ").value(h.Policy).sql(", marks = ").value(string(marks)).
		sql(", expired_count = ").number(h.Count).sql(", expired_size = ").number(h.Bytes), errors.Join(floorsErr, marksErr)
}

type field struct {
	column string
	value  int64
}

// markFields has seq last, because MySQL lets later assignments see earlier ones.
func markFields(m contract.Mark) []field {
	return []field{{"total_count", m.Count}, {"total_size", m.Bytes}, {"appended_us", m.Appended.UnixMicro()}, {"seq", m.Seq}}
}
