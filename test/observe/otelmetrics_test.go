package observe_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry/otelmetrics"
)

func TestOpenTelemetryMetricsFollowTheMessagingConventions(t *testing.T) {
	virtual(t, 1, 10, func(t *testing.T, p *process) {
		reader := metric.NewManualReader(metric.WithProducer(otelmetrics.NewProducer(p.monitor)))
		defer metric.NewMeterProvider(metric.WithReader(reader)).Shutdown(t.Context()) //nolint:errcheck // it has no exporter
		out := p.Cluster.Topic(1)
		m := p.run(troupe.Each(func(ctx context.Context, r troupe.Record) error {
			time.Sleep(60 * time.Millisecond)
			if r.Offset == 4 && troupe.Retries(ctx) < 2 {
				return errBoom
			}
			return troupe.Emit(ctx, r, troupe.To(out), r.Message())
		}))
		m.CatchUp()
		time.Sleep(2 * time.Second) // for a commit

		var collected metricdata.ResourceMetrics
		rig.Is(t, reader.Collect(t.Context(), &collected), nil)
		// Each point is named by its metric, its unit and those attributes that not all have.
		got := map[string]string{}
		put := func(m metricdata.Metrics, set attribute.Set, value string) {
			name := []string{m.Name, m.Unit}
			for key, want := range map[attribute.Key]string{"messaging.system": "kafka", "messaging.consumer.group.name": p.Group, "troupe.client": p.Group} {
				has, _ := set.Value(key)
				rig.Equal(t, string(key), has.AsString(), want)
			}
			for _, key := range []attribute.Key{"messaging.operation.name", "messaging.operation.type", "messaging.destination.name", "messaging.destination.partition.id", "error.type"} {
				if has, ok := set.Value(key); ok {
					name = append(name, strings.NewReplacer(p.Topic, "IN", out, "OUT").Replace(has.AsString()))
				}
			}
			got[strings.Join(name, " ")] = value
		}
		for _, m := range collected.ScopeMetrics[0].Metrics {
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, point := range data.DataPoints {
					put(m, point.Attributes, fmt.Sprint(point.Value, data.IsMonotonic, point.StartTime.Before(point.Time)))
				}
			case metricdata.Gauge[int64]:
				put(m, data.DataPoints[0].Attributes, fmt.Sprint(data.DataPoints[0].Value))
			case metricdata.Histogram[float64]:
				for _, point := range data.DataPoints {
					rig.Equal(t, "bounds", point.Bounds, []float64{0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10})
					rig.Equal(t, "no bucket is above the count", slices.Max(point.BucketCounts) <= point.Count && point.Count > 0, true)
					if put(m, point.Attributes, "some"); m.Name == "messaging.process.duration" {
						put(m, point.Attributes, fmt.Sprintf("%d in %.2f, %d up to 75ms", point.Count, point.Sum, point.BucketCounts[4]))
					}
				}
			}
		}
		rig.Equal(t, "points", got, map[string]string{
			"messaging.client.consumed.messages {message} process process IN": "12 true true",
			"messaging.client.sent.messages {message} send send OUT":          "10 true true",
			"messaging.process.duration s process process IN":                 "10 in 0.60, 10 up to 75ms",
			"messaging.process.duration s process process IN _OTHER":          "2 in 0.12, 2 up to 75ms",
			"messaging.client.operation.duration s send send":                 "some",
			"messaging.client.operation.duration s poll receive":              "some",
			"messaging.client.operation.duration s commit settle":             "some",
			"troupe.partition.lag {message} IN 0":                             "0",
		})
	})
}
