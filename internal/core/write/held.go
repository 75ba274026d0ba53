package write

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/store/contract"
)

// A transaction that has published a version holds the key until it ends. A publish for the
// same key must wait for that end, and its group must not. So no commit waits for a key: the
// request is taken out of its group, and tried again from time to time by a second committer.
// Meanwhile it holds no connection and no lock.

// heldKeyTimeout is how long a publish waits for a key.
const heldKeyTimeout = 30 * time.Second

var heldBackoff = retry.Backoff{Min: time.Millisecond, Max: 50 * time.Millisecond}

// submit has req written, and returns the request that has the outcome.
func (w *Writer) submit(ctx context.Context, req *request, records func() ([]contract.Record, error)) (*request, error) {
	err := w.committer.do(ctx, req, records)
	var since time.Time
	for tries := 0; errors.Is(err, contract.ErrKeyHeld); tries++ {
		if tries == 0 {
			since = time.Now()
		}
		if time.Since(since) > heldKeyTimeout {
			timedOut := fmt.Errorf("%w: an open transaction has held one of the keys for %v", contract.ErrUnavailable, heldKeyTimeout)
			return req, req.failure(timedOut)
		}
		if err := heldBackoff.Wait(ctx, tries); err != nil {
			return req, req.failure(err)
		}
		earlier := req
		req = earlier.again()
		err = w.forHeld.do(ctx, req, func() ([]contract.Record, error) { return earlier.recs, nil })
		if neverTried := errors.Is(err, contract.ErrClosed) || errors.Is(err, ctx.Err()); err != nil && neverTried {
			return req, earlier.failure(err)
		}
	}
	return req, err
}

// waitForOneKey reports whether every request has a claim on the same key, and none on another.
func waitForOneKey(group []*request) bool {
	hasNoClaim := func(req *request) bool { return len(versionedKeys(req)) == 0 }
	return len(versionedKeys(group...)) == 1 && !slices.ContainsFunc(group, hasNoClaim)
}
