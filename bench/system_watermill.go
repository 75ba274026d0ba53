package main

import (
	"context"
	"database/sql"
	"errors"
	"time"

	wsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/kfka-go/eventlog/kfka"
)

// watermillLog keeps all topics in one table, so that a batch is one INSERT, and
// stores payloads as bytes, which is faster than its default of JSON.
//
// Its JSON column for metadata rules out the driver's interpolateParams, and no
// setting changes that column. The reworked contender alters the column, to show the speed with interpolateParams too.
type watermillLog struct {
	pool      *sql.DB
	name      string
	schema    wsql.SchemaAdapter
	offsets   wsql.OffsetsAdapter
	publisher *wsql.Publisher
}

func openWatermill(ctx context.Context, p place) (w *watermillLog, err error) {
	w = &watermillLog{
		name:    p.Name,
		schema:  wsql.DefaultMySQLSchema{GeneratePayloadType: func(string) string { return "LONGBLOB" }, SubscribeBatchSize: 1000},
		offsets: wsql.DefaultMySQLOffsetsAdapter{},
	}
	if p.DB.Kind == "postgres" {
		w.schema = wsql.DefaultPostgreSQLSchema{GeneratePayloadType: func(string) string { return "BYTEA" }, SubscribeBatchSize: 1000}
		w.offsets = wsql.DefaultPostgreSQLOffsetsAdapter{}
	}
	w.pool, err = p.DB.poolWith(p.Name, p.Contender == reworked)
	if err != nil {
		return nil, err
	}
	subscriber, err := w.subscriber(0)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(subscriber.SubscribeInitialize(w.name), subscriber.Close()); err != nil {
		return nil, err
	}
	if p.Contender == reworked {
		if _, err := w.pool.ExecContext(ctx, "ALTER TABLE watermill_"+w.name+" MODIFY metadata BLOB"); err != nil {
			return nil, err
		}
	}
	w.publisher, err = wsql.NewPublisher(wsql.BeginnerFromStdSQL(w.pool), wsql.PublisherConfig{SchemaAdapter: w.schema}, nil)
	return w, err
}

// subscriber returns a subscriber in a new group. An interval of 0 is Watermill's default, a second.
func (w *watermillLog) subscriber(poll time.Duration) (*wsql.Subscriber, error) {
	return wsql.NewSubscriber(wsql.BeginnerFromStdSQL(w.pool), wsql.SubscriberConfig{
		ConsumerGroup: newName(), SchemaAdapter: w.schema, OffsetsAdapter: w.offsets, PollInterval: poll, InitializeSchema: true,
	}, nil)
}

func toWatermill(msgs []kfka.Message) []*message.Message {
	converted := make([]*message.Message, len(msgs))
	for i, msg := range msgs {
		converted[i] = message.NewMessage(newID(), msg.Payload)
		converted[i].Metadata = message.Metadata{"topic": msg.Topic, "type": msg.Type, "userId": msg.Properties["userId"]}
	}
	return converted
}

func (w *watermillLog) publish(_ context.Context, msgs []kfka.Message) error {
	return w.publisher.Publish(w.name, toWatermill(msgs)...)
}

func (w *watermillLog) count(ctx context.Context) (int64, error) {
	return number(ctx, w.pool, "SELECT COUNT(*) FROM watermill_"+w.name)
}

// replay acknowledges each message, because Watermill has no other way to read.
func (w *watermillLog) replay(ctx context.Context, n int64, each func(string, []byte)) error {
	subscriber, err := w.subscriber(0)
	if err != nil {
		return err
	}
	defer subscriber.Close()
	msgs, err := subscriber.Subscribe(ctx, w.name)
	if err != nil {
		return err
	}
	for msg := range msgs {
		each(msg.Metadata["userId"], msg.Payload)
		msg.Ack()
		if n == 1 {
			break
		}
		n--
	}
	return ctx.Err()
}

func (w *watermillLog) close() error { return errors.Join(w.publisher.Close(), w.pool.Close()) }
