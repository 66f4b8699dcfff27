// Package otelmetrics gives OpenTelemetry the metrics of a [troupe.Monitor], named by the messaging conventions. Give
// [NewProducer] to your exporter's reader:
//
//	cfg.Monitor = new(troupe.Monitor)
//	reader := metric.NewManualReader(metric.WithProducer(otelmetrics.NewProducer(cfg.Monitor)))
//	provider := metric.NewMeterProvider(metric.WithReader(reader))
//
// It reads the monitor's counters at each collection, so it adds nothing to the cost of a record.
package otelmetrics

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	semconv "go.opentelemetry.io/otel/semconv/v1.40.0"
	"go.opentelemetry.io/otel/semconv/v1.40.0/messagingconv"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/telemetry"
)

// NewProducer returns a source of metrics for a reader; see [metric.WithProducer]. All are cumulative.
func NewProducer(m *troupe.Monitor) metric.Producer { return producer{m} }

type producer struct{ monitor *troupe.Monitor }

// bounds are the buckets that the conventions advise, in seconds.
var bounds = []float64{0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10}

var (
	send    = []attribute.KeyValue{semconv.MessagingOperationName("send"), semconv.MessagingOperationTypeSend}
	process = []attribute.KeyValue{semconv.MessagingOperationName("process"), semconv.MessagingOperationTypeProcess}
	// operations has those of Kafka's requests that are messaging operations.
	operations = map[string][]attribute.KeyValue{
		"Produce":         send,
		"Fetch":           {semconv.MessagingOperationName("poll"), semconv.MessagingOperationTypeReceive},
		"OffsetCommit":    {semconv.MessagingOperationName("commit"), semconv.MessagingOperationTypeSettle},
		"TxnOffsetCommit": {semconv.MessagingOperationName("commit_in_transaction"), semconv.MessagingOperationTypeSettle},
	}
)

// Produce implements [metric.Producer].
func (p producer) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	var all points
	for _, client := range p.monitor.Clients() {
		s := client.Snapshot()
		all.addTotals(seriesOf(s, ""), s.Totals)
	}
	for _, consumer := range p.monitor.Consumers() {
		s := consumer.Snapshot()
		own := seriesOf(s.ClientSnapshot, s.Group)
		all.addTotals(own, s.Totals)
		if !s.Stopped {
			all.addLags(own, s.Partitions)
		}
	}
	scope := instrumentation.Scope{Name: "github.com/troupe-go/troupe", SchemaURL: semconv.SchemaURL}
	return []metricdata.ScopeMetrics{{Scope: scope, Metrics: all.metrics()}}, nil
}

// points gathers the data points of each metric.
type points struct {
	sent, consumed, lag    []metricdata.DataPoint[int64]
	operations, processing []metricdata.HistogramDataPoint[float64]
}

func (p *points) addTotals(s series, totals telemetry.Totals) {
	for api, requests := range totals.Requests {
		if operation, ok := operations[api]; ok {
			p.operations = append(p.operations, s.with(operation...).timings(requests.Took)...)
		}
	}
	for name, t := range totals.Topics {
		if name == "" {
			continue // these sends failed before any could be attempted
		}
		topic := s.with(semconv.MessagingDestinationName(name))
		if t.Sent > 0 {
			p.sent = append(p.sent, topic.with(send...).number(t.Sent))
		}
		if t.Unsent > 0 {
			p.sent = append(p.sent, topic.with(send...).with(semconv.ErrorTypeOther).number(t.Unsent))
		}
		if t.Assigned {
			p.consumed = append(p.consumed, topic.with(process...).number(t.Delivered))
			p.processing = append(p.processing, topic.with(process...).timings(t.Handling)...)
		}
	}
}

func (p *points) addLags(s series, partitions []telemetry.Partition) {
	for _, partition := range partitions {
		if partition.Lag >= 0 {
			id := semconv.MessagingDestinationPartitionID(strconv.Itoa(int(partition.Partition)))
			p.lag = append(p.lag, s.with(semconv.MessagingDestinationName(partition.Topic), id).number(partition.Lag))
		}
	}
}

// convention is a metric that the conventions define.
type convention interface {
	Name() string
	Description() string
	Unit() string
}

// metrics returns those that have any points.
func (p *points) metrics() (all []metricdata.Metrics) {
	add := func(c convention, points int, data metricdata.Aggregation) {
		if points > 0 {
			all = append(all, metricdata.Metrics{Name: c.Name(), Description: c.Description(), Unit: c.Unit(), Data: data})
		}
	}
	counter := func(c convention, points []metricdata.DataPoint[int64]) {
		add(c, len(points), metricdata.Sum[int64]{DataPoints: points, Temporality: metricdata.CumulativeTemporality, IsMonotonic: true})
	}
	histogram := func(c convention, points []metricdata.HistogramDataPoint[float64]) {
		add(c, len(points), metricdata.Histogram[float64]{DataPoints: points, Temporality: metricdata.CumulativeTemporality})
	}
	counter(messagingconv.ClientSentMessages{}, p.sent)
	counter(messagingconv.ClientConsumedMessages{}, p.consumed)
	histogram(messagingconv.ClientOperationDuration{}, p.operations)
	histogram(messagingconv.ProcessDuration{}, p.processing)
	if len(p.lag) > 0 {
		all = append(all, metricdata.Metrics{
			Name: "troupe.partition.lag", Description: "Offsets from the position to the log's end.", Unit: "{message}",
			Data: metricdata.Gauge[int64]{DataPoints: p.lag},
		})
	}
	return all
}

// series makes points that share their attributes.
type series struct {
	attributes []attribute.KeyValue
	since, now time.Time
}

func seriesOf(s troupe.ClientSnapshot, group string) series {
	own := series{since: s.Totals.Since, now: time.Now()}.with(semconv.MessagingSystemKafka, attribute.String("troupe.client", s.Name))
	if group != "" {
		own = own.with(semconv.MessagingConsumerGroupName(strings.ToValidUTF8(group, "\uFFFD")))
	}
	return own
}

func (s series) with(more ...attribute.KeyValue) series {
	s.attributes = slices.Concat(s.attributes, more)
	return s
}

func (s series) number(value int64) metricdata.DataPoint[int64] {
	return metricdata.DataPoint[int64]{Attributes: attribute.NewSet(s.attributes...), StartTime: s.since, Time: s.now, Value: value}
}

// timings returns a point for what succeeded and, if anything has failed, one for that.
func (s series) timings(t telemetry.Timing) []metricdata.HistogramDataPoint[float64] {
	if t.Failed == nil {
		return []metricdata.HistogramDataPoint[float64]{s.timing(t)}
	}
	succeeded := telemetry.Timing{Count: t.Count - t.Failed.Count, Seconds: max(0, t.Seconds-t.Failed.Seconds), Buckets: maps.Clone(t.Buckets)}
	for bound, count := range t.Failed.Buckets {
		succeeded.Buckets[bound] -= count
	}
	return []metricdata.HistogramDataPoint[float64]{s.timing(succeeded), s.with(semconv.ErrorTypeOther).timing(*t.Failed)}
}

func (s series) timing(t telemetry.Timing) metricdata.HistogramDataPoint[float64] {
	// A Timing's buckets each include those below, and OpenTelemetry's do not.
	counts, below := make([]uint64, 0, len(bounds)+1), uint64(0)
	for _, bound := range bounds {
		counts, below = append(counts, t.Buckets[bound]-below), t.Buckets[bound]
	}
	return metricdata.HistogramDataPoint[float64]{
		Attributes: attribute.NewSet(s.attributes...), StartTime: s.since, Time: s.now,
		Count: t.Count, Sum: t.Seconds, Bounds: slices.Clone(bounds), BucketCounts: append(counts, t.Count-below),
	}
}
