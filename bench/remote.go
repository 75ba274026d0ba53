package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/kfkahttp"
	"github.com/kfka-go/eventlog/predicate"
)

const remoteBatch = 100

// remoteWorkloads has workers that each fetch a batch, acknowledge it, and wait for the answer.
func remoteWorkloads(db database) []workload {
	j := backlogJob{count: 300_000, keys: 10_000, workers: 4, handle: doNothing}
	return []workload{{name: "jobs/http-workers", unit: "msg/s", targets: []target{{2, jetStream}}, contenders: []contender{
		onKfka(ours, db, j.overHTTP), j.withJetStream(db, j.byPulling),
	}}}
}

// inRounds lets each worker take rounds until the job is done. A round that has begun is finished.
func (j backlogJob) inRounds(ctx context.Context, round func(handle func(int64) error) error) (float64, error) {
	return j.run(ctx, func(running context.Context, handle func(int64) error) error {
		workers, running := errgroup.WithContext(running)
		for range j.workers {
			workers.Go(func() (err error) {
				for err == nil && running.Err() == nil {
					err = round(handle)
				}
				return err
			})
		}
		return workers.Wait()
	})
}

func (j backlogJob) overHTTP(ctx context.Context, _ place, k *kfkaLog) (float64, error) {
	_, openErr := consumer.Open(ctx, k.Manager, "jobs", predicate.All(), consumer.WithPartitioner(consumer.ByMessageKey()))
	api, err := kfkahttp.NewHandler(k.Manager, kfkahttp.AllowAll)
	if err := errors.Join(openErr, err, j.fill(ctx, k)); err != nil {
		return 0, err
	}
	server := httptest.NewServer(api)
	defer server.Close()
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: j.workers}}
	value, err := j.inRounds(ctx, func(handle func(int64) error) error {
		batch, err := postAsWorker(ctx, client, fmt.Sprint(server.URL, "/v1/consumer/fetch?name=jobs&wait=20ms&limit=", remoteBatch), nil)
		if err != nil || len(batch) == 0 {
			return err
		}
		var receipts []string
		for _, msg := range batch {
			if handle(msg.Seq) == nil {
				receipts = append(receipts, msg.Receipt)
			}
		}
		body, err := json.Marshal(map[string][]string{"ack": receipts})
		if err == nil {
			_, err = postAsWorker(ctx, client, server.URL+"/v1/consumer/settle?name=jobs", body)
		}
		return err
	})
	return value, errors.Join(err, k.settled(ctx, j.count), api.Shutdown(ctx))
}

func (k *kfkaLog) settled(ctx context.Context, last int64) error {
	return consumer.WaitFor(ctx, k.Manager, "jobs", last)
}

type leasedMessage struct {
	Seq     int64
	Receipt string
	Payload string
}

func postAsWorker(ctx context.Context, client *http.Client, url string, body []byte) ([]leasedMessage, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, response.Status)
	}
	var page struct{ Messages []leasedMessage }
	err = json.NewDecoder(response.Body).Decode(&page)
	return page.Messages, err
}

// byPulling waits only for the last acknowledgement of each batch, which the server takes after the others.
func (j backlogJob) byPulling(ctx context.Context, _ *jetStreamLog, c jetstream.Consumer) (float64, error) {
	return j.inRounds(ctx, func(handle func(int64) error) error {
		batch, err := c.Fetch(remoteBatch, jetstream.FetchMaxWait(20*time.Millisecond))
		if err != nil {
			return err
		}
		var last jetstream.Msg
		for msg := range batch.Messages() {
			if last != nil {
				err = errors.Join(err, last.Ack())
			}
			err = errors.Join(err, handle(0))
			last = msg
		}
		if last != nil {
			err = errors.Join(err, last.DoubleAck(ctx))
		}
		return errors.Join(err, batch.Error())
	})
}
