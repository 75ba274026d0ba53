package main

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

func TestConsumersCanBeAdministered(t *testing.T) {
	sh := shell{t: t, log: testdb.SQLite(t)}
	m := sh.log.Manager(t)
	for _, key := range []string{"good", "hopeless", "hopeless", "flaky"} {
		m.Put(kfka.Message{Topic: "t", Key: key})
	}
	sh.run("consumers create mailer --topic t --partition-by key", 0, "")
	sh.run("consumers create mailer --topic t", 2, "defined differently")
	c, err := consumer.Open(m.Ctx, m.Manager, "mailer", predicate.Topic("t"), consumer.WithPartitioner(consumer.ByMessageKey()))
	Check(t, err)
	ctx, stop := context.WithCancel(m.Ctx)
	defer stop()
	calls := 0
	Check(t, c.Run(ctx, consumer.Each(func(_ context.Context, msg kfka.Message) error {
		calls++
		if calls == 4 {
			stop()
		}
		switch msg.Key {
		case "hopeless":
			return consumer.Permanent(errors.New("no such address"))
		case "flaky":
			return errors.New("try later")
		}
		return nil
	}), consumer.Options{MinBackoff: time.Hour, OnError: func(consumer.Failure) {}}))

	sh.run("consumers list --json", 0, `"failing":1,"dead_letters":2`)
	sh.run("consumers describe mailer", 0, "LAST ERROR 4 flaky 1 ")
	sh.run("consumers dead mailer", 0, "t[hopeless] after 1 tries: no such address")
	sh.run("consumers discard mailer", 2, "or --all")
	sh.run("consumers discard mailer 2", 0, "discarded 1")
	sh.run("consumers redrive mailer 2", 3, "2 is not a dead letter")
	sh.run("consumers redrive mailer --key nobody", 0, "redrove 0")
	sh.run("consumers redrive mailer", 0, "redrove 1")
	sh.run("consumers retry mailer", 0, "retried 1")
	sh.run("consumers skip mailer 4", 0, "")
	sh.run("consumers pause mailer", 0, "")
	sh.run("consumers", 0, "mailer 0 4 1 (paused)")

	sh.run("doctor", 0, "stuck consumers none")
	testdb.Exec(t, sh.log.DB(t), "UPDATE "+sh.log.Table("messages")+" SET appended_us = appended_us - 3600000000")
	sh.run("doctor", 1, "it is paused")
	sh.run("consumers resume mailer", 0, "")
	sh.run("doctor", 1, "consumer mailer 1 wait, the oldest for 1h")

	sh.run("consumers seek mailer", 2, "say where to")
	sh.run("consumers seek mailer --from-start", 1, "Handle 3 finished messages again")
	sh.with("y\n").run("consumers seek mailer --from-start", 0, "")
	sh.run("consumers list --json", 0, `"position":0,"lag":4`)
	sh.run("consumers delete mailer", 0, "")
	sh.run("consumers delete mailer", 3, "no such consumer")
}
