// Package kfkaotel reports a Manager's work as OpenTelemetry metrics and traces.
package kfkaotel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/kfka-go/eventlog/kfka"
)

const (
	scope    = "github.com/kfka-go/eventlog/kfkaotel"
	maxLinks = 128 // what the SDK keeps by default

	operationName = attribute.Key("messaging.operation.name")
	operationType = attribute.Key("messaging.operation.type")
	groupName     = attribute.Key("messaging.consumer.group.name")
	errorTypeKey  = attribute.Key("error.type")
)

var otherError = errorTypeKey.String("_OTHER")

// Options say where to report. The zero value uses the global providers.
type Options struct {
	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider
	// Log tells the Managers of one process apart, as the attribute kfka.log.
	Log string
}

type observer struct {
	instruments
	tracer trace.Tracer
	common []attribute.KeyValue
}

// Hooks returns the hooks for [kfka.WithHooks].
func Hooks(opts Options) (kfka.Hooks, error) {
	if opts.MeterProvider == nil {
		opts.MeterProvider = otel.GetMeterProvider()
	}
	if opts.TracerProvider == nil {
		opts.TracerProvider = otel.GetTracerProvider()
	}
	o := &observer{
		tracer: opts.TracerProvider.Tracer(scope),
		common: []attribute.KeyValue{attribute.String("messaging.system", "kfka"), attribute.String("kfka.log", opts.Log)},
	}
	if err := o.create(opts.MeterProvider.Meter(scope)); err != nil {
		return kfka.Hooks{}, fmt.Errorf("kfkaotel: %w", err)
	}
	ctx, plain := context.Background(), o.with()
	o.zeroCounters(ctx)
	delivered := o.with(o.sending.attributes()...)
	return kfka.Hooks{
		Start:      o.watch,
		Publish:    o.publishing(o.sending),
		Buffer:     o.publishing(o.buffering),
		Handle:     o.handle,
		Commit:     func(n int) { o.batchSize.Record(ctx, int64(n), plain) },
		Deliver:    func(n int64) { o.sending.messages.Add(ctx, n, delivered) },
		Drop:       func(n int64) { o.dropped.Add(ctx, n, plain) },
		DeadLetter: func(consumer string) { o.deadLetters.Add(ctx, 1, o.with(groupName.String(consumer))) },
		Evict: func(n int64, err error) {
			o.evicted.Add(ctx, n, plain)
			if err != nil {
				o.evictFailures.Add(ctx, 1, plain)
			}
		},
	}, nil
}

func (o *observer) with(more ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributeSet(attribute.NewSet(slices.Concat(more, o.common)...)) // a copy, since NewSet sorts it
}

func (o *observer) publishing(op operation) func(context.Context, []kfka.Message) (string, func(error)) {
	return func(ctx context.Context, msgs []kfka.Message) (string, func(error)) { return o.publish(ctx, op, msgs) }
}

func (o *observer) publish(ctx context.Context, op operation, msgs []kfka.Message) (string, func(error)) {
	ctx, done := o.begin(ctx, op, msgs, nil, trace.WithSpanKind(trace.SpanKindProducer))
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	text := carrier[kfka.TraceProperty]
	if state := carrier[kfka.TraceStateProperty]; state != "" {
		text += "\n" + state
	}
	return text, done
}

// handle links its span to each message's publisher. For a single message, the
// publisher's span is also the parent.
func (o *observer) handle(ctx context.Context, consumer string, msgs []kfka.Message) (context.Context, func(error)) {
	var links []trace.Link
	for _, msg := range msgs[:min(len(msgs), maxLinks)] {
		origin := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier(msg.Properties))
		if link := trace.LinkFromContext(origin); link.SpanContext.IsValid() {
			links = append(links, link)
		}
	}
	var parent trace.SpanContext // not whatever started the listener
	if len(msgs) == 1 && len(links) == 1 {
		parent = links[0].SpanContext
	}
	var group []attribute.KeyValue
	if consumer != "" {
		group = append(group, groupName.String(consumer))
	}
	return o.begin(trace.ContextWithSpanContext(ctx, parent), o.processing, msgs, group,
		trace.WithSpanKind(trace.SpanKindConsumer), trace.WithLinks(links...))
}

// begin starts a span and a clock. Topics go on spans only, and not into their
// names, since a log may have one for each user.
func (o *observer) begin(ctx context.Context, op operation, msgs []kfka.Message,
	attrs []attribute.KeyValue, opts ...trace.SpanStartOption,
) (context.Context, func(error)) {
	start, count := time.Now(), int64(len(msgs))
	attrs = op.attributes(attrs...)
	ctx, span := o.tracer.Start(ctx, op.name, append(opts, trace.WithAttributes(attrs...), trace.WithAttributes(o.common...))...)
	if span.IsRecording() {
		span.SetAttributes(describe(msgs)...)
	}
	return ctx, func(err error) {
		if err != nil {
			attrs = append(attrs, errorType(err))
			span.SetAttributes(errorType(err))
			span.SetStatus(codes.Error, err.Error())
		}
		span.End()
		set := o.with(attrs...)
		op.messages.Add(ctx, count, set)
		op.duration.Record(ctx, time.Since(start).Seconds(), set)
	}
}

func describe(msgs []kfka.Message) (attrs []attribute.KeyValue) {
	if len(msgs) > 1 {
		attrs = append(attrs, attribute.Int("messaging.batch.message_count", len(msgs)))
	} else if msgs[0].ID != "" {
		attrs = append(attrs, attribute.String("messaging.message.id", msgs[0].ID))
	}
	for i := range msgs {
		if msgs[i].Topic != msgs[0].Topic {
			return attrs
		}
	}
	return append(attrs, attribute.String("messaging.destination.name", msgs[0].Topic))
}

var errorTypes = []struct {
	err  error
	name string
}{
	{kfka.ErrOutcomeUnknown, "outcome_unknown"},
	{kfka.ErrUnavailable, "unavailable"},
	{kfka.ErrInvalidMessage, "invalid_message"},
	{kfka.ErrIDConflict, "id_conflict"},
	{kfka.ErrVersionConflict, "version_conflict"},
	{kfka.ErrClosed, "closed"},
	{context.Canceled, "canceled"},
	{context.DeadlineExceeded, "timeout"},
}

func errorType(err error) attribute.KeyValue {
	for _, known := range errorTypes {
		if errors.Is(err, known.err) {
			return errorTypeKey.String(known.name)
		}
	}
	return otherError
}
