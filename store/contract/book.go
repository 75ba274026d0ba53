package contract

import (
	"time"

	"github.com/kfka-go/eventlog/predicate"
)

// Book is all that a store keeps of one group. It is valid during the call that has lent it.
type Book interface {
	// Group may be changed, but for its Name and Now. Only what has been changed is stored.
	Group() *Group

	// Deliveries returns the first deliveries that match q. Of its message, each has only the Seq, the ID and the topic.
	Deliveries(q DeliveryQuery) ([]Delivery, error)
	// Records returns the messages of the deliveries with these Seqs, in any order.
	Records(seqs []int64) ([]Record, error)
	// Counts returns how many deliveries are in each state.
	Counts() (map[DeliveryState]int64, error)
	// Add stores deliveries, in the place of any with their Seqs. It leaves out the deliveries whose
	// messages were erased before the book was locked.
	Add(deliveries []Delivery) error
	// Change updates the deliveries that exist, in every field but their messages.
	Change(deliveries []Delivery) error
	// Remove deletes the deliveries with these Seqs, if they exist.
	Remove(seqs []int64) error

	// Acks returns the acks whose Last is at most through.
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
	// Since is when the message was set aside, or became a dead letter.
	Since time.Time
}

// DeliveryState says what a delivery waits for.
type DeliveryState int

// The states.
const (
	// Behind waits for an earlier delivery of its lane.
	Behind DeliveryState = iota
	// Due waits for its time. If the delivery has a Holder, its time is the end of a remote worker's lease.
	Due
	// Held is being handled by the member that is its Holder.
	Held
	// Dead is a dead letter, and waits for an operator.
	Dead
)

// DeliveryQuery asks for deliveries in the order of their Seqs, unless it says otherwise.
// A field that is zero is not tested.
type DeliveryQuery struct {
	States []DeliveryState
	Seqs   []int64
	After  int64
	Filter predicate.Predicate
	// HasFailed asks for the deliveries that have an Error.
	HasFailed bool
	// Lanes, of which there are at most [MaxLanes], also orders the answer by lane first.
	Lanes []int64
	// ByDue orders the answer by the due time first.
	ByDue bool
	DueBy time.Time
	// Partitions are the wanted partitions, and Of is how many the consumer has.
	Partitions []int
	Of         int
	Limit      int
}

// MaxLanes is the most lanes in one query.
const MaxLanes = 1000

// SeqsOf returns the Seqs of the deliveries.
func SeqsOf(deliveries []Delivery) []int64 {
	seqs := make([]int64, len(deliveries))
	for i := range deliveries {
		seqs[i] = deliveries[i].Seq
	}
	return seqs
}
