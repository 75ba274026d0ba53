package kfkaotel

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/kfka"
)

// longestLookUp keeps a database that is away from holding up the other metrics.
const longestLookUp = 2 * time.Second

// operation is a kind of call that gets a span, a count of messages and a duration.
type operation struct {
	name     string
	messages metric.Int64Counter
	duration metric.Float64Histogram
}

func (op operation) attributes(more ...attribute.KeyValue) []attribute.KeyValue {
	return append(more, operationName.String(op.name), operationType.String(op.name))
}

type instruments struct {
	meter                                        metric.Meter
	sending, buffering, processing               operation
	batchSize                                    metric.Int64Histogram
	evicted, evictFailures, dropped, deadLetters metric.Int64Counter
	listeners, listenerLag                       metric.Int64ObservableGauge
	ofConsumers                                  []consumerGauge
}

// consumerGauge has a value for each consumer.
type consumerGauge struct {
	metric.Int64ObservableGauge
	of func(consumer.Info) int64
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

func (in *instruments) create(meter metric.Meter) (failed error) {
	counter := func(name, unit, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		failed = errors.Join(failed, err)
		return c
	}
	gauge := func(name, unit, description string) metric.Int64ObservableGauge {
		g, err := meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
		failed = errors.Join(failed, err)
		return g
	}
	duration := func(name, description string) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description),
			metric.WithExplicitBucketBoundaries(.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10))
		failed = errors.Join(failed, err)
		return h
	}
	batchSize, err := meter.Int64Histogram("kfka.commit.size", metric.WithUnit("{message}"),
		metric.WithDescription("Messages added by one commit."), metric.WithExplicitBucketBoundaries(1, 4, 16, 64, 256, 1024, 4096))
	callDuration := duration("messaging.client.operation.duration", "Time taken by a call that publishes or buffers.")
	*in = instruments{
		meter:     meter,
		batchSize: batchSize,
		sending: operation{
			"send",
			counter("messaging.client.sent.messages", "{message}", "Messages that callers tried to publish, or that a producer delivered."),
			callDuration,
		},
		buffering: operation{
			"create",
			counter("kfka.buffered.messages", "{message}", "Messages that callers offered to a producer."),
			callDuration,
		},
		processing: operation{
			"process",
			counter("messaging.client.consumed.messages", "{message}", "Messages given to handlers."),
			duration("messaging.process.duration", "Time taken by a handler."),
		},
		evicted:       counter("kfka.evicted.messages", "{message}", "Messages that this process has evicted."),
		evictFailures: counter("kfka.evict.failures", "{sweep}", "Sweeps that failed."),
		dropped:       counter("kfka.dropped.messages", "{message}", "Accepted messages that a producer gave up."),
		deadLetters:   counter("kfka.dead_letters", "{message}", "Messages that a consumer gave up."),
		listeners:     gauge("kfka.listeners", "{listener}", "Listeners and subscriptions in this process."),
		listenerLag:   gauge("kfka.listener.lag", "{message}", "How far the slowest of them is behind."),
	}
	perConsumer := func(name, unit, description string, of func(consumer.Info) int64) {
		in.ofConsumers = append(in.ofConsumers, consumerGauge{gauge("kfka.consumer."+name, unit, description), of})
	}
	perConsumer("lag", "{message}", "Matches that a consumer has yet to finish.", func(c consumer.Info) int64 { return c.Lag })
	perConsumer("oldest_age", "s", "The age of the oldest of them.", func(c consumer.Info) int64 { return int64(c.OldestSeconds) })
	perConsumer("failing", "{message}", "Messages that will be tried again.", func(c consumer.Info) int64 { return int64(c.Failing) })
	perConsumer("dead_letters", "{message}", "Dead letters that wait for an operator.",
		func(c consumer.Info) int64 { return c.DeadLetters })
	perConsumer("members", "{process}", "Processes that run it.", func(c consumer.Info) int64 { return int64(c.Members) })
	perConsumer("paused", "{consumer}", "1 while it is paused.", func(c consumer.Info) int64 { return oneIf(c.Paused) })
	perConsumer("lost", "{consumer}", "1 while it needs a seek.", func(c consumer.Info) int64 { return oneIf(c.Lost) })
	return errors.Join(failed, err)
}

// zeroCounters creates the series that are known beforehand. A series that appears
// with its first event does not show that event as an increase.
func (o *observer) zeroCounters(ctx context.Context) {
	for _, counter := range []metric.Int64Counter{o.evicted, o.evictFailures, o.dropped} {
		counter.Add(ctx, 0, o.with())
	}
	for _, op := range []operation{o.sending, o.buffering, o.processing} {
		o.zeroOperation(ctx, op)
	}
	for _, known := range errorTypes {
		o.sending.messages.Add(ctx, 0, o.with(o.sending.attributes(errorTypeKey.String(known.name))...))
	}
}

// zeroOperation creates the series of an operation's successes, and of its failures without a known type.
func (o *observer) zeroOperation(ctx context.Context, op operation, attrs ...attribute.KeyValue) {
	attrs = op.attributes(attrs...)
	op.messages.Add(ctx, 0, o.with(attrs...))
	op.messages.Add(ctx, 0, o.with(append(attrs, otherError)...))
}

// watch measures the gauges whenever metrics are collected.
func (o *observer) watch(m *kfka.Manager) (stop func()) {
	gauges := []metric.Observable{o.listeners, o.listenerLag}
	for _, gauge := range o.ofConsumers {
		gauges = append(gauges, gauge.Int64ObservableGauge)
	}
	registration, err := o.meter.RegisterCallback(func(ctx context.Context, out metric.Observer) error {
		count, lag := m.Backlog()
		out.ObserveInt64(o.listeners, int64(count), o.with())
		out.ObserveInt64(o.listenerLag, lag, o.with())
		ctx, cancel := context.WithTimeout(ctx, longestLookUp)
		defer cancel()
		infos, err := consumer.List(ctx, m)
		if err != nil && !errors.Is(err, errors.ErrUnsupported) {
			otel.Handle(err) // returning the error would make some readers discard the other metrics
		}
		for _, info := range infos {
			group := groupName.String(info.Name)
			for _, gauge := range o.ofConsumers {
				out.ObserveInt64(gauge.Int64ObservableGauge, gauge.of(info), o.with(group))
			}
			o.zeroOperation(ctx, o.processing, group) // only here are the consumers' names known
			o.deadLetters.Add(ctx, 0, o.with(group))
		}
		return nil
	}, gauges...)
	if err != nil {
		otel.Handle(err)
		return func() {}
	}
	return func() {
		if err := registration.Unregister(); err != nil {
			otel.Handle(err)
		}
	}
}
