package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/store/contract"
)

// positionColumns has seq last, because MySQL lets later assignments see earlier ones.
const positionColumns = "excused, latest, compacted, seq"

func positionValues(p contract.Position) []int64 {
	return []int64{p.Excused, p.Latest, p.Compacted, p.Seq}
}

// groupRow is a row of any of a group's three tables.
type groupRow struct {
	name           string
	part           int // a partition's number, consumerRow or memberRow
	id, text, term string
	// numbers has, for a consumerRow, Redriven, SeekTo, SeekHead, Revision, Edits and the database's clock.
	// For the other rows it has the positionColumns, and then for a memberRow the end of the lease.
	numbers [6]int64
}

const (
	consumerRow = -2
	memberRow   = -1
)

func (r groupRow) group() contract.Group {
	n := r.numbers
	return contract.Group{
		Name: r.name, Definition: r.text,
		Redriven: n[0], SeekTo: n[1], SeekHead: n[2], Revision: n[3], Edits: n[4], Now: fromMicros(n[5]),
	}
}

func (r groupRow) member() contract.Member {
	return contract.Member{ID: r.id, Role: r.text, Term: r.term, Expires: fromMicros(r.numbers[4]), Position: r.position()}
}

func (r groupRow) position() contract.Position {
	return contract.Position{Excused: r.numbers[0], Latest: r.numbers[1], Compacted: r.numbers[2], Seq: r.numbers[3]}
}

// Groups implements [contract.Ledger], in one statement so that the parts agree.
func (s *Store) Groups(ctx context.Context, name string) (groups []contract.Group, err error) {
	b := s.build()
	for i, part := range []string{
		"SELECT name, -2, name, definition, name, redriven, seek_to, seek_head, revision, edits, " + s.now() + " FROM " + s.cfg.Consumers,
		"SELECT name, -1, member_id, role, term, " + positionColumns + ", expires_us, 0 FROM " + s.cfg.Members,
		"SELECT name, part, owner, owner, owner, " + positionColumns + ", 0, 0 FROM " + s.cfg.Positions,
	} {
		if i > 0 {
			b.sql(" UNION ALL ")
		}
		b.sql(part)
		if name != "" {
			b.named(name)
		}
	}
	rows, err := queryAll(ctx, s, b.done(), func(rows *sql.Rows) (r groupRow, err error) {
		n := &r.numbers
		err = rows.Scan(&r.name, &r.part, &r.id, &r.text, &r.term, &n[0], &n[1], &n[2], &n[3], &n[4], &n[5])
		return r, err
	})
	slices.SortFunc(rows, func(a, b groupRow) int {
		return cmp.Or(strings.Compare(a.name, b.name), a.part-b.part, strings.Compare(a.id, b.id))
	})
	for _, r := range rows {
		last := len(groups) - 1
		switch {
		case r.part == consumerRow:
			groups = append(groups, r.group())
		case last < 0 || groups[last].Name != r.name: // a row that has outlived its consumer
		case r.part == memberRow:
			groups[last].Members = append(groups[last].Members, r.member())
		default:
			groups[last].Partitions = append(groups[last].Partitions, contract.Partition{Position: r.position(), Owner: r.id})
		}
	}
	return groups, err
}

func (s *Store) openBook(ctx context.Context, name string) (*book, error) {
	groups, err := s.Groups(ctx, name)
	if err != nil {
		return nil, err
	}
	if len(groups) > 0 {
		return &book{Store: s, ctx: ctx, group: groups[0]}, nil
	}
	var now int64
	err = s.queryRow(ctx, s.build("SELECT ", s.now()).done(), &now)
	return &book{Store: s, ctx: ctx, group: contract.Group{Name: name, Now: fromMicros(now)}}, err
}

// View implements [contract.Ledger].
func (s *Store) View(ctx context.Context, name string, look func(contract.Book) error) error {
	b, err := s.openBook(ctx, name)
	if err != nil {
		return err
	}
	return look(b)
}

// Update implements [contract.Ledger]. It rides out the deadlocks that are normal between processes.
func (s *Store) Update(ctx context.Context, name string, change func(contract.Book) error) (err error) {
	for try := range retry.Database.Tries(ctx) {
		err = s.transact(ctx, func(ctx context.Context, tx Querier) error { return s.within(tx).update(ctx, name, change) })
		if try == maxTries || !errors.Is(err, contract.ErrUnavailable) && !errors.Is(err, contract.ErrDuplicateID) {
			break
		}
	}
	return err
}

// update runs in a transaction. Its first statement changes nothing, and locks the consumer's row.
func (s *Store) update(ctx context.Context, name string, change func(contract.Book) error) error {
	locking := s.build("UPDATE ", s.engine.UpdateByKey(s.cfg.Consumers), " SET redriven = redriven").named(name)
	if err := execAll(ctx, s.via, locking); err != nil {
		return err
	}
	b, err := s.openBook(ctx, name)
	if err != nil {
		return err
	}
	old := b.group
	old.Partitions, old.Members = slices.Clone(old.Partitions), slices.Clone(old.Members)
	if err := change(b); err != nil {
		return cmp.Or(b.failure, error(notOfDatabase{err}))
	}
	if b.group.Definition == "" {
		return execAll(ctx, s.via, s.deletingGroup(name)...)
	}
	writes := slices.Concat(s.storingConsumer(old, b.group), s.storingMembers(old, b.group), s.storingPartitions(old, b.group))
	return execAll(ctx, s.via, writes...)
}

func (s *Store) deletingGroup(name string) (writes []*builder) {
	for _, table := range []string{s.cfg.Consumers, s.cfg.Members, s.cfg.Positions, s.cfg.Acks, s.cfg.Deliveries} {
		writes = append(writes, s.build(s.engine.DeleteFrom(table)).named(name))
	}
	return writes
}

// assign writes each of the columns, a comma-separated list, with its value.
func (b *builder) assign(columns string, values []int64) *builder {
	for i, column := range strings.Split(columns, ", ") {
		b.sql(", ", column, " = ").bound(values[i])
	}
	return b
}

func (s *Store) storingConsumer(old, g contract.Group) []*builder {
	const columns = "redriven, seek_to, seek_head, revision, edits"
	numbersOf := func(g contract.Group) []int64 { return []int64{g.Redriven, g.SeekTo, g.SeekHead, g.Revision, g.Edits} }
	switch {
	case old.Definition == "":
		b := s.build("INSERT INTO ", s.cfg.Consumers, " (name, definition, ", columns, ") VALUES (")
		return []*builder{b.value(g.Name).sql(",").value(g.Definition).sql(",", list(numbersOf(g)), ")")}
	case old.Definition != g.Definition || !slices.Equal(numbersOf(old), numbersOf(g)):
		b := s.build("UPDATE ", s.engine.UpdateByKey(s.cfg.Consumers), " SET definition = ").value(g.Definition)
		return []*builder{b.assign(columns, numbersOf(g)).named(g.Name)}
	}
	return nil
}

func (s *Store) storingMembers(old, g contract.Group) (writes []*builder) {
	const columns = "expires_us, " + positionColumns
	before := map[string]contract.Member{}
	for _, m := range old.Members {
		before[m.ID] = m
	}
	for _, m := range g.Members {
		numbers := append([]int64{m.Expires.UnixMicro()}, positionValues(m.Position)...)
		if was, existed := before[m.ID]; !existed {
			b := s.build("INSERT INTO ", s.cfg.Members, " (name, member_id, role, term, ", columns, ") VALUES (").value(g.Name)
			writes = append(writes, b.sql(",").value(m.ID).sql(",").value(m.Role).sql(",").value(m.Term).sql(",", list(numbers), ")"))
		} else if was != m {
			b := s.build("UPDATE ", s.engine.UpdateByKey(s.cfg.Members), " SET role = ").value(m.Role).sql(", term = ").value(m.Term)
			writes = append(writes, b.assign(columns, numbers).named(g.Name).sql(" AND member_id = ").value(m.ID))
		}
		delete(before, m.ID)
	}
	for id := range before {
		writes = append(writes, s.build(s.engine.DeleteFrom(s.cfg.Members)).named(g.Name).sql(" AND member_id = ").value(id))
	}
	return writes
}

// storingPartitions updates in one statement the partitions that have become equal, as most do.
func (s *Store) storingPartitions(old, g contract.Group) (writes []*builder) {
	changed := map[contract.Partition][]int{}
	adding := s.build("INSERT INTO ", s.cfg.Positions, " (name, owner, part, ", positionColumns, ") VALUES ")
	for i, p := range g.Partitions {
		switch {
		case i >= len(old.Partitions):
			if i > len(old.Partitions) {
				adding.sql(",")
			}
			adding.sql("(").value(g.Name).sql(",").value(p.Owner).sql(",").number(int64(i)).sql(",", list(positionValues(p.Position)), ")")
		case p != old.Partitions[i]:
			changed[p] = append(changed[p], i)
		}
	}
	for p, parts := range changed {
		b := s.build("UPDATE ", s.engine.UpdateByKey(s.cfg.Positions), " SET owner = ").value(p.Owner)
		writes = append(writes, b.assign(positionColumns, positionValues(p.Position)).named(g.Name).sql(" AND part IN (", list(parts), ")"))
	}
	switch {
	case len(g.Partitions) > len(old.Partitions):
		writes = append(writes, adding)
	case len(g.Partitions) < len(old.Partitions):
		deleting := s.build(s.engine.DeleteFrom(s.cfg.Positions)).named(g.Name)
		writes = append(writes, deleting.sql(" AND part >= ").number(int64(len(g.Partitions))))
	}
	return writes
}

// Pulses implements [contract.Ledger].
func (s *Store) Pulses(ctx context.Context) (map[string]contract.Pulse, error) {
	b := s.build("SELECT name, revision, ", s.now(), ", (SELECT MIN(expires_us) FROM ", s.cfg.Members, " m WHERE m.name = c.name), ",
		"(SELECT due_us FROM ", s.cfg.Deliveries, " d", s.engine.UseIndex(s.dueIndex()), " WHERE d.name = c.name AND state = ")
	b.number(int64(contract.Due)).sql(" ORDER BY due_us LIMIT 1) FROM ", s.cfg.Consumers, " c")
	pulses := map[string]contract.Pulse{}
	_, err := queryAll(ctx, s, b.done(), func(rows *sql.Rows) (name string, err error) {
		var p contract.Pulse
		var now int64
		var expires, due sql.Null[int64]
		err = rows.Scan(&name, &p.Revision, &now, &expires, &due)
		p.HasExpired = expires.Valid && expires.V <= now
		if due.Valid {
			p.DueIn = new(fromMicros(due.V).Sub(fromMicros(now)))
		}
		pulses[name] = p
		return name, err
	})
	return pulses, err
}

// LowestPosition implements [contract.Ledger].
func (s *Store) LowestPosition(ctx context.Context) (int64, bool, error) {
	b := s.build("SELECT MIN(CASE WHEN m.seq > p.seq THEN m.seq ELSE p.seq END) FROM ", s.cfg.Positions, " p LEFT JOIN ", s.cfg.Members,
		" m ON m.name = p.name AND m.member_id = p.owner")
	var lowest sql.Null[int64]
	err := s.queryRow(ctx, b.done(), &lowest)
	return lowest.V, lowest.Valid, err
}

// microsOf stores the zero time as 0.
func microsOf(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
}
