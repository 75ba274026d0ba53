package kfka

import "github.com/kfka-go/eventlog/store/contract"

// MessageStore keeps the rows of one log. The packages under store open one; to
// write or wrap one, see package contract.
type MessageStore = contract.Store

// Outbox is the ability of a [MessageStore] that [Manager.PublishTx] needs.
type Outbox = contract.Outbox

// Tx is a transaction on the store's database: a *sql.Tx, a type that embeds one
// as *sqlx.Tx does, what postgres.Tx makes of a pgx.Tx, or a memory.Tx for the memory store.
type Tx = contract.Tx

// Position is a place in the log that can be stored, whole, and resumed from with
// [Manager.SubscribeAt] and the same filter. Its Seq is the place; its other
// fields say what may have expired beyond the place without being a loss.
type Position = contract.Position
