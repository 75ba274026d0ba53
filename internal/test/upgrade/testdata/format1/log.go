package main

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/dburl"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

func message(id, topic string) kfka.Message {
	return kfka.Message{ID: id, Topic: topic, Payload: bytes.Repeat([]byte{0, 0xff, '\'', 'x'}, 25), Properties: map[string]string{"user": "nobody"}}
}

func (p *program) fill(n int, topic string) error {
	for n > 0 {
		batch := make([]kfka.Message, min(n, 4000))
		for i := range batch {
			batch[i] = message("", topic)
			batch[i].Properties["user"] = fmt.Sprint("u", i%50)
		}
		if _, err := p.m.PublishAll(ctx, batch); err != nil {
			return err
		}
		n -= len(batch)
	}
	return nil
}

func (p *program) with(option kfka.Option, use func(*kfka.Manager) error) error {
	m, err := kfka.New(ctx, p.store, option)
	if err != nil {
		return err
	}
	return errors.Join(use(m), m.Close(ctx))
}

func (p *program) compress() error {
	for _, compressor := range []kfka.Compressor{kfka.Gzip(), kfka.Zstd()} {
		err := p.with(kfka.WithCompression(compressor), func(m *kfka.Manager) error {
			_, err := m.Publish(ctx, kfka.Message{Topic: "orders", Type: compressor.Name(), Payload: bytes.Repeat([]byte("größe "), 2000)})
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *program) stage(msgs ...kfka.Message) error {
	db, _, err := dburl.OpenDB(p.address)
	if err != nil {
		return err
	}
	defer db.Close()
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := p.m.PublishTx(ctx, tx, msgs...); err != nil {
		return err
	}
	return tx.Commit()
}

// sequence moves the staged rows, as a read does first.
func (p *program) sequence() error {
	return p.with(quiet, func(m *kfka.Manager) error {
		_, err := m.Stats(ctx)
		return err
	})
}

func (p *program) keep(count int) (int64, error) {
	return p.sweep(evict.Policy{MaxCount: int64(count)})
}

func (p *program) expire(topic string) (int64, error) {
	return p.sweep(evict.Policy{TopicMaxAge: map[string]time.Duration{topic: time.Microsecond}})
}

func (p *program) sweep(policy evict.Policy) (int64, error) {
	evictor, err := evict.New(p.store, policy)
	if err != nil {
		return 0, err
	}
	return evictor.Sweep(ctx)
}

type snapshot struct {
	Messages  []kfka.Message
	Stats     kfka.Stats
	Rejected  []kfka.RejectedMessage
	Consumers []consumer.Info
}

func (p *program) snapshot() (s snapshot, err error) {
	for msg, err := range p.m.Read(ctx, predicate.All().FromStart()) {
		if err != nil {
			return s, err
		}
		s.Messages = append(s.Messages, msg)
	}
	var statsErr, rejectedErr error
	s.Stats, statsErr = p.m.Stats(ctx)
	s.Rejected, rejectedErr = p.m.Rejected(ctx, 0)
	s.Consumers, err = consumer.List(ctx, p.m)
	return s, errors.Join(statsErr, rejectedErr, err)
}

// beginRead takes the first message of the log.
func (p *program) beginRead() error {
	p.reading, _ = iter.Pull2(p.m.Read(ctx, predicate.All().FromStart()))
	_, err, _ := p.reading()
	return err
}

// endRead returns the Seqs of the rest.
func (p *program) endRead() (seqs []int64, err error) {
	for {
		msg, err, more := p.reading()
		if err != nil || !more {
			return seqs, err
		}
		seqs = append(seqs, msg.Seq)
	}
}
