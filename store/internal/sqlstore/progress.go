package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kfka-go/eventlog/store/contract"
)

// savedAtOnce keeps a statement below SQLite's limit on the depth of an expression.
const savedAtOnce = 400

// Save implements [contract.Ledger].
func (s *Store) Save(ctx context.Context, all []contract.Progress) (fenced []string, err error) {
	for chunk := range slices.Chunk(all, savedAtOnce) {
		var gone []string
		err := repeat(ctx, func() (err error) {
			gone, err = s.save(ctx, chunk)
			return err
		})
		if err != nil {
			return nil, err
		}
		fenced = append(fenced, gone...)
	}
	return fenced, nil
}

// save needs a transaction only for acks.
func (s *Store) save(ctx context.Context, all []contract.Progress) (fenced []string, err error) {
	if !slices.ContainsFunc(all, func(p contract.Progress) bool { return p.Ack.Last > 0 }) {
		n, err := s.exec(ctx, s.saving(all))
		if err != nil || n == int64(len(all)) {
			return nil, err
		}
		return s.absent(ctx, all)
	}
	err = s.transact(ctx, func(ctx context.Context, tx Querier) error {
		if _, err := s.saving(all).exec(ctx, tx); err != nil {
			return err
		}
		fenced, err = s.within(tx).absent(ctx, all)
		if err != nil {
			return err
		}
		return s.addAcks(ctx, tx, slices.DeleteFunc(slices.Clone(all), func(p contract.Progress) bool {
			return p.Ack.Last == 0 || slices.Contains(fenced, p.Member)
		}))
	})
	return fenced, err
}

// saving groups the members that have the same lease or position, as the consumers of one process mostly do.
func (s *Store) saving(all []contract.Progress) statement {
	var names []string
	byLease, byPosition := map[time.Duration][]string{}, map[contract.Position][]string{}
	for _, p := range all {
		names = append(names, p.Name)
		byLease[p.Lease] = append(byLease[p.Lease], p.Member)
		if p.Position.Seq > 0 {
			byPosition[p.Position] = append(byPosition[p.Position], p.Term)
		}
	}
	b := s.build("UPDATE ", s.engine.UpdateByKey(s.cfg.Members), " SET expires_us = ", s.now(), " + CASE")
	for lease, members := range byLease {
		b.sql(" WHEN ").inValues("member_id", members).sql(" THEN ").number(lease.Microseconds())
	}
	b.sql(" END")
	for i, column := range strings.Split(positionColumns, ", ") {
		if len(byPosition) == 0 {
			break
		}
		b.sql(", ", column, " = CASE")
		for pos, terms := range byPosition {
			b.sql(" WHEN seq < ").bound(pos.Seq).sql(" AND ").inValues("term", terms).sql(" THEN ").bound(positionValues(pos)[i])
		}
		b.sql(" ELSE ", column, " END")
	}
	return b.sql(" WHERE ").inValues("name", names).sql(" AND ").inValues("member_id", membersOf(all)).done()
}

func membersOf(all []contract.Progress) (ids []string) {
	for _, p := range all {
		ids = append(ids, p.Member)
	}
	return ids
}

// absent returns the IDs of the members that do not exist.
func (s *Store) absent(ctx context.Context, all []contract.Progress) ([]string, error) {
	ids := membersOf(all)
	b := s.build("SELECT member_id FROM ", s.cfg.Members, " WHERE ").inValues("member_id", ids)
	found, err := queryAll(ctx, s, b.done(), scanOne[string])
	return slices.DeleteFunc(ids, func(id string) bool { return slices.Contains(found, id) }), err
}

// addAcks passes over the acks that an earlier try has stored.
func (s *Store) addAcks(ctx context.Context, tx Querier, all []contract.Progress) error {
	if len(all) == 0 {
		return nil
	}
	b := s.build("INSERT INTO ", s.cfg.Acks, " (name, seqs, id, last_seq, is_final) VALUES ")
	for i, p := range all {
		if i > 0 {
			b.sql(",")
		}
		var final int64
		if p.Ack.Final {
			final = 1
		}
		b.sql("(").value(p.Name).sql(",").value(p.Ack.Seqs).sql(",").arg(p.Ack.ID).sql(",").arg(p.Ack.Last).sql(",").arg(final).sql(")")
	}
	clause, offered := s.engine.Upsert("name, id", "last_seq")
	return execAll(ctx, tx, b.sql(clause, "last_seq = ", offered))
}

// transactor implements [contract.Transactor].
type transactor struct{ *Store }

// errWorkFailed stands in for the error of a handler. An engine that saw the
// real error could take it for its database's, by its text or by what it wraps.
var errWorkFailed = errors.New("the work in the transaction failed")

func (s transactor) Transact(ctx context.Context, p contract.Progress, work func(*sql.Tx) error) error {
	var workErr error
	isCommitting := false
	err := s.writing(ctx, func() error {
		return s.engine.Lend(ctx, p.Lease, func(tx *sql.Tx) error {
			guest := s.asGuest(tx)
			err := inOneTransaction(ctx, guest, func() error {
				workErr = work(tx)
				return workErr
			})
			if err == nil {
				err = s.acknowledge(ctx, guest, p)
			}
			isCommitting = err == nil
			return err
		})
	})
	if workErr != nil {
		return workErr
	}
	return narrowOutcome(err, isCommitting)
}

// inOneTransaction fails with [sql.ErrTxDone] if a statement of work has ended the transaction, as a ROLLBACK
// does, and on MySQL a deadlock or DDL. The ack would then be stored whatever had become of the writes.
func inOneTransaction(ctx context.Context, tx Querier, work func() error) error {
	if _, err := tx.ExecContext(ctx, "SAVEPOINT kfka_handler"); err != nil {
		return err
	}
	if work() != nil {
		return notOfDatabase{errWorkFailed}
	}
	_, err := tx.ExecContext(ctx, "RELEASE SAVEPOINT kfka_handler")
	if err == nil {
		return nil
	}
	if _, probeErr := tx.ExecContext(ctx, "SELECT 1"); probeErr == nil { // so only the savepoint is gone
		return notOfDatabase{sql.ErrTxDone}
	}
	return err
}

// Idler is an Engine that can limit how long a caller's transaction lies idle.
type Idler interface {
	LimitIdling(ctx context.Context, tx Querier, idle time.Duration) error
}

func (s transactor) Finish(ctx context.Context, tx contract.Tx, p contract.Progress, work func() error) error {
	var workErr error
	isCommitting := false
	err := s.writing(ctx, func() error {
		caller, err := s.join(ctx, tx)
		if idler, ok := s.engine.(Idler); ok && err == nil {
			err = idler.LimitIdling(ctx, caller, p.Lease)
		}
		if err != nil {
			return err
		}
		err = inOneTransaction(ctx, caller, func() error {
			workErr = work()
			return workErr
		})
		if err != nil {
			return err
		}
		if err := s.acknowledge(ctx, caller, p); err != nil {
			return err
		}
		isCommitting = true
		return tx.Commit()
	})
	if workErr != nil {
		return workErr
	}
	return narrowOutcome(err, isCommitting)
}

// narrowOutcome turns an unknown outcome into an outage if the commit was never asked for, since nothing was written then.
func narrowOutcome(err error, isCommitting bool) error {
	if errors.Is(err, contract.ErrOutcomeUnknown) && !isCommitting && !errors.Is(err, sql.ErrTxDone) {
		return fmt.Errorf("%w: %s", contract.ErrUnavailable, strings.TrimPrefix(err.Error(), contract.ErrOutcomeUnknown.Error()+": "))
	}
	return err
}

// acknowledge comes last, so that a worker that is frozen in its handler blocks no takeover.
func (s *Store) acknowledge(ctx context.Context, tx Querier, p contract.Progress) error {
	b := s.build("SELECT member_id FROM ", s.cfg.Members, s.engine.UseIndex(s.cfg.Members+"_id"), " WHERE member_id = ").value(p.Member)
	fence := b.sql(" LIMIT 1", s.engine.KeepRow()).done()
	var id string
	err := tx.QueryRowContext(ctx, fence.sql(), fence.args...).Scan(&id)
	if errors.Is(err, sql.ErrNoRows) {
		return notOfDatabase{contract.ErrFenced}
	}
	if err != nil {
		return err
	}
	return s.addAcks(ctx, tx, []contract.Progress{p})
}
