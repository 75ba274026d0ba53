// Package ledger names the part of a store that package consumer needs.
package ledger

import "github.com/kfka-go/eventlog/store/contract"

// Store keeps consumers' definitions, positions and leases. A store returns it
// among its [contract.Abilities].
type Store = contract.Ledger
