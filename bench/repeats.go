package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/kfka-go/eventlog/kfka"
)

// One call in repeatEvery sends an earlier message again.
const repeatEvery = 100

// repeater publishes single messages under given IDs, and repeats some of them.
// The Time of a message is when its first publish began.
type repeater struct {
	*kfkaLog

	mu      sync.Mutex
	calls   int64
	repeats int64
	earlier []kfka.Message // a sample of the acknowledged messages
}

func (r *repeater) publish(ctx context.Context, msgs []kfka.Message) error {
	call, original := r.next()
	if original != nil {
		return r.publishAgain(ctx, *original)
	}
	msg := msgs[0]
	msg.Time = time.Now()
	msg.ID = newID()
	stored, err := r.Publish(ctx, msg)
	if err != nil {
		return err
	}
	if call%repeatEvery == 1 {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.earlier = append(r.earlier, stored)
	}
	return nil
}

// next numbers a call, and returns the message that it must repeat, if any.
func (r *repeater) next() (call int64, original *kfka.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls++
	if r.calls%repeatEvery != 0 || len(r.earlier) == 0 {
		return r.calls, nil
	}
	r.repeats++
	return r.calls, &r.earlier[rand.IntN(len(r.earlier))]
}

func (r *repeater) publishAgain(ctx context.Context, original kfka.Message) error {
	again := original
	again.Seq = 0
	stored, err := r.Publish(ctx, again)
	if err != nil {
		return err
	}
	if stored.Seq != original.Seq {
		return fmt.Errorf("a repeat of Seq %d was answered with Seq %d", original.Seq, stored.Seq)
	}
	return nil
}
