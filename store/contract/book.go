package contract

import (
	"time"

	"github.com/kfka-go/eventlog/predicate"
)

// Book is all that a store keeps of one group. It is valid during the call that has lent it.
type Book interface {
	// Group may be changed, but for its Name and Now. Only what has been changed is stored.
	Group() *Group

	// Deliveries returns the first that match. Of its message, each has only the Seq, the ID and the topic.
	Deliveries(q DeliveryQuery) ([]Delivery, error)
	// Records returns the messages of the deliveries with these Seqs, in any order.
	Records(seqs []int64) ([]Record, error)
	// Counts returns how many deliveries are in each state.
	Counts() (map[DeliveryState]int64, error)
	// Add stores deliveries, in the place of any with their Seqs. It leaves out those whose
	// messages were erased before the book was locked.
	Add(deliveries []Delivery) error
	// Change stores all of deliveries that exist but their messages.
	Change(deliveries []Delivery) error
	// Remove deletes those of the deliveries that exist.
	Remove(seqs []int64) error

	// Acks returns those whose Last is at most through.
	Acks(through int64) ([]Ack, error)
	AddAck(ack Ack) error
	RemoveAcks(ids []int64) error
}

// Delivery is a message that a consumer has set aside, with a copy that retention leaves alone.
type Delivery struct {
	Record
	Bytes int // the record's Size, as Deliveries reports it

	// Lane stands for the consumer and the key that keeps the message in order. Spread
	// gives its partition, and is not negative. OrderKey is that key, for people to read.
	Lane, Spread int64
	OrderKey     string

	State  DeliveryState
	Due    time.Time // zero unless the State is Due
	Holder string
	Tries  int
	Error  string
	// Since is when it was set aside, or died.
	Since time.Time
}

// DeliveryState says what a delivery waits for.
type DeliveryState int

// The states.
const (
	// Behind waits for another of its lane.
	Behind DeliveryState = iota
	// Due waits for its time. If it has a Holder, that is when a remote worker's lease ends.
	Due
	// Held is in the hands of the member that is its Holder.
	Held
	// Dead waits for an operator.
	Dead
)

// DeliveryQuery asks for deliveries in the order of their Seqs, unless it says otherwise.
// A field that is zero is not tested.
type DeliveryQuery struct {
	States []DeliveryState
	Seqs   []int64
	After  int64
	Filter predicate.Predicate
	// HasFailed asks for those that have an Error.
	HasFailed bool
	// Lanes, of which there are at most [MaxLanes], also orders the answer by lane first.
	Lanes []int64
	// ByDue orders the answer by the due time first.
	ByDue bool
	DueBy time.Time
	// Partitions are those that are wanted, out of Of.
	Partitions []int
	Of         int
	Limit      int
}

// MaxLanes is the most lanes in one query.
const MaxLanes = 1000

// SeqsOf returns those of the deliveries.
func SeqsOf(deliveries []Delivery) []int64 {
	seqs := make([]int64, len(deliveries))
	for i := range deliveries {
		seqs[i] = deliveries[i].Seq
	}
	return seqs
}
