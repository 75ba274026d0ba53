package storetest

import (
	"fmt"
	"time"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// addDeliveries gives the group "g" six deliveries, with the Seqs from 1, in two lanes that take turns.
func addDeliveries(f fixture, ledger contract.Ledger) {
	f.Helper()
	createGroup(f, ledger, "g", 2)
	states := []contract.DeliveryState{contract.Due, contract.Due, contract.Behind, contract.Behind, contract.Held, contract.Dead}
	update(f, ledger, "g", func(b contract.Book) {
		now := b.Group().Now
		var all []contract.Delivery
		for i, record := range records("t", "a", "b", "c", "d", "e", "f") {
			record.Seq, record.Key = int64(i+1), record.ID
			record.Payload = []byte{0, 0xff, byte(i)}
			all = append(all, contract.Delivery{Record: record, Lane: int64(-i % 2), Spread: int64(i), State: states[i], Since: now})
		}
		all[0].Due, all[0].Error = now.Add(time.Hour), "it has failed"
		all[1].Due = now.Add(-time.Hour)
		Check(f, b.Add(all))
	})
}

func deliveriesAreFound(f fixture) {
	ledger := f.ledger(f.open())
	addDeliveries(f, ledger)
	createGroup(f, ledger, "other", 1)
	due := []contract.DeliveryState{contract.Due}
	update(f, ledger, "g", func(b contract.Book) {
		for want, q := range map[string]contract.DeliveryQuery{
			"[1 2 3 4 5 6]": {},
			"[4 5]":         {After: 3, Limit: 2},
			"[2 6]":         {Seqs: []int64{6, 2, 9}},
			"[1]":           {HasFailed: true},
			"[2 1]":         {States: due, ByDue: true},
			"[2]":           {States: due, ByDue: true, DueBy: b.Group().Now},
			"[2 4 6 1 3 5]": {Lanes: []int64{0, -1}},
			"[1 4]":         {Partitions: []int{0}, Of: 3},
			"[3]":           {Filter: predicate.Topic("t").Key("c")},
		} {
			found, err := b.Deliveries(q)
			Check(f, err)
			Equal(f, fmt.Sprintf("%+v", q), fmt.Sprint(contract.SeqsOf(found)), want)
		}
		counts, err := b.Counts()
		Check(f, err)
		Equal(f, "counts by state", fmt.Sprint(counts), "map[0:2 1:2 2:1 3:1]")
	})
	pulses, err := ledger.Pulses(f.Context())
	Check(f, err)
	if dueIn := *pulses["g"].DueIn; dueIn > 0 {
		f.Errorf("the overdue delivery of g is due in %v", dueIn)
	}
	Equal(f, "the wait of a group without deliveries", pulses["other"].DueIn, nil)
}

func deliveriesKeepMessages(f fixture) {
	ledger := f.ledger(f.open())
	addDeliveries(f, ledger)
	update(f, ledger, "g", func(b contract.Book) {
		found, err := b.Deliveries(contract.DeliveryQuery{Seqs: []int64{3}})
		Check(f, err)
		found[0].State, found[0].Holder = contract.Held, "x"
		found[0].Tries, found[0].Error = 4, `it's "\ 😀`
		Check(f, b.Change(found))
		Check(f, b.Remove([]int64{1, 2, 9}))
	})
	update(f, ledger, "g", func(b contract.Book) {
		found, err := b.Deliveries(contract.DeliveryQuery{})
		Check(f, err)
		Equal(f, "what is left", fmt.Sprint(contract.SeqsOf(found)), "[3 4 5 6]")
		d := found[0]
		Equal(f, "the changed one", fmt.Sprintln(d.State, d.Holder, d.Tries, d.Error), "2 x 4 it's \"\\ 😀\n")
		copies, err := b.Records([]int64{1, 3})
		Check(f, err)
		Equal(f, "copies", len(copies), 1)
		Equal(f, "its message", fmt.Sprintf("%s %x", copies[0].Key, copies[0].Payload), "c 00ff02")
	})

	update(f, ledger, "g", func(b contract.Book) { b.Group().Definition = "" })
	createGroup(f, ledger, "g", 1)
	update(f, ledger, "g", func(b contract.Book) {
		found, err := b.Deliveries(contract.DeliveryQuery{})
		Check(f, err)
		Equal(f, "deliveries of a new group with the same name", len(found), 0)
	})
}

func erasedAreNotSetAside(f fixture) {
	m := f.erasing()
	ledger := f.ledger(m.Store())
	m.Put(about("bob", "a"), about("ada", "b"))
	m.EraseAll(ofAda)
	addDeliveries(f, ledger)
	update(f, ledger, "g", func(b contract.Book) {
		found, err := b.Deliveries(contract.DeliveryQuery{})
		Check(f, err)
		Equal(f, "deliveries", fmt.Sprint(contract.SeqsOf(found)), "[1 3 4 5 6]")
	})
}
