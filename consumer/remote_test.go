package consumer_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/store/memory"
)

const modelLease = 5 * time.Second

// remoteModel checks what remote workers are given. Message n has the key n-1 modulo keys.
type remoteModel struct {
	t    *testing.T
	keys int64

	mu          sync.Mutex
	next        map[string]int64     // the Seq that each key has yet to finish
	leasedUntil map[string]time.Time // by key
	done, lent  int
}

func (r *remoteModel) noteLeased(leased []consumer.Leased) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, msg := range leased {
		if want, isKnown := r.next[msg.Key]; isKnown && msg.Seq != want || !isKnown && msg.Seq > r.keys {
			r.t.Errorf("key %s: got %d, want %d", msg.Key, msg.Seq, want)
		}
		if left := time.Until(r.leasedUntil[msg.Key]); left > 0 {
			r.t.Errorf("key %s: got %d while another worker has %v left", msg.Key, msg.Seq, left)
		}
		r.leasedUntil[msg.Key] = time.Now().Add(modelLease)
		if isLent(msg) {
			r.lent++
		}
	}
}

// decide returns an outcome for all of the messages but those that it abandons.
func (r *remoteModel) decide(random *rand.Rand, leased []consumer.Leased) (outcomes []consumer.Outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, msg := range leased {
		outcome := consumer.Outcome{Receipt: msg.Receipt}
		switch roll := random.IntN(1000); {
		case roll == 0:
			continue
		case roll < 10:
			outcome.Err = consumer.RetryAfter(time.Second, errFlaky)
		default:
			r.next[msg.Key] = msg.Seq + r.keys
			r.done++
		}
		delete(r.leasedUntil, msg.Key)
		outcomes = append(outcomes, outcome)
	}
	return outcomes
}

func (r *remoteModel) finished() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.done
}

// work mostly stays with its own process, which it replaces now and then.
func (r *remoteModel) work(m, other Log, random *rand.Rand, count int) {
	q, elsewhere := openQueue(m), openQueue(other)
	for r.finished() < count && !r.t.Failed() {
		leased, err := q.Lease(m.Ctx, consumer.Loan{MaxCount: 1 + random.IntN(20), For: modelLease, Wait: time.Second})
		if err != nil {
			r.t.Error(err)
		}
		r.noteLeased(leased)
		time.Sleep(time.Duration(random.IntN(50)) * time.Millisecond)
		through := q
		switch random.IntN(150) {
		case 0:
			through = elsewhere
		case 1:
			time.Sleep(2 * time.Second)
		case 2:
			if err := q.Close(m.Ctx); err != nil {
				r.t.Error(err)
			}
			q = openQueue(m)
			through = q
		}
		if stale, err := through.Settle(m.Ctx, r.decide(random, leased)); err != nil || stale != nil {
			r.t.Errorf("got the stale receipts %v and the error %v", stale, err)
		}
	}
}

func TestRemoteWorkersGetEachKeyInOrderAndOneAtATime(t *testing.T) {
	const count = 3000
	for seed, keys := range []int{1, 7, 100, 300} {
		t.Run(fmt.Sprint(keys, " keys"), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := memory.New()
				logs := []Log{New(t, store), New(t, store), New(t, store)}
				for i := range logs {
					logs[i].Ctx = t.Context() // the fake clock runs for minutes
				}
				open(logs[0], onT, byKey)
				r := remoteModel{t: t, keys: int64(keys), next: map[string]int64{}, leasedUntil: map[string]time.Time{}}
				var workers sync.WaitGroup
				for i := range 2 {
					workers.Go(func() { r.work(logs[i], logs[2], rand.New(rand.NewPCG(uint64(seed), uint64(i))), count) })
				}
				for batch := range slices.Chunk(inTurns(count, keys), keys) {
					logs[0].Put(batch...)
					time.Sleep(time.Duration(min(keys, 10)) * 60 * time.Millisecond)
				}
				workers.Wait()
				awaitStatus(logs[0], "all is stored", func(s consumer.Status) bool { return s.Lag == 0 })
				if r.lent < count/20 || r.lent > count-count/20 {
					t.Errorf("%d of %d came from memory; want some from either source", r.lent, count)
				}
			})
		})
	}
}
