package observe_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/deadletter"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/telemetry/tracing"
)

var tracingErrors rig.Log[error]

func init() { otel.SetErrorHandler(otel.ErrorHandlerFunc(tracingErrors.Add)) }

// exporter hands each span to a function.
type exporter struct {
	*tracetest.NoopExporter
	take func(sdk.ReadOnlySpan)
}

func (e exporter) ExportSpans(_ context.Context, spans []sdk.ReadOnlySpan) error {
	for _, span := range spans {
		e.take(span)
	}
	return nil
}

func exportingTo(take func(sdk.ReadOnlySpan)) *sdk.TracerProvider {
	return sdk.NewTracerProvider(sdk.WithSyncer(exporter{take: take}))
}

func (p *process) sendTraced(t *testing.T, tracer *tracing.Tracer, messages ...troupe.Message) {
	cfg := p.Config()
	cfg.Producer.Middleware = []troupe.SendMiddleware{tracer.Send}
	client, err := troupe.Connect(t.Context(), cfg)
	rig.Is(t, err, nil)
	_, err = client.SendSync(t.Context(), troupe.To(p.Topic), messages...)
	rig.Is(t, err, nil)
	rig.Is(t, client.Close(t.Context()), nil)
}

func attributesOf(span sdk.ReadOnlySpan) string {
	set := attribute.NewSet(span.Attributes()...)
	return set.Encoded(attribute.DefaultEncoder())
}

// server returns the attributes that name the leader of partition 0.
func (p *process) server(t *testing.T) string {
	client, err := troupe.Connect(t.Context(), p.Config())
	rig.Is(t, err, nil)
	defer client.Close(t.Context())
	view, err := client.Metadata(t.Context(), p.Topic)
	rig.Is(t, err, nil)
	host, port, err := net.SplitHostPort(view.Brokers[view.Topics[p.Topic].Partitions[0].Leader].Addr)
	rig.Is(t, err, nil)
	return "server.address=" + host + ",server.port=" + port
}

func TestOnlyANullValueIsATombstone(t *testing.T) {
	p := fed(t, 1, 0)
	var spans rig.Log[sdk.ReadOnlySpan]
	tracer := tracing.New(tracing.Options{Provider: exportingTo(spans.Add)})
	p.sendTraced(t, tracer, troupe.Message{Key: []byte("k")}, troupe.Message{Key: []byte("k"), Value: []byte{}})
	p.run(new(rig.Sink).Handler().With(tracer.Handle))
	for _, span := range spans.WaitLen(t, 4) {
		about := attributesOf(span)
		rig.Equal(t, about, strings.Contains(about, "messaging.kafka.message.tombstone=true"), strings.Contains(about, "offset=0"))
	}
}

func TestOneTraceFollowsARecordThroughSendRetryDeadLetterAndReplay(t *testing.T) {
	p := fed(t, 1, 0)
	var spans rig.Log[sdk.ReadOnlySpan]
	tracer := tracing.New(tracing.Options{Provider: exportingTo(spans.Add)})
	p.sendTraced(t, tracer, troupe.Message{Key: []byte("secret"), Value: []byte("secret")})
	send := spans.WaitLen(t, 1)[0]
	rig.Equal(t, "the send", fmt.Sprint(send.Name(), " ", send.SpanKind(), " ", attributesOf(send)), fmt.Sprintf("send %s producer messaging.destination.name=%[1]s,"+
		"messaging.destination.partition.id=0,messaging.kafka.offset=0,messaging.operation.name=send,messaging.operation.type=send,messaging.system=kafka,%s", p.Topic, p.server(t)))
	header := p.ReadAll(p.Topic)[0].Headers[0]
	rig.Equal(t, "the header", header.Key+": "+string(header.Value), fmt.Sprintf("traceparent: 00-%s-%s-01", send.SpanContext().TraceID(), send.SpanContext().SpanID()))

	p.cfg.Failure = troupe.FailureConfig{Attempts: 1, RetryDelays: []time.Duration{time.Millisecond}, Then: troupe.DeadLetter}
	var inHandler rig.Log[trace.SpanID]
	m := p.run(troupe.Each(func(ctx context.Context, _ troupe.Record) error {
		switch inHandler.Add(trace.SpanContextFromContext(ctx).SpanID()); len(inHandler.All()) {
		case 1:
			return errBoom
		case 2:
			panic(errBoom)
		}
		return nil
	}).With(tracer.Handle))
	rig.Await[telemetry.DeadLettered](m, 1)
	_, err := p.deadLetters(t).Replay(t.Context(), deadletter.Filter{})
	rig.Is(t, err, nil)
	for i, span := range spans.WaitLen(t, 4)[1:] {
		rig.Equal(t, "the name", span.Name(), "process "+p.Topic)
		rig.Equal(t, "the parent", span.Parent(), send.SpanContext().WithRemote(true))
		rig.Equal(t, "the handler's span", inHandler.All()[i], span.SpanContext().SpanID())
		rig.Equal(t, "the status", span.Status().Code, []codes.Code{codes.Error, codes.Error, codes.Unset}[i])
		contains(t, attributesOf(span), "messaging.consumer.group.name="+p.Group, "messaging.kafka.offset=0", "messaging.operation.type=process", p.server(t))
		lacks(t, attributesOf(span), "secret")
		lacks(t, attributesOf(span), "tombstone")
	}
}

func TestABatchLinksToItsSendsAndAForwardedRecordKeepsItsTrace(t *testing.T) {
	p := fed(t, 1, 0)
	var spans rig.Log[sdk.ReadOnlySpan]
	tracer := tracing.New(tracing.Options{Provider: exportingTo(spans.Add)})
	const traceID = "0af7651916cd43dd8448eb211c80319c"
	p.sendTraced(t, tracer, troupe.Message{Headers: troupe.NewHeaders(troupe.Header{Key: "traceparent", Value: []byte("00-" + traceID + "-b7ad6b7169203331-01")})})
	p.Produce(&kgo.Record{Topic: p.Topic, Headers: []kgo.RecordHeader{{Key: "traceparent", Value: []byte("\xff nonsense")}}})
	send := spans.WaitLen(t, 1)[0].SpanContext()
	rig.Equal(t, "the trace", send.TraceID().String(), traceID)
	rig.Equal(t, "headers", len(p.ReadAll(p.Topic)[0].Headers), 1)

	p.run(troupe.Batches(func(context.Context, troupe.Batch) error { return nil }).With(tracer.Handle)).CatchUp()
	rig.Is(t, tracer.Flush(t.Context()), nil)
	batch := spans.All()[1]
	contains(t, attributesOf(batch), "messaging.batch.message_count=2", p.server(t))
	rig.Equal(t, "links", batch.Links(), []sdk.Link{{SpanContext: send.WithRemote(true)}})
}

type brokenPropagator struct{ propagation.TraceContext }

func (brokenPropagator) Inject(_ context.Context, c propagation.TextMapCarrier) {
	c.Set("half", "written")
	panic(errBoom)
}

func (brokenPropagator) Extract(context.Context, propagation.TextMapCarrier) context.Context {
	return nil
}

type brokenSampler struct{ sdk.Sampler }

func (brokenSampler) ShouldSample(sdk.SamplingParameters) sdk.SamplingResult { panic(errBoom) }

func TestBrokenTracingStopsNoRecord(t *testing.T) {
	for name, options := range map[string]func(hung func() error) tracing.Options{
		"propagator": func(func() error) tracing.Options { return tracing.Options{Propagator: brokenPropagator{}} },
		"sampler": func(func() error) tracing.Options {
			return tracing.Options{Provider: sdk.NewTracerProvider(sdk.WithSampler(brokenSampler{}))}
		},
		"panicking exporter": func(func() error) tracing.Options {
			return tracing.Options{Provider: exportingTo(func(sdk.ReadOnlySpan) { panic(errBoom) })}
		},
		"hung exporter": func(hung func() error) tracing.Options {
			return tracing.Options{Provider: exportingTo(func(sdk.ReadOnlySpan) { _ = hung() })}
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := fed(t, 1, 0)
			hung, _ := hang(t)
			tracer, headers := tracing.New(options(hung)), troupe.NewHeaders(troupe.Header{Key: "tenant"})
			p.sendTraced(t, tracer, troupe.Message{Headers: headers}, troupe.Message{Headers: headers})
			var sink rig.Sink
			m := p.run(sink.Handler().With(tracer.Handle))
			m.CatchUp()
			m.Close()
			_, half := sink.All()[0].Headers.Get("half")
			rig.Equal(t, "offsets, a half-written header, failures", fmt.Sprint(sink.Offsets(0), half, m.Snapshot().Counts["handler_failed"]), "[0 1] false 0")
		})
	}
	t.Cleanup(func() { contains(t, fmt.Sprint(tracingErrors.All()), "tracing failed: panic: boom") })
}
