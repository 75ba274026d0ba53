package kfkahttp

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kfka-go/eventlog/internal/app/answer"
)

const (
	defaultMemory = 256 << 20
	leastMemory   = 1 << 20

	// allowance is what a request may hold without asking the budget. It lets small
	// requests and live streams pass whatever the large requests do.
	allowance = 64 << 10

	// readBytes is what a read of history takes: a page of the store, which may end
	// with a large message, and one message that is being unpacked and encoded.
	readBytes = 8 << 20
	// readBackBytes is the same for a read backwards, which collects several pages.
	readBackBytes = 16 << 20
)

// budget is the memory of all requests, in four equal shares, so that a crowd of one
// kind cannot shut out another.
//
// A request waits for a share only while it holds nothing of that share or of a share that
// is listed after it. So requests cannot wait for each other in a circle.
type budget struct {
	uploads    *share // bodies that are arriving
	publishing *share // decoded messages until their commit, and then their receipts

	output  *share // pages and events that wait for their client
	reading *share // history that is being read and encoded; never held while writing
}

func newBudget(bytes int64, wait time.Duration) budget {
	quarter := func() *share {
		return &share{size: bytes / 4, free: semaphore.NewWeighted(bytes / 4), wait: wait}
	}
	return budget{uploads: quarter(), publishing: quarter(), output: quarter(), reading: quarter()}
}

// share is one part of the budget. What is larger than the share takes all of it, and
// so runs alone: a refusal would make a large message unreadable for good.
type share struct {
	size    int64
	free    *semaphore.Weighted
	wait    time.Duration
	waiting atomic.Int64 // the number of requests in the queue
}

// take waits briefly for room. After an error the lease is empty, and may be released.
func (s *share) take(ctx context.Context, bytes int64) (lease, error) {
	l := lease{share: s}
	if l.cover(bytes) {
		return l, nil
	}
	s.waiting.Add(1)
	defer s.waiting.Add(-1)
	ctx, cancel := context.WithTimeout(ctx, s.wait)
	defer cancel()
	if s.free.Acquire(ctx, s.charge(bytes)) != nil {
		return l, noMemory()
	}
	l.charged = s.charge(bytes)
	return l, nil
}

func noMemory() error {
	return answer.Refuse(http.StatusServiceUnavailable, "the server has no memory to spare just now")
}

// charge is what holding so many bytes takes from the share.
func (s *share) charge(bytes int64) int64 { return min(max(bytes-allowance, 0), s.size) }

// lease is what one request holds of a share.
type lease struct {
	share   *share
	charged int64
}

// cover grows the lease to so many bytes in all, if that needs no wait.
func (l *lease) cover(bytes int64) bool {
	more := l.share.charge(bytes) - l.charged
	if more <= 0 {
		return true
	}
	if !l.share.free.TryAcquire(more) {
		return false
	}
	l.charged += more
	return true
}

// covers reports whether the lease is large enough as it is.
func (l *lease) covers(bytes int64) bool { return l.share.charge(bytes) <= l.charged }

// shrink gives back all that so many bytes do not need.
func (l *lease) shrink(bytes int64) {
	if spare := l.charged - l.share.charge(bytes); spare > 0 {
		l.share.free.Release(spare)
		l.charged -= spare
	}
}

func (l *lease) release() { l.shrink(0) }
