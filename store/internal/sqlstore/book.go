package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"slices"

	"github.com/kfka-go/eventlog/store/contract"
)

// changedAtOnce is low because each row of an UPDATE passes through all branches of a CASE.
const changedAtOnce = 250

// book implements [contract.Book].
type book struct {
	*Store
	ctx   context.Context //nolint:containedctx // a book lives for one call
	group contract.Group
	// failure is the first error of the database, as opposed to an error of the book's user.
	failure error
}

func (b *book) noteFailure(err error) error {
	b.failure = cmp.Or(b.failure, err)
	return err
}

func (b *book) Group() *contract.Group { return &b.group }

func (s *Store) dueIndex() string { return s.cfg.Deliveries + "_due" }

// deliveryColumn holds a part of a delivery besides its message. It has number or text.
type deliveryColumn struct {
	name   string
	number func(*contract.Delivery) int64
	text   func(*contract.Delivery) string
}

var deliveryColumns = []deliveryColumn{
	{name: "lane", number: func(d *contract.Delivery) int64 { return d.Lane }},
	{name: "spread", number: func(d *contract.Delivery) int64 { return d.Spread }},
	{name: "order_key", text: func(d *contract.Delivery) string { return d.OrderKey }},
	{name: "state", number: func(d *contract.Delivery) int64 { return int64(d.State) }},
	{name: "due_us", number: func(d *contract.Delivery) int64 { return microsOf(d.Due) }},
	{name: "holder", text: func(d *contract.Delivery) string { return d.Holder }},
	{name: "tries", number: func(d *contract.Delivery) int64 { return int64(d.Tries) }},
	{name: "last_error", text: func(d *contract.Delivery) string { return d.Error }},
	{name: "since_us", number: func(d *contract.Delivery) int64 { return d.Since.UnixMicro() }},
}

const deliveryList = "lane, spread, order_key, state, due_us, holder, tries, last_error, since_us"

func (c deliveryColumn) write(b *builder, d *contract.Delivery) *builder {
	if c.text != nil {
		return b.value(c.text(d))
	}
	return b.number(c.number(d))
}

func (c deliveryColumn) differs(a, b *contract.Delivery) bool {
	if c.text != nil {
		return c.text(a) != c.text(b)
	}
	return c.number(a) != c.number(b)
}

func scanDelivery(rows *sql.Rows) (d contract.Delivery, err error) {
	var due, since int64
	err = rows.Scan(
		&d.Seq, &d.ID, &d.Topic, &d.Bytes,
		&d.Lane, &d.Spread, &d.OrderKey, &d.State, &due, &d.Holder, &d.Tries, &d.Error, &since, // deliveryList
	)
	if due != 0 {
		d.Due = fromMicros(due)
	}
	d.Since = fromMicros(since)
	return d, err
}

func (b *book) Deliveries(q contract.DeliveryQuery) ([]contract.Delivery, error) {
	index, order := "", "seq"
	isOneState := len(q.States) == 1 && q.Seqs == nil
	switch {
	case q.Lanes != nil:
		index, order = b.cfg.Deliveries+"_lane", "lane, seq"
	case q.ByDue, isOneState && q.States[0] != contract.Due: // in any other state the time is 0
		index, order = b.dueIndex(), "due_us, seq"
	case isOneState:
		index = b.dueIndex()
	}
	query := b.build("SELECT seq, id, topic, size, ", deliveryList, " FROM ", b.cfg.Deliveries, b.engine.UseIndex(index))
	query.named(b.group.Name)
	b.narrow(query, q)
	if isOneState && q.States[0] != contract.Due && q.Lanes == nil {
		query.sql(" AND due_us = 0")
	}
	query.sql(" ORDER BY ", order)
	if q.Limit > 0 {
		query.fragment(b.engine.Limit(q.Limit))
	}
	found, err := queryAll(b.ctx, b.Store, query.done(), scanDelivery)
	return found, b.noteFailure(err)
}

func (b *book) narrow(query *builder, q contract.DeliveryQuery) {
	if q.States != nil {
		query.sql(" AND state IN (", list(q.States), ")")
	}
	if q.Seqs != nil {
		query.among("seq", q.Seqs)
	}
	if q.Lanes != nil {
		query.sql(" AND lane IN (", list(q.Lanes), ")")
	}
	if q.HasFailed {
		query.sql(" AND last_error <> ''")
	}
	if q.After > 0 {
		query.sql(" AND seq > ").bound(q.After)
	}
	if !q.DueBy.IsZero() {
		query.sql(" AND due_us <= ").bound(q.DueBy.UnixMicro())
	}
	if len(q.Partitions) < q.Of {
		query.sql(" AND spread % ").number(int64(q.Of)).sql(" IN (", list(q.Partitions), ")")
	}
	query.include(b.newSearch(contract.Query{Filter: q.Filter}).filter)
}

// among also gives the numbers' range. Without statistics, PostgreSQL would otherwise
// read all of a consumer's rows, and test each against the list.
func (b *builder) among(column string, numbers []int64) *builder {
	b.sql(" AND ", column, " IN (", list(numbers), ")")
	if len(numbers) == 0 {
		return b
	}
	return b.sql(" AND ", column, " BETWEEN ").number(slices.Min(numbers)).sql(" AND ").number(slices.Max(numbers))
}

func (b *book) Records(seqs []int64) (recs []contract.Record, err error) {
	for chunk := range slices.Chunk(seqs, listChunk) {
		query := b.build("SELECT ", recordColumns(b.engine), ", payload FROM ", b.cfg.Deliveries, b.engine.UseIndex("")).named(b.group.Name)
		found, err := queryAll(b.ctx, b.Store, query.among("seq", chunk).done(), newRecordScanner().scan)
		if err != nil {
			return nil, b.noteFailure(err)
		}
		recs = append(recs, found...)
	}
	return recs, nil
}

func (b *book) Counts() (map[contract.DeliveryState]int64, error) {
	counts := map[contract.DeliveryState]int64{}
	query := b.build("SELECT state, COUNT(*) FROM ", b.cfg.Deliveries, b.engine.UseIndex(b.dueIndex())).named(b.group.Name)
	everyState := []contract.DeliveryState{contract.Behind, contract.Due, contract.Held, contract.Dead}
	query.sql(" AND state IN (", list(everyState), ") GROUP BY state")
	_, err := queryAll(b.ctx, b.Store, query.done(), func(rows *sql.Rows) (state contract.DeliveryState, err error) {
		var n int64
		err = rows.Scan(&state, &n)
		counts[state] = n
		return state, err
	})
	return counts, b.noteFailure(err)
}

func (b *book) Add(deliveries []contract.Delivery) error {
	causes, err := b.Causes(b.ctx, contract.SeqsOf(deliveries))
	if err != nil {
		return b.noteFailure(err)
	}
	deliveries = slices.DeleteFunc(slices.Clone(deliveries), func(d contract.Delivery) bool { return causes[d.Seq] == contract.Erased })
	for chunk := range slices.Chunk(deliveries, listChunk) {
		recs, seqs := make([]contract.Record, len(chunk)), make([]int64, len(chunk))
		for i := range chunk {
			recs[i], seqs[i] = chunk[i].Record, chunk[i].Seq
		}
		// In MySQL, deleting rows that do not exist would lock the gaps beside other consumers' rows.
		replaced, err := b.Deliveries(contract.DeliveryQuery{Seqs: seqs})
		if err == nil {
			err = b.Remove(contract.SeqsOf(replaced))
		}
		if err != nil {
			return err
		}
		err = b.insert(b.ctx, b.via, b.cfg.Deliveries, "name, seq, "+deliveryList, recs, func(row *builder, i int) {
			row.value(b.group.Name).sql(",").number(seqs[i])
			for _, c := range deliveryColumns {
				c.write(row.sql(","), &chunk[i])
			}
		})
		if err != nil {
			return b.noteFailure(err)
		}
	}
	return nil
}

func (b *book) Change(deliveries []contract.Delivery) error {
	for chunk := range slices.Chunk(deliveries, changedAtOnce) {
		update := b.build("UPDATE ", b.engine.UpdateByKey(b.cfg.Deliveries), " SET ")
		for i, c := range deliveryColumns {
			if i > 0 {
				update.sql(", ")
			}
			c.writeEach(update.sql(c.name, " = "), chunk)
		}
		if err := execAll(b.ctx, b.via, update.named(b.group.Name).among("seq", contract.SeqsOf(chunk))); err != nil {
			return b.noteFailure(err)
		}
	}
	return nil
}

// writeEach writes an expression that has each delivery's value in its row.
func (c deliveryColumn) writeEach(b *builder, deliveries []contract.Delivery) {
	usual, hasCase := &deliveries[0], false
	for i := range deliveries {
		if !c.differs(&deliveries[i], usual) {
			continue
		}
		if !hasCase {
			b.sql("CASE seq")
			hasCase = true
		}
		c.write(b.sql(" WHEN ").number(deliveries[i].Seq).sql(" THEN "), &deliveries[i])
	}
	if hasCase {
		c.write(b.sql(" ELSE "), usual).sql(" END")
	} else {
		c.write(b, usual)
	}
}

func (b *book) Remove(seqs []int64) error { return b.deleteWhere(b.cfg.Deliveries, "seq", seqs) }

func (b *book) RemoveAcks(ids []int64) error { return b.deleteWhere(b.cfg.Acks, "id", ids) }

func (b *book) deleteWhere(table, column string, numbers []int64) error {
	for chunk := range slices.Chunk(numbers, listChunk) {
		deleting := b.build(b.engine.DeleteFrom(table)).named(b.group.Name).among(column, chunk)
		if err := execAll(b.ctx, b.via, deleting); err != nil {
			return b.noteFailure(err)
		}
	}
	return nil
}

func (b *book) Acks(through int64) ([]contract.Ack, error) {
	query := b.build("SELECT id, last_seq, is_final, seqs FROM ", b.cfg.Acks).named(b.group.Name).sql(" AND last_seq <= ").bound(through)
	acks, err := queryAll(b.ctx, b.Store, query.done(), func(rows *sql.Rows) (a contract.Ack, err error) {
		err = rows.Scan(&a.ID, &a.Last, &a.Final, &a.Seqs)
		return a, err
	})
	return acks, b.noteFailure(err)
}

func (b *book) AddAck(ack contract.Ack) error {
	return b.noteFailure(b.addAcks(b.ctx, b.via, []contract.Progress{{Name: b.group.Name, Ack: ack}}))
}
