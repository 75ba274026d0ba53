package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kfka-go/eventlog/store/contract"
)

func (s *Store) now() string {
	if now := s.engine.Now(); now != "" {
		return now
	}
	return strconv.FormatInt(time.Now().UnixMicro(), 10)
}

func (b *builder) named(name string) *builder { return b.sql(" WHERE name = ").value(name) }

func (b *builder) inParts(parts []int) *builder { return b.sql("part IN (", list(parts), ")") }

// Groups implements [contract.Ledger], in one statement so that the parts agree.
func (s *Store) Groups(ctx context.Context, name string) (groups []contract.Group, err error) {
	const definitionRow, leaseRow = -2, -1
	b := s.build()
	for i, part := range []string{
		"SELECT name, -2 AS part, seek_to AS seq, seek_head AS excused, redriven AS latest, 0 AS compacted, definition AS owner FROM " + s.cfg.Consumers + " WHERE 1 = 1",
		"SELECT name, -1, 0, 0, 0, 0, owner FROM " + s.cfg.Leases + " WHERE expires_us > " + s.now(),
		"SELECT name, part, seq, excused, latest, compacted, owner FROM " + s.cfg.Positions + " WHERE 1 = 1",
	} {
		if i > 0 {
			b.sql(" UNION ALL ")
		}
		if b.sql(part); name != "" {
			b.sql(" AND name = ").value(name)
		}
	}
	type row struct {
		name string
		part int
		contract.Partition
	}
	rows, err := queryAll(ctx, s, b.done(), func(rows *sql.Rows) (r row, err error) {
		err = rows.Scan(&r.name, &r.part, &r.Position.Seq, &r.Position.Excused, &r.Position.Latest, &r.Position.Compacted, &r.Owner)
		return r, err
	})
	slices.SortFunc(rows, func(a, b row) int {
		return cmp.Or(strings.Compare(a.name, b.name), a.part-b.part, strings.Compare(a.Owner, b.Owner))
	})
	for _, r := range rows {
		last := len(groups) - 1
		switch {
		case r.part == definitionRow:
			groups = append(groups, contract.Group{Name: r.name, Definition: r.Owner, Redriven: r.Position.Latest, SeekTo: r.Position.Seq, SeekHead: r.Position.Excused})
		case last < 0 || groups[last].Name != r.name: // a lease that outlives its consumer
		case r.part == leaseRow:
			groups[last].Members = append(groups[last].Members, r.Owner)
		default:
			groups[last].Partitions = append(groups[last].Partitions, r.Partition)
		}
	}
	return groups, err
}

// Rewrite implements [contract.Ledger].
func (s *Store) Rewrite(ctx context.Context, name string, change func(*contract.Group) error) error {
	return repeat(ctx, func() error {
		return s.transact(ctx, func(ctx context.Context, tx Querier) error {
			err := execAll(ctx, tx,
				s.build("UPDATE ", s.cfg.Consumers, " SET redriven = redriven").named(name),
				s.build("UPDATE ", s.cfg.Positions, " SET changes = changes + 1").named(name))
			if err != nil {
				return err
			}
			groups, err := s.within(tx).Groups(ctx, name)
			if err != nil {
				return err
			}
			g := append(groups, contract.Group{Name: name})[0]
			before := len(g.Partitions)
			if err := change(&g); err != nil {
				return notOfDatabase{err}
			}
			return execAll(ctx, tx, s.storeGroup(g, len(groups) > 0, before)...)
		})
	})
}

// storeGroup updates rows where it can: one that is deleted and inserted again
// would be missed by a PostgreSQL statement that waits for it.
func (s *Store) storeGroup(g contract.Group, existed bool, partitionsBefore int) (writes []*builder) {
	switch {
	case g.Definition == "":
		for _, table := range []string{s.cfg.Consumers, s.cfg.Positions, s.cfg.Leases} {
			writes = append(writes, s.build("DELETE FROM ", table).named(g.Name))
		}
		return writes
	case existed:
		writes = append(writes,
			s.build("UPDATE ", s.cfg.Consumers, " SET definition = ").value(g.Definition).sql(", redriven = ").number(g.Redriven).
				sql(", seek_to = ").number(g.SeekTo).sql(", seek_head = ").number(g.SeekHead).named(g.Name),
			s.build("DELETE FROM ", s.cfg.Positions).named(g.Name).sql(" AND part >= ").number(int64(len(g.Partitions))))
	default:
		writes = append(writes, s.build("INSERT INTO ", s.cfg.Consumers, " (name, definition, redriven, seek_to, seek_head) VALUES (").
			value(g.Name).sql(",").value(g.Definition).sql(",").sql(list([]int64{g.Redriven, g.SeekTo, g.SeekHead}), ")"))
	}
	for i, p := range g.Partitions {
		if i < partitionsBefore {
			writes = append(writes, s.build("UPDATE ", s.cfg.Positions, " SET seq = ").number(p.Position.Seq).sql(", excused = ").number(p.Position.Excused).
				sql(", latest = ").number(p.Position.Latest).sql(", compacted = ").number(p.Position.Compacted).
				sql(", owner = ").value(p.Owner).named(g.Name).sql(" AND part = ").number(int64(i)))
			continue
		}
		writes = append(writes, s.build("INSERT INTO ", s.cfg.Positions, " (name, part, seq, excused, latest, compacted, owner) VALUES (").value(g.Name).
			sql(",", list([]int64{int64(i), p.Position.Seq, p.Position.Excused, p.Position.Latest, p.Position.Compacted}), ",").value(p.Owner).sql(")"))
	}
	return writes
}

func execAll(ctx context.Context, q Querier, statements ...*builder) error {
	for _, b := range statements {
		if _, err := b.done().exec(ctx, q); err != nil {
			return err
		}
	}
	return nil
}

// Renew implements [contract.Ledger].
func (s *Store) Renew(ctx context.Context, name, owner string, lease time.Duration) error {
	expiry := func() string { return s.now() + " + " + strconv.FormatInt(lease.Microseconds(), 10) }
	if lease > 0 {
		n, err := s.execRepeatable(ctx, s.build("UPDATE ", s.cfg.Leases, " SET expires_us = ", expiry()).named(name).sql(" AND owner = ").value(owner).done())
		if err != nil || n > 0 {
			return err
		}
	}
	// Coming and going also clear away the leases of processes that died.
	tidy := s.build("DELETE FROM ", s.cfg.Leases).named(name).sql(" AND (expires_us <= ", s.now(), " OR owner = ").value(owner).sql(")").done()
	return repeat(ctx, func() error {
		if _, err := s.exec(ctx, tidy); err != nil || lease == 0 {
			return err
		}
		_, err := s.exec(ctx, s.build("INSERT INTO ", s.cfg.Leases, " (name, owner, expires_us) VALUES (").value(name).sql(",").value(owner).sql(",", expiry(), ")").done())
		return err
	})
}

// Claim implements [contract.Ledger].
func (s *Store) Claim(ctx context.Context, name, owner string, partitions []int) error {
	update := func(to string) *builder {
		return s.build("UPDATE ", s.cfg.Positions, " SET changes = changes + 1, owner = ").value(to).named(name)
	}
	release := update("").sql(" AND owner = ").value(owner)
	if len(partitions) > 0 {
		release.sql(" AND NOT ").inParts(partitions)
	}
	if _, err := s.execRepeatable(ctx, release.done()); err != nil || len(partitions) == 0 {
		return err
	}
	take := update(owner).sql(" AND ").inParts(partitions).sql(" AND owner NOT IN (SELECT l.owner FROM ", s.cfg.Leases, " l WHERE l.name = ").value(name).
		sql(" AND l.owner <> ").value(owner).sql(" AND l.expires_us > ", s.now(), ")")
	_, err := s.execRepeatable(ctx, take.done())
	return err
}

// saving counts changes so that MySQL reports every row that it matched. It sets
// excused first, because MySQL lets later assignments see earlier ones.
func (s *Store) saving(p contract.Progress) statement {
	parts := slices.Sorted(maps.Keys(p.Positions))
	b := s.build("UPDATE ", s.engine.UpdateByKey(s.cfg.Positions), " SET changes = changes + 1")
	set := func(column string, value func(contract.Position) int64) {
		b.sql(", ", column, " = CASE")
		for _, part := range parts {
			pos := p.Positions[part]
			b.sql(" WHEN part = ").number(int64(part)).sql(" AND seq < ").number(pos.Seq).sql(" THEN ").number(value(pos))
		}
		b.sql(" ELSE ", column, " END")
	}
	set("excused", func(pos contract.Position) int64 { return pos.Excused })
	set("seq", func(pos contract.Position) int64 { return pos.Seq })
	return b.named(p.Name).sql(" AND ").inParts(parts).sql(" AND owner = ").value(p.Owner).done()
}

// Save implements [contract.Ledger].
func (s *Store) Save(ctx context.Context, p contract.Progress) error {
	n, err := s.execRepeatable(ctx, s.saving(p))
	if err == nil && n != int64(len(p.Positions)) {
		return contract.ErrFenced
	}
	return err
}

// errWorkFailed stands in for the error of SaveWith's work. An engine that saw the
// real one could take it for its database's, by its text or by what it wraps.
var errWorkFailed = errors.New("the work in the transaction failed")

// SaveWith implements [contract.Transactor]. Saving last keeps the positions
// unlocked while work runs, so a frozen worker cannot block a takeover.
func (s *Store) SaveWith(ctx context.Context, p contract.Progress, idle time.Duration, work func(*sql.Tx) error) error {
	var workErr error
	err := s.writing(ctx, func() error {
		return s.engine.Lend(ctx, idle, func(tx *sql.Tx) error {
			workErr = work(tx)
			if workErr != nil {
				return notOfDatabase{errWorkFailed}
			}
			n, err := s.saving(p).exec(ctx, s.asGuest(tx))
			if err == nil && n != int64(len(p.Positions)) {
				return notOfDatabase{contract.ErrFenced}
			}
			return err
		})
	})
	if workErr != nil {
		return workErr
	}
	return err
}

// LowestPosition implements [contract.Ledger].
func (s *Store) LowestPosition(ctx context.Context) (int64, bool, error) {
	var lowest sql.Null[int64]
	err := s.queryRow(ctx, s.build("SELECT MIN(seq) FROM ", s.cfg.Positions).done(), &lowest)
	return lowest.V, lowest.Valid, err
}
