// Package health answers liveness and readiness probes for the consumers of a [troupe.Monitor]:
//
//	cfg.Monitor = new(troupe.Monitor)
//	mux.Handle("/livez", health.Liveness(cfg.Monitor, health.Options{}))
//	mux.Handle("/readyz", health.Readiness(cfg.Monitor, health.Options{}))
//
// [Liveness] and [Readiness] both answer with a [Report] as JSON. It gives each consumer a [Status], and lists each
// partition that is not moving as a [Problem]. [Options.Check] returns the same report to your code.
//
// By default a failing record fails neither probe, since a restart would not mend it. [Options] can make readiness
// stricter.
package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/brief"
	"github.com/troupe-go/troupe/telemetry"
)

// Status is how a partition, a consumer or a process is doing.
type Status string

// The statuses, from the best to the worst. A whole has the worst of its parts'.
const (
	// Idle: there is nothing to read, and has not been for ten seconds.
	Idle Status = "idle"
	// Working: records are being handled.
	Working Status = "working"
	// Throttled: records wait for rate_limit or max_concurrency.
	Throttled Status = "throttled"
	// Starting: a consumer has no partitions yet, or a partition is restoring, or its handler has not begun.
	Starting Status = "starting"
	// Paused: the application or an operator paused a partition.
	Paused Status = "paused"
	// Stalled: records have waited for StallAfter with no error to blame, or a broker cannot be reached, or a topic is missing.
	Stalled Status = "stalled"
	// Failing: a partition is held, retrying or restarting, a timer is failing, an application is restarting a consumer or a task, or there is an outage.
	Failing Status = "failing"
	// Failed: a consumer or an application has stopped with an error, for good.
	Failed Status = "failed"
)

var ranking = []Status{Idle, Working, Throttled, Starting, Paused, Stalled, Failing, Failed}

// Compare orders statuses from the best to the worst.
func (s Status) Compare(other Status) int {
	return cmp.Compare(slices.Index(ranking, s), slices.Index(ranking, other))
}

func worse(a, b Status) Status { return slices.MaxFunc([]Status{a, b}, Status.Compare) }

// Options says what counts as stalled, and as ready. The zero value suits most.
type Options struct {
	// StallAfter is how long records may wait with no progress. Zero means 30 seconds.
	StallAfter time.Duration
	// CaughtUp makes readiness require that no partition lags by more than MaxLag records.
	CaughtUp bool
	MaxLag   int64
	// NoneHeld makes readiness fail while a partition is held. That also blocks a
	// rollout, if the new version fails at the same record.
	NoneHeld bool
}

// Report is the health of a process.
type Report struct {
	Status    Status     `json:"status"`
	Live      bool       `json:"live"`
	Ready     bool       `json:"ready"`
	Consumers []Consumer `json:"consumers"`
	// Clients lists only those that cannot reach a broker.
	Clients []Client `json:"clients,omitempty"`
	Apps    []App    `json:"apps,omitempty"`
}

// Consumer is the health of one consumer.
type Consumer struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	// Reason explains a Status that is not one of its partitions'.
	Reason string `json:"reason,omitempty"`
	// Rebalancing says that its assignment is not settled. The partitions that it keeps go on meanwhile.
	Rebalancing bool `json:"rebalancing,omitempty"`
	// NotReady says why it fails readiness, if it does.
	NotReady string `json:"not_ready,omitempty"`
	// Problems lists the partitions that are restoring, or paused or worse, the worst first, up to 100. More counts the rest.
	Problems []Problem `json:"problems,omitempty"`
	More     int       `json:"more,omitempty"`
}

const mostProblems = 100

// Problem is a partition that is not moving, the record that it is at, and why.
type Problem struct {
	troupe.TopicPartition
	Status Status                   `json:"status"`
	State  telemetry.PartitionState `json:"state"`
	Offset int64                    `json:"offset"`
	Lag    int64                    `json:"lag"`
	Reason string                   `json:"reason"`
}

// Check reports on all of a monitor's consumers. It waits for no handler and no broker.
func (o Options) Check(m *troupe.Monitor) Report {
	consumers := m.Consumers()
	// A process with nothing yet, or nothing left, is not ready.
	r := Report{Status: Idle, Live: true, Ready: len(consumers)+len(m.Clients()) > 0, Consumers: []Consumer{}}
	for _, consumer := range consumers {
		c := o.Consumer(consumer.Snapshot())
		r.Status, r.Live, r.Ready = worse(r.Status, c.Status), r.Live && c.Status != Failed, r.Ready && c.NotReady == ""
		r.Consumers = append(r.Consumers, c)
	}
	for _, client := range m.Clients() {
		if c := o.Client(client.Snapshot()); c.Status != Idle {
			r.Status, r.Clients = worse(r.Status, c.Status), append(r.Clients, c)
		}
	}
	for _, app := range m.Apps() {
		a := o.App(app)
		r.Status, r.Live, r.Ready = worse(r.Status, a.Status), r.Live && a.Status != Failed, r.Ready && app.Running
		r.Apps = append(r.Apps, a)
	}
	return r
}

// Consumer judges one consumer's snapshot.
func (o Options) Consumer(s troupe.Snapshot) Consumer {
	c := Consumer{Name: s.Name, Status: Idle, NotReady: o.notReady(s), Rebalancing: !s.Member.Settled && !s.Stopped}
	switch {
	case s.Restarting:
		c.Status, c.Reason = Failing, "it is being restarted: "+brief.Text(s.Error)
		return c
	case s.Error != "":
		c.Status, c.Reason = Failed, brief.Text(s.Error)
		return c
	case cutOff(s.ClientSnapshot):
		c.Status, c.Reason = Stalled, noBroker
	case len(s.MissingTopics) > 0:
		c.Status, c.Reason = Stalled, brief.Text(fmt.Sprintf("there is no topic %s; create it, or correct its name", strings.Join(s.MissingTopics, ", nor ")))
	case !s.Member.Settled && len(s.Partitions) == 0:
		c.Status, c.Reason = Starting, "it is waiting for its assignment"
	}
	if c.Reason != noBroker && s.Flow.Outage != nil {
		c.Status, c.Reason = Failing, describe(s.Flow.Outage)
	}
	working := false
	for _, p := range s.Partitions {
		problem := o.Partition(p)
		c.Status, working = worse(c.Status, problem.Status), working || problem.Status == Working
		if problem.Reason != "" && (problem.Reason != noLeader || c.Reason != noBroker) {
			c.Problems = append(c.Problems, problem)
		}
	}
	if c.Status == Starting && working && c.Problems == nil { // only what a rebalance has just brought is starting
		c.Status = Working
	}
	slices.SortStableFunc(c.Problems, func(a, b Problem) int { return b.Status.Compare(a.Status) })
	if c.Status == Throttled {
		c.Reason = throttle(s)
	}
	c.More = max(0, len(c.Problems)-mostProblems)
	c.Problems = c.Problems[:len(c.Problems)-c.More]
	return c
}

func throttle(s troupe.Snapshot) string {
	if slices.ContainsFunc(s.Partitions, func(p telemetry.Partition) bool { return p.Gate == telemetry.RateGate }) {
		return fmt.Sprintf("records wait for rate_limit, which is %.6g a second", s.Flow.RateLimit)
	}
	return fmt.Sprintf("records wait for max_concurrency, which is %d", s.Flow.MaxConcurrency)
}

func describe(o *telemetry.Outage) string {
	reason := "there is an outage, and only probes are made: " + brief.Text(o.Error)
	if p := o.OnlyProbe; p != nil {
		reason += fmt.Sprintf("; the only record left to probe with is %v at offset %d, so release it if it is at fault", p.TopicPartition, p.Offset)
	}
	return reason
}

// Partition judges one partition. The Reason is empty unless it is restoring, or its Status is Paused or worse.
func (o Options) Partition(p telemetry.Partition) Problem {
	v := Problem{TopicPartition: p.TopicPartition, Status: Idle, State: p.State, Offset: p.Position, Lag: p.Lag}
	after := cmp.Or(o.StallAfter, 30*time.Second)
	switch {
	case p.Gate == telemetry.OutageGate && p.State != telemetry.Held:
		v.Status, v.Reason = Failing, "its records wait for an outage to end"
	case p.State == telemetry.Held, p.State == telemetry.Retrying, p.State == telemetry.Restarting:
		v.Status, v.Reason = Failing, "its worker crashed"
		if f := p.Failure; f != nil && (f.Offset >= p.Position || p.Restore != nil) { // a restore fails at no offset
			v.Offset, v.Reason = max(f.Offset, p.Position), cmp.Or(brief.Text(f.Error), "the handler failed")
		}
	case p.State == telemetry.Paused:
		v.Status, v.Reason = Paused, "it was paused"
	case p.Unreachable:
		v.Status, v.Reason = Stalled, noLeader
	case p.State == telemetry.Restoring:
		v.Status, v.Reason = Starting, "it is restoring what an earlier owner left"
		if r := p.Restore; r != nil {
			v.Reason += fmt.Sprintf(", and has read %d of %d offsets", r.Done, r.Total)
		}
	case p.Timers != nil && p.Timers.Failure != nil:
		v.Status, v.Reason = Failing, "a key's timer keeps failing: "+brief.Text(p.Timers.Failure.Error)
	case p.Stalled >= after && p.Calling >= after/2:
		v.Status, v.Reason = Stalled, fmt.Sprintf("a handler call has not finished in %v", p.Calling.Round(time.Second))
	case p.Gate == telemetry.RateGate:
		v.Status = Throttled
	case p.Stalled >= after && p.Gate != "":
		v.Status, v.Reason = Stalled, fmt.Sprintf("records have waited for %v, at the %s limit", p.Stalled.Round(time.Second), p.Gate)
	case p.Stalled >= after:
		v.Status, v.Reason = Stalled, fmt.Sprintf("records have waited for %v", p.Stalled.Round(time.Second))
	case p.Gate == telemetry.ConcurrencyGate:
		v.Status = Throttled
	case p.State == telemetry.Starting:
		v.Status = Starting
	case p.Moving, p.Lag > 0 && !p.NotDue:
		v.Status = Working
	}
	return v
}

func (o Options) notReady(s troupe.Snapshot) string {
	switch {
	case s.Stopped:
		return "it has stopped"
	case !s.Member.Settled && s.Counts[telemetry.Joined{}.Kind().Name]+s.Counts[telemetry.Assigned{}.Kind().Name] == 0:
		// Later rebalances do not count: each would take every member out of service at once.
		return "it has not had its first assignment"
	case o.CaughtUp && !s.Member.Settled && len(s.Partitions) == 0:
		return "it is waiting for its assignment"
	}
	for _, p := range s.Partitions {
		switch {
		case o.NoneHeld && p.State == telemetry.Held:
			return fmt.Sprintf("%v is held", p.TopicPartition)
		case o.CaughtUp && (p.Lag < 0 || p.State == telemetry.Starting || p.State == telemetry.Restoring):
			return fmt.Sprintf("the lag of %v is not known yet", p.TopicPartition)
		case o.CaughtUp && p.Lag > o.MaxLag && !p.NotDue:
			return fmt.Sprintf("%v lags by %d", p.TopicPartition, p.Lag)
		}
	}
	return ""
}
