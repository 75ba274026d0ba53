package main

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/kfka-go/eventlog/kfka"
)

const (
	topics = 100
	users  = 10_000
)

// size is an average payload size, with its name.
type size struct {
	Name  string
	Bytes int
}

var (
	tiny   = size{"20B", 20}
	small  = size{"100B", 100}
	medium = size{"1KiB", 1 << 10}
	large  = size{"64KiB", 64 << 10}
	huge   = size{"1MiB", 1 << 20}
)

// events is a fixed pool of messages to draw from, so that making them is not timed.
type events []kfka.Message

// newEvents makes JSON payloads from half to one and a half times the size.
func newEvents(s size) events {
	r := rand.New(rand.NewPCG(1, 2))
	words := strings.Fields(`order paid shipped cart Zoë naïve item total it's €12.50 \"quoted\" line\nbreak address customer 東京 refund`)
	pool := make(events, min(20_000, 64<<20/s.Bytes))
	for i := range pool {
		payload := fmt.Appendf(nil, `{"id":%d,"text":"`, r.Int64N(1e9))
		length := s.Bytes/2 + r.IntN(s.Bytes) - 8
		for len(payload) < length {
			payload = fmt.Appendf(payload, "%s %x ", words[r.IntN(len(words))], r.IntN(1<<12))
		}
		pool[i] = kfka.Message{
			Topic: topicName(r.IntN(topics)), Type: "changed",
			Properties: map[string]string{"userId": fmt.Sprint(r.IntN(users))}, Payload: append(payload, `"}`...),
		}
	}
	return pool
}

func topicName(n int) string { return fmt.Sprintf("topic-%02d", n%topics) }

// batch returns the n messages of a call.
func (pool events) batch(call int64, n int) []kfka.Message {
	start := int(call%int64(len(pool)/n)) * n
	return pool[start : start+n]
}
