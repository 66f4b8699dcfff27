// Package prom gives Prometheus the metrics of the consumers and clients in a [troupe.Monitor]. Register
// [NewCollector]:
//
//	cfg.Monitor = new(troupe.Monitor)
//	prometheus.MustRegister(prom.NewCollector(cfg.Monitor))
//	mux.Handle("/metrics", promhttp.Handler())
//
// The collector reads the counters at each scrape, so a partition's series disappear when the consumer gives it up.
// alerts.yaml, in this directory, has alert rules. docs/observability.md lists the metrics.
package prom

import (
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/telemetry"
)

// NewCollector returns a collector to register. Each series has the labels
// client, which is a name that the monitor gave, and group.
func NewCollector(m *troupe.Monitor) prometheus.Collector { return collector{m} }

type collector struct{ monitor *troupe.Monitor }

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, m := range all() {
		out <- m.desc
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	for _, client := range c.monitor.Clients() {
		s := client.Snapshot()
		series{out, nil}.with(s.Name, "").client(s)
	}
	for _, consumer := range c.monitor.Consumers() {
		s := consumer.Snapshot()
		own := series{out, nil}.with(s.Name, s.Group)
		own.client(s.ClientSnapshot)
		own.consumer(s)
	}
}

// series writes metrics that share their first labels.
type series struct {
	out    chan<- prometheus.Metric
	labels []string
}

func (s series) with(labels ...string) series {
	s.labels = s.labels[:len(s.labels):len(s.labels)]
	for _, label := range labels {
		s.labels = append(s.labels, strings.ToValidUTF8(label, "\uFFFD"))
	}
	return s
}

func (s series) put(m metric, value float64) {
	s.out <- prometheus.MustNewConstMetric(m.desc, m.kind, value, s.labels...)
}

// known leaves out a number that is not known yet.
func (s series) known(m metric, value int64) {
	if value >= 0 {
		s.put(m, float64(value))
	}
}

func (s series) flag(m metric, set bool) {
	if set {
		s.put(m, 1)
	} else {
		s.put(m, 0)
	}
}

func (s series) timing(m metric, t telemetry.Timing) {
	s.out <- prometheus.MustNewConstHistogram(m.desc, t.Count, t.Seconds, t.Buckets, s.labels...)
}

// alarming events have their series from the start: increase() cannot see the step from no series to 1.
var alarming = []telemetry.Event{
	telemetry.ActorRestarted{}, telemetry.ActorGaveUp{}, telemetry.CommitFailed{}, telemetry.ConnectionFailed{},
	telemetry.RebalanceStarted{}, telemetry.Lost{}, telemetry.OffsetReset{}, telemetry.LogTruncated{}, telemetry.SendFailed{},
	telemetry.KeyParked{}, telemetry.OutageBegan{}, telemetry.DeliveriesRanOut{}, telemetry.TimerFailed{}, telemetry.StoreRebuilt{},
}

func (s series) client(c troupe.ClientSnapshot) {
	s.flag(reachable, c.Reachable)
	for _, e := range alarming {
		c.Counts[e.Kind().Name] += 0
	}
	for name, count := range c.Counts {
		s.with(name).known(events, count)
	}
	for api, r := range c.Totals.Requests {
		s.with(api).timing(requestDuration, r.Took)
		s.with(api).known(requestFailures, r.Failed)
	}
	for name, t := range c.Totals.Topics {
		if topic := s.with(name); t.Sent+t.Unsent > 0 {
			topic.known(sentRecords, t.Sent)
			topic.known(sentBytes, t.SentBytes)
			topic.known(unsentRecords, t.Unsent)
			topic.timing(sendDuration, t.Sending)
		}
	}
}

func (s series) consumer(c troupe.Snapshot) {
	s.flag(up, !c.Stopped)
	s.flag(rebalancing, !c.Stopped && !c.Member.Settled)
	s.put(memory, float64(c.Memory))
	s.put(pinnedMemory, float64(c.PinnedMemory))
	s.put(memoryLimit, float64(c.MemoryLimit))
	if c.Stopped {
		c.Partitions, c.Flow.Outage = nil, nil
	}
	s.flow(c.Flow, c.Partitions)
	s.put(assigned, float64(len(c.Partitions)))
	for name, t := range c.Totals.Topics {
		if topic := s.with(name); t.Assigned {
			topic.known(fetchedBytes, t.FetchedBytes)
			topic.known(handlerFailures, t.HandlerFailures)
			topic.known(skipped, t.Skipped)
			topic.known(retried, t.Retried)
			topic.known(deadLetters, t.DeadLettered)
			topic.known(asideFailures, t.SetAsideFailures)
			topic.timing(handlerDuration, t.Handling)
		}
	}
	for _, p := range c.Partitions {
		s.with(p.Topic, strconv.Itoa(int(p.Partition))).partition(p)
	}
}

func (s series) flow(f telemetry.Flow, partitions []telemetry.Partition) {
	var lasted time.Duration
	if f.Outage != nil {
		lasted = time.Since(f.Outage.Since)
	}
	s.put(outage, lasted.Seconds())
	if f.RateLimit > 0 {
		s.put(rateLimit, f.RateLimit)
	}
	if f.MaxConcurrency > 0 {
		s.put(maxConcurrency, float64(f.MaxConcurrency))
	}
	atGate := map[telemetry.Gate]int64{telemetry.OutputGate: 0, telemetry.OutageGate: 0, telemetry.ConcurrencyGate: 0, telemetry.RateGate: 0}
	for _, p := range partitions {
		if p.Gate != "" {
			atGate[p.Gate]++
		}
	}
	for gate, count := range atGate {
		s.with(string(gate)).known(waiting, count)
	}
}

func (s series) partition(p telemetry.Partition) {
	s.with(string(p.State)).put(state, 1)
	s.known(position, p.Position)
	s.known(committed, p.Committed)
	s.known(handled, p.Handled)
	s.known(restarts, int64(p.Restarts))
	s.known(lag, p.Lag)
	if p.Lag >= 0 || p.Unreachable && p.Stalled > 0 { // records that were seen waiting still do
		s.put(lagTime, p.LagTime.Seconds())
		s.put(stalled, p.Stalled.Seconds())
	}
	if p.State == telemetry.Held && p.Failure != nil {
		s.known(heldOffset, p.Failure.Offset)
	}
	if parked := p.Parked; parked != nil {
		s.put(parkedKeys, float64(parked.Keys))
		s.put(parkedRecords, float64(parked.Records))
		s.put(parkedTime, max(0, time.Since(parked.Oldest[0].Since).Seconds())) // another member's clock may have set it
	}
	if p.Locked > 0 {
		s.put(lockedRecords, float64(p.Locked))
	}
	if p.Restore != nil {
		s.known(toRestore, p.Restore.Total-p.Restore.Done)
	}
	if t := p.Timers; t != nil {
		s.put(timerKeys, float64(t.Keys))
		s.put(failingTimers, float64(t.Failing))
	}
}
