package prom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/troupe-go/troupe/deadletter"
)

// NewDeadLetterCollector returns a collector of what a program does with a store,
// labelled with its topic. The dead letters that consumers write are in [NewCollector]'s.
func NewDeadLetterCollector(store *deadletter.Store) prometheus.Collector {
	define := func(name, help string) metric {
		return describe("dead_letter_"+name, help, nil, prometheus.Labels{"topic": store.Topic()})
	}
	replayed := define("replayed_total", "Entries whose replay was acknowledged.")
	resolved := define("resolved_total", "Entries that were closed, replayed ones included.")
	malformed := define("malformed_total", "Records met in the topic that were not entries.")
	open := define("open_entries", "Open entries, as of the latest whole listing.")
	return storeCollector{store, replayed, resolved, malformed, open}
}

type storeCollector struct {
	store                               *deadletter.Store
	replayed, resolved, malformed, open metric
}

func (c storeCollector) Describe(out chan<- *prometheus.Desc) {
	for _, m := range []metric{c.replayed, c.resolved, c.malformed, c.open} {
		out <- m.desc
	}
}

func (c storeCollector) Collect(out chan<- prometheus.Metric) {
	s, stats := series{out: out}, c.store.Stats()
	s.known(c.replayed, stats.Replayed)
	s.known(c.resolved, stats.Resolved)
	s.known(c.malformed, stats.Malformed)
	s.known(c.open, stats.Open)
}
