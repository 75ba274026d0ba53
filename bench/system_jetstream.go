package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kfka-go/eventlog/kfka"
)

// jetStreamLog is an embedded server with one stream in file storage.
type jetStreamLog struct {
	server *server.Server
	dir    string
	conn   *nats.Conn
	js     jetstream.JetStream
	stream jetstream.Stream
}

func openJetStream(ctx context.Context, p place) (j *jetStreamLog, err error) {
	j = &jetStreamLog{dir: filepath.Join(p.DB.Dir, newName())}
	j.server, err = server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true,
		JetStream: true, StoreDir: j.dir, SyncAlways: p.Contender == jetStream,
	})
	if err != nil {
		return nil, err
	}
	j.server.Start()
	if !j.server.ReadyForConnections(10 * time.Second) {
		return nil, errors.New("the NATS server did not start")
	}
	j.conn, err = nats.Connect(j.server.ClientURL())
	if err != nil {
		return nil, err
	}
	j.js, err = jetstream.New(j.conn)
	if err != nil {
		return nil, err
	}
	config := jetstream.StreamConfig{Name: "log", Subjects: []string{"log.>"}, Storage: jetstream.FileStorage, AllowAtomicPublish: true}
	j.stream, err = j.js.CreateStream(ctx, config)
	return j, err
}

// toNATS addresses msg to a subject of the stream.
func toNATS(subject string, msg kfka.Message) *nats.Msg {
	header := nats.Header{"type": {msg.Type}, "userId": {msg.Properties["userId"]}}
	return &nats.Msg{Subject: "log." + subject, Data: msg.Payload, Header: header}
}

// publish sends several messages as one atomic batch.
func (j *jetStreamLog) publish(ctx context.Context, msgs []kfka.Message) error {
	batch := ""
	if len(msgs) > 1 {
		batch = newID()
	}
	for i, msg := range msgs {
		out := toNATS(msg.Topic, msg)
		if batch != "" {
			out.Header.Set(server.JSBatchId, batch)
			out.Header.Set(server.JSBatchSeq, strconv.Itoa(i+1))
		}
		if i < len(msgs)-1 {
			if err := j.conn.PublishMsg(out); err != nil {
				return err
			}
			continue
		}
		if batch != "" {
			out.Header.Set(server.JSBatchCommit, "1")
		}
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		_, err := j.js.PublishMsg(ctx, out)
		cancel()
		return err
	}
	return nil
}

func (j *jetStreamLog) count(ctx context.Context) (int64, error) {
	info, err := j.stream.Info(ctx)
	if err != nil {
		return 0, err
	}
	return int64(info.State.Msgs), nil
}

// replay uses an ordered consumer, which has no acknowledgements.
func (j *jetStreamLog) replay(ctx context.Context, n int64, each func(string, []byte)) error {
	consumer, err := j.stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{})
	if err != nil {
		return err
	}
	return consume(ctx, consumer, n, func(msg jetstream.Msg) { each(msg.Headers().Get("userId"), msg.Data()) })
}

func consume(ctx context.Context, consumer jetstream.Consumer, n int64, each func(jetstream.Msg)) error {
	done := make(chan struct{})
	running, err := consumer.Consume(func(msg jetstream.Msg) {
		each(msg)
		if n == 1 {
			close(done)
		}
		n--
	}, jetstream.PullMaxBytes(4<<20))
	if err != nil {
		return err
	}
	defer running.Stop()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("consume: %w", ctx.Err())
	}
}

func (j *jetStreamLog) close() error {
	j.conn.Close()
	j.server.Shutdown()
	j.server.WaitForShutdown()
	return os.RemoveAll(j.dir)
}
