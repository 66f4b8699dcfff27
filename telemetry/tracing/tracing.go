// Package tracing follows a record from its producer to its handler with OpenTelemetry spans. The trace's context
// travels in the record's headers, and the spans follow the messaging conventions.
//
//	tracer := tracing.New(tracing.Options{})
//	cfg.Producer.Middleware = append(cfg.Producer.Middleware, tracer.Send)
//	err := troupe.Run(ctx, cfg, handler.With(tracer.Handle))
//	err = errors.Join(err, tracer.Flush(context.Background()))
//
// [New] returns a [Tracer]. [Tracer.Send] is its middleware for sends, and [Tracer.Handle] for handlers. Call
// [Tracer.Flush] before you shut the provider down.
//
// Tracing never stops a record. If a propagator, sampler or exporter panics, that span is lost. If an exporter hangs,
// spans are dropped once their queue is full.
package tracing

import (
	"context"
	"errors"
	"net"
	"strconv"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.40.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/actors"
)

// maxLinks is the SDK's default limit, past which it would drop them.
const maxLinks = 128

// Options says where spans go, and how their context is written.
type Options struct {
	// Provider defaults to OpenTelemetry's global one.
	Provider trace.TracerProvider
	// Propagator defaults to W3C trace context and baggage.
	Propagator propagation.TextMapPropagator
}

// Tracer has the two middlewares, [Tracer.Send] and [Tracer.Handle].
type Tracer struct {
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator
	ender      ender
}

// New returns a tracer.
func New(o Options) *Tracer {
	if o.Provider == nil {
		o.Provider = otel.GetTracerProvider()
	}
	if o.Propagator == nil {
		o.Propagator = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
	}
	return &Tracer{tracer: o.Provider.Tracer("github.com/troupe-go/troupe", trace.WithSchemaURL(semconv.SchemaURL)), propagator: o.Propagator}
}

// Flush waits until the spans that are over have reached the provider. Call it before shutting that down.
func (t *Tracer) Flush(ctx context.Context) error { return t.ender.flush(ctx) }

// Send is a [troupe.SendMiddleware]. Its span lasts until the record is acknowledged.
// The parent is the span of ctx or, without one, that in the message's own headers,
// so a record that is sent on or replayed stays in its trace.
func (t *Tracer) Send(next troupe.SendFunc) troupe.SendFunc {
	return func(ctx context.Context, to troupe.Target, m troupe.Message) troupe.Future {
		parent := ctx
		if !trace.SpanContextFromContext(ctx).IsValid() {
			parent = t.extract(ctx, m.Headers)
		}
		traced, span := t.start(parent, "send", to.Topic(), trace.SpanKindProducer, trace.WithAttributes(append(tombstone(m.Value), semconv.MessagingOperationTypeSend)...))
		m.Headers = t.inject(traced, m.Headers)
		future := next(traced, to, m)
		if span != nil {
			future.OnDone(func(meta troupe.Metadata, err error) {
				t.ender.end(span, err, place(ctx, to.Topic(), meta.Partition, meta.Offset)...)
			})
		}
		return future
	}
}

// Handle is a [troupe.Middleware]. Each attempt has a span, which the handler's
// context carries. A record's is a child of its send; a batch's links to its records' sends.
func (t *Tracer) Handle(_ troupe.Partition, next troupe.Actor) troupe.Actor {
	traced := next
	if next.Record != nil {
		traced.Record = func(ctx context.Context, r troupe.Record) error {
			sent := t.extract(ctx, r.Headers)
			return t.process(sent, r.Topic, append(place(ctx, r.Topic, r.Partition, r.Offset), tombstone(r.Value)...), link(ctx, sent, nil),
				func(ctx context.Context) error { return next.Record(ctx, r) })
		}
	}
	if next.Batch != nil {
		traced.Batch = func(ctx context.Context, b troupe.Batch) error {
			var links []trace.Link
			for r := range b.All() {
				links = link(ctx, t.extract(ctx, r.Headers), links)
				if len(links) == maxLinks {
					break
				}
			}
			return t.process(ctx, b.Topic(), append(place(ctx, b.Topic(), b.Partition(), -1), semconv.MessagingBatchMessageCount(b.Len())), links,
				func(ctx context.Context) error { return next.Batch(ctx, b) })
		}
	}
	return traced
}

// link adds a link to the span of sent, if its record brought one.
func link(ambient, sent context.Context, links []trace.Link) []trace.Link {
	if from := trace.SpanContextFromContext(sent); !from.Equal(trace.SpanContextFromContext(ambient)) {
		return append(links, trace.Link{SpanContext: from})
	}
	return links
}

var errPanicked = errors.New("the handler panicked")

func (t *Tracer) process(ctx context.Context, topic string, about []attribute.KeyValue, links []trace.Link, call func(context.Context) error) (err error) {
	about = append(about, semconv.MessagingOperationTypeProcess)
	if c := troupe.ConsumerOf(ctx); c != nil && c.Group() != "" {
		about = append(about, semconv.MessagingConsumerGroupName(c.Group()))
	}
	ctx, span := t.start(ctx, "process", topic, trace.SpanKindConsumer, trace.WithAttributes(about...), trace.WithLinks(links...))
	if span != nil {
		err = errPanicked // unless the call returns
		defer func() { t.ender.end(span, err) }()
	}
	return call(ctx)
}

// start returns a nil span if there is none to end. Its context is always derived from ctx.
func (t *Tracer) start(ctx context.Context, operation, topic string, kind trace.SpanKind, more ...trace.SpanStartOption) (_ context.Context, recording trace.Span) {
	safely(func() {
		_, span := t.tracer.Start(ctx, operation+" "+topic, append(more, trace.WithSpanKind(kind), trace.WithAttributes(
			semconv.MessagingSystemKafka, semconv.MessagingOperationName(operation), semconv.MessagingDestinationName(topic)))...)
		if span.IsRecording() {
			recording = span
		}
		ctx = trace.ContextWithSpan(ctx, span)
	})
	return ctx, recording
}

func tombstone(value []byte) []attribute.KeyValue {
	if value != nil {
		return nil
	}
	return []attribute.KeyValue{semconv.MessagingKafkaMessageTombstone(true)}
}

// place says what is known of a record's partition, offset and broker.
func place(ctx context.Context, topic string, partition int32, offset int64) (about []attribute.KeyValue) {
	if partition >= 0 {
		about = append(about, semconv.MessagingDestinationPartitionID(strconv.Itoa(int(partition))))
	}
	if offset >= 0 {
		about = append(about, semconv.MessagingKafkaOffsetKey.Int64(offset))
	}
	if host, port, err := net.SplitHostPort(actors.LeaderOf(ctx, troupe.TopicPartition{Topic: topic, Partition: partition})); err == nil {
		number, _ := strconv.Atoi(port) // the address was made from a number
		about = append(about, semconv.ServerAddress(host), semconv.ServerPort(number))
	}
	return about
}

// extract takes only the span and the baggage from the propagator, which so cannot cost a handler its context.
func (t *Tracer) extract(ctx context.Context, headers troupe.Headers) context.Context {
	if headers.Len() == 0 {
		return ctx
	}
	safely(func() {
		found := t.propagator.Extract(context.Background(), &carrier{headers})
		if span := trace.SpanContextFromContext(found); span.IsValid() {
			ctx = trace.ContextWithRemoteSpanContext(ctx, span)
		}
		if bag := baggage.FromContext(found); bag.Len() > 0 {
			ctx = baggage.ContextWithBaggage(ctx, bag)
		}
	})
	return ctx
}

// inject leaves the headers as they are unless the propagator finishes.
func (t *Tracer) inject(ctx context.Context, headers troupe.Headers) troupe.Headers {
	safely(func() {
		c := &carrier{headers}
		t.propagator.Inject(ctx, c)
		headers = c.headers
	})
	return headers
}

type carrier struct{ headers troupe.Headers }

func (c *carrier) Get(key string) string {
	value, _ := c.headers.Get(key)
	return string(value)
}

func (c *carrier) Set(key, value string) {
	c.headers = c.headers.Without(key).With(troupe.Header{Key: key, Value: []byte(value)})
}

func (c *carrier) Keys() (keys []string) {
	for key := range c.headers.All() {
		keys = append(keys, key)
	}
	return keys
}
