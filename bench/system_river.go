package main

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	riverqueue "github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

type riverArgs struct {
	Number  int64  `json:"number"`
	Payload string `json:"payload"`
}

func (riverArgs) Kind() string { return "job" }

type riverWorker struct {
	riverqueue.WorkerDefaults[riverArgs]
	handle func(number int64) error
}

func (w *riverWorker) Work(_ context.Context, j *riverqueue.Job[riverArgs]) error {
	return w.handle(j.Args.Number)
}

func (*riverWorker) NextRetry(*riverqueue.Job[riverArgs]) time.Time {
	return time.Now().Add(retryPause)
}

// onRiver has many workers and short pauses between fetches, which is where River is fastest.
func (j backlogJob) onRiver(db database) contender {
	return contender{river, func(ctx context.Context) (value float64, err error) {
		pool, err := pgxpool.New(ctx, db.Address+"&pool_max_conns=50")
		if err != nil {
			return 0, err
		}
		defer pool.Close()
		schema := newName()
		if _, err := pool.Exec(ctx, "CREATE SCHEMA "+schema); err != nil {
			return 0, err
		}
		defer func() {
			_, dropErr := pool.Exec(context.WithoutCancel(ctx), "DROP SCHEMA "+schema+" CASCADE")
			err = errors.Join(err, dropErr)
		}()
		worker := &riverWorker{}
		workers := riverqueue.NewWorkers()
		riverqueue.AddWorker(workers, worker)
		client, err := riverqueue.NewClient(riverpgxv5.New(pool), &riverqueue.Config{
			Schema: schema, Workers: workers, Logger: slog.New(slog.DiscardHandler),
			FetchCooldown: 2 * time.Millisecond, FetchPollInterval: 5 * time.Millisecond,
			Queues: map[string]riverqueue.QueueConfig{riverqueue.QueueDefault: {MaxWorkers: 2000}},
		})
		if err == nil {
			err = j.fillRiver(ctx, pool, client, schema)
		}
		if err != nil {
			return 0, err
		}
		return j.run(ctx, func(running context.Context, handle func(int64) error) error {
			worker.handle = handle
			if err := client.Start(ctx); err != nil {
				return err
			}
			<-running.Done()
			return client.Stop(ctx)
		})
	}}
}

func (j backlogJob) fillRiver(ctx context.Context, pool *pgxpool.Pool, client *riverqueue.Client[pgx.Tx], schema string) error {
	migrator, err := rivermigrate.New(riverpgxv5.New(pool), &rivermigrate.Config{Schema: schema, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return err
	}
	events := newEvents(small)
	jobs := make([]riverqueue.InsertManyParams, j.count)
	for i := range jobs {
		jobs[i].Args = riverArgs{Number: int64(i + 1), Payload: string(events[i%len(events)].Payload)}
	}
	if _, err := client.InsertManyFast(ctx, jobs); err != nil {
		return err
	}
	_, err = pool.Exec(ctx, "VACUUM ANALYZE "+schema+".river_job")
	return err
}
