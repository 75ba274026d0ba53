package kfkaotel_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkaotel"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/producer"
)

type watched struct {
	Log
	t      *testing.T
	db     testdb.Log
	reader *sdkmetric.ManualReader
	tracer trace.Tracer
}

func watch(t *testing.T) watched {
	db := testdb.SQLite(t)
	reader := sdkmetric.NewManualReader()
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	traces := sdktrace.NewTracerProvider()
	hooks, err := kfkaotel.Hooks(kfkaotel.Options{MeterProvider: meters, TracerProvider: traces})
	Check(t, err)
	return watched{db.Manager(t, kfka.WithHooks(hooks)), t, db, reader, traces.Tracer("test")}
}

// values sums each metric, with each type of error apart.
func (w watched) values() map[string]int64 {
	var all metricdata.ResourceMetrics
	Check(w.t, w.reader.Collect(w.t.Context(), &all))
	values := map[string]int64{}
	for _, m := range all.ScopeMetrics[0].Metrics {
		var points []metricdata.DataPoint[int64]
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			points = data.DataPoints
		case metricdata.Gauge[int64]:
			points = data.DataPoints
		case metricdata.Histogram[int64]:
			values[m.Name] = data.DataPoints[0].Sum
		}
		for _, p := range points {
			kind, _ := p.Attributes.Value("error.type")
			values[m.Name+kind.AsString()] += p.Value
		}
	}
	return values
}

func TestATraceFollowsAMessageToItsHandlers(t *testing.T) {
	w := watch(t)
	seen := make(chan trace.TraceID, 6)
	handler := func(ctx context.Context, _ kfka.Message) error {
		seen <- trace.SpanContextFromContext(ctx).TraceID()
		return ctx.Err()
	}
	w.Add(predicate.All(), handler)
	c, err := consumer.Open(t.Context(), w.Manager, "c", predicate.All())
	Check(t, err)
	ended := make(chan error)
	go func() { ended <- c.Run(t.Context(), consumer.Each(handler), consumer.Options{}) }()

	ctx, span := w.tracer.Start(t.Context(), "request")
	defer span.End()
	msg := kfka.Message{Topic: "t", Properties: map[string]string{"a": "b"}}
	_, err = w.Publish(ctx, msg)
	Check(t, err)
	tx := testdb.Begin(t, w.db.DB(t))
	Check(t, w.PublishTx(ctx, tx, msg))
	Check(t, tx.Commit())
	p, err := producer.New(ctx, w.Manager, producer.Options{})
	Check(t, err)
	Check(t, p.Send(ctx, msg))
	Check(t, p.Close(ctx))

	for range cap(seen) {
		Equal(t, "trace", <-seen, span.SpanContext().TraceID())
	}
	Equal(t, "the caller's properties", len(msg.Properties), 1)
	Check(t, c.Close(ctx))
	Check(t, <-ended)
}

func TestTracingBreaksNeitherRetriesNorLimits(t *testing.T) {
	w := watch(t)
	WantSeqs(t, append(w.Put(kfka.Message{ID: "a", Topic: "t"}), w.Put(kfka.Message{ID: "a", Topic: "t"})...), 1, 1)
	_, err := w.Publish(t.Context(), kfka.Message{ID: "a", Topic: "t", Properties: map[string]string{"a": "b"}})
	WantError(t, err, kfka.ErrIDConflict)
	full := kfka.Message{Topic: "t", Properties: map[string]string{}}
	for i := range kfka.MaxProperties {
		full.Properties[fmt.Sprint(i)] = ""
	}
	WantSeqs(t, w.Put(full), 2)
}

func TestMetrics(t *testing.T) {
	w := watch(t)
	release := make(chan struct{})
	slow := w.Add(predicate.All(), func(context.Context, kfka.Message) error {
		<-release
		return nil
	})
	_, err := consumer.Open(t.Context(), w.Manager, "idle", predicate.All())
	Check(t, err)
	w.PutOn("a", "b", "c")
	Eventually(t, "the listener lags", func() bool { return w.values()["kfka.listener.lag"] == 3 })
	Equal(t, "consumer lag", w.values()["kfka.consumer.lag"], 3)
	close(release)
	Check(t, slow.WaitCaughtUp(t.Context()))
	Eventually(t, "the listener does not lag", func() bool { return w.values()["kfka.listener.lag"] == 0 })

	p, err := producer.New(t.Context(), w.Manager, producer.Options{OnDrop: func(kfka.Message, error) {}})
	Check(t, err)
	Check(t, p.Send(t.Context(), kfka.Message{ID: w.History(predicate.Topic("a").FromStart())[0].ID, Topic: "other"}))
	WantError(t, p.Close(t.Context()), kfka.ErrIDConflict)
	_, err = w.Publish(t.Context(), kfka.Message{})
	WantError(t, err, kfka.ErrInvalidMessage)
	Check(t, w.Clear(t.Context()))

	got := w.values()
	for name, want := range map[string]int64{
		"messaging.client.sent.messages": 3, "messaging.client.sent.messages" + "invalid_message": 1,
		"messaging.client.consumed.messages": 3, "kfka.commit.size": 3, "kfka.evicted.messages": 3,
		"kfka.dropped.messages": 1, "kfka.listeners": 1,
	} {
		Equal(t, name, got[name], want)
	}
}

func TestCountersStartAtZero(t *testing.T) {
	w := watch(t)
	_, err := consumer.Open(t.Context(), w.Manager, "idle", predicate.All())
	Check(t, err)
	got := w.values()
	for _, name := range []string{
		"messaging.client.sent.messages", "messaging.client.sent.messages" + "unavailable",
		"messaging.client.consumed.messages", "messaging.client.consumed.messages" + "_OTHER",
		"kfka.buffered.messages", "kfka.dead_letters", "kfka.dropped.messages", "kfka.evicted.messages", "kfka.evict.failures",
	} {
		if value, present := got[name]; !present || value != 0 {
			t.Errorf("%s: present is %v and the value is %d, want a series at 0", name, present, value)
		}
	}
}

func TestBufferedMessageCountsAsSentOnlyOnceItIsCommitted(t *testing.T) {
	w := watch(t)
	counts := func() [2]int64 {
		got := w.values()
		return [2]int64{got["kfka.buffered.messages"], got["messaging.client.sent.messages"]}
	}
	blocker := testdb.Begin(t, w.db.DB(t))
	Check(t, w.PublishTx(context.Background(), blocker, kfka.Message{Topic: "t"})) // takes SQLite's one write lock
	p, err := producer.New(w.Ctx, w.Manager, producer.Options{})
	Check(t, err)
	sent := counts()[1]
	Check(t, p.Send(w.Ctx, kfka.Message{Topic: "t"}))
	Equal(t, "buffered and sent before the commit", counts(), [2]int64{1, sent})
	Check(t, errors.Join(blocker.Rollback(), p.Close(w.Ctx)))
	Equal(t, "buffered and sent after it", counts(), [2]int64{1, sent + 1})
}

// withTraceState returns the context of a request that has arrived with this tracestate.
func withTraceState(t *testing.T, text string) context.Context {
	state, err := trace.ParseTraceState(text)
	Check(t, err)
	caller := trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}, TraceFlags: trace.FlagsSampled, TraceState: state}
	return trace.ContextWithRemoteSpanContext(t.Context(), trace.NewSpanContext(caller))
}

func TestTraceStateTravelsAndMayDifferInARetry(t *testing.T) {
	w := watch(t)
	seen := make(chan string, 1)
	w.Add(predicate.All(), func(ctx context.Context, _ kfka.Message) error {
		seen <- trace.SpanContextFromContext(ctx).TraceState().String()
		return nil
	})
	for _, state := range []string{"a=1,b=2", "c=3", ""} {
		msg, err := w.Publish(withTraceState(t, state), kfka.Message{ID: "x", Topic: "t"})
		Check(t, err)
		Equal(t, "seq", msg.Seq, 1)
	}
	Equal(t, "the handler's tracestate", <-seen, "a=1,b=2")
}

func TestTraceTravelsWithoutAStateThatHasNoRoom(t *testing.T) {
	w := watch(t)
	msg := kfka.Message{Topic: "t", Properties: map[string]string{}}
	for i := range kfka.MaxProperties - 1 {
		msg.Properties[fmt.Sprint(i)] = ""
	}
	msg, err := w.Publish(withTraceState(t, "a=1"), msg)
	Check(t, err)
	Equal(t, "the length of traceparent", len(msg.Properties["traceparent"]), 55)
	Equal(t, "tracestate", msg.Properties["tracestate"], "")
}
