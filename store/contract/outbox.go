package contract

import "context"

// Tx is a transaction on the store's database.
type Tx interface {
	Commit() error
	Rollback() error
}

// Outbox takes records inside its callers' transactions. They wait there, each
// under a number above 0, until a [Commit] replaces them.
type Outbox interface {
	// Stage adds recs and claims to tx, or neither. It locks the claims' keys until tx
	// ends, waits for other transactions that hold the keys, and takes no other lock that
	// anybody needs. If a claim does not hold, its error is a [*ClaimError].
	Stage(ctx context.Context, tx Tx, recs []Record, claims []Claim) error

	// LookupBeside is [Store.Lookup] for a caller that holds tx, and waits for no
	// transaction to end. It also finds what tx and committed transactions have
	// staged, with a Seq of 0. It returns the stored horizon if it has found a row of the log.
	LookupBeside(ctx context.Context, tx Tx, ids []string, found func(Record)) (Horizon, error)

	// Staged returns the records of the first committed transactions, each with
	// its number as its Seq. A transaction is whole, and comes after every transaction that
	// had committed before it last staged. The limits are exceeded only to keep these two rules.
	Staged(ctx context.Context, maxRecords, maxBytes int) (transactions [][]Record, err error)

	// Rejections returns the first rejections that have a number above after.
	Rejections(ctx context.Context, after int64, maxRecords, maxBytes int) ([]Rejection, error)

	// DeleteRejections deletes the rejections with these numbers, and returns how many there were.
	DeleteRejections(ctx context.Context, numbers []int64) (int64, error)
}

// Rejection is a staged record that the log refused.
type Rejection struct {
	Record
	Reason string
}
