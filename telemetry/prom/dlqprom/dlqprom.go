// Package dlqprom gives Prometheus the counts of what a program has replayed and resolved with a [deadletter.Store].
// Register [NewCollector]:
//
//	letters, err := deadletter.Open(ctx, cfg, deadletter.Options{})
//	if err != nil {
//		return err
//	}
//	prometheus.MustRegister(dlqprom.NewCollector(letters))
//
// To count the dead letters that consumers write, use package prom. The two are separate so that a consumer need not
// link the store.
package dlqprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/troupe-go/troupe/deadletter"
)

// NewCollector returns a collector to register. Its series have the store's topic as a label.
func NewCollector(store *deadletter.Store) prometheus.Collector {
	describe := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc("troupe_dead_letter_"+name, help, nil, prometheus.Labels{"topic": store.Topic()})
	}
	return collector{
		store:     store,
		replayed:  describe("replayed_total", "Entries whose replay was acknowledged."),
		resolved:  describe("resolved_total", "Entries that were closed, replayed ones included."),
		malformed: describe("malformed_total", "Records met in the topic that were not entries."),
		open:      describe("open_entries", "Open entries, as of the latest whole listing."),
	}
}

type collector struct {
	store                               *deadletter.Store
	replayed, resolved, malformed, open *prometheus.Desc
}

func (c collector) Describe(out chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{c.replayed, c.resolved, c.malformed, c.open} {
		out <- d
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	stats := c.store.Stats()
	out <- prometheus.MustNewConstMetric(c.replayed, prometheus.CounterValue, float64(stats.Replayed))
	out <- prometheus.MustNewConstMetric(c.resolved, prometheus.CounterValue, float64(stats.Resolved))
	out <- prometheus.MustNewConstMetric(c.malformed, prometheus.CounterValue, float64(stats.Malformed))
	if stats.Open >= 0 {
		out <- prometheus.MustNewConstMetric(c.open, prometheus.GaugeValue, float64(stats.Open))
	}
}
