package observe_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/telemetry/health"
)

// probe fails the test unless both probes agree with the arguments, and returns the report.
func (p *process) probe(t *testing.T, o health.Options, status health.Status, live, ready bool) health.Report {
	t.Helper()
	codes := map[bool]int{true: http.StatusOK, false: http.StatusServiceUnavailable}
	liveness, _ := get[health.Report](t, health.Liveness(p.monitor, o), "/")
	readiness, report := get[health.Report](t, health.Readiness(p.monitor, o), "/")
	if report.Status != status || liveness != codes[live] || readiness != codes[ready] {
		t.Fatalf("want %s, live %v, ready %v; got %d, %d and %+v", status, live, ready, liveness, readiness, report)
	}
	return report
}

func TestHealthTellsIdleFromWorkingFromStalled(t *testing.T) {
	virtual(t, 2, 5, func(t *testing.T, p *process) {
		p.probe(t, health.Options{}, health.Idle, true, false)
		call, free := hang(t)
		m := p.run(at(5, call))
		time.Sleep(5 * time.Minute)
		p.probe(t, health.Options{CaughtUp: true}, health.Idle, true, true)

		p.Feed(3)
		time.Sleep(10 * time.Second)
		p.probe(t, health.Options{}, health.Working, true, true)
		p.probe(t, health.Options{CaughtUp: true, MaxLag: 2}, health.Working, true, false)
		p.probe(t, health.Options{CaughtUp: true, MaxLag: 3}, health.Working, true, true)

		time.Sleep(30 * time.Second)
		problems := p.probe(t, health.Options{}, health.Stalled, true, true).Consumers[0].Problems
		rig.Equal(t, "problems, offset", []int64{int64(len(problems)), problems[0].Offset}, []int64{1, 5})
		contains(t, problems[0].Reason, "a handler call has not finished in 3")
		free()
		m.CatchUp()
		p.probe(t, health.Options{CaughtUp: true}, health.Working, true, true)
		time.Sleep(10 * time.Second)
		p.probe(t, health.Options{}, health.Idle, true, true)
	})
}

func TestAHeldPartitionFailsNeitherProbeUnlessAsked(t *testing.T) {
	p := fed(t, 2, 10)
	await(t, p.run(at(4, boom)), "it is held", held)
	rig.Equal(t, "the problem", p.probe(t, health.Options{}, health.Failing, true, true).Consumers[0].Problems,
		[]health.Problem{{TopicPartition: p.TP(0), Status: health.Failing, State: telemetry.Held, Offset: 4, Lag: 6, Reason: "boom"}})
	p.probe(t, health.Options{NoneHeld: true}, health.Failing, true, false)
}

func TestABrokerOutageDoesNotFailLiveness(t *testing.T) {
	virtual(t, 1, 1, func(t *testing.T, p *process) {
		p.run(troupe.Each(accept)).CatchUp()
		p.Fake.Close()
		time.Sleep(2 * time.Minute)
		rig.Equal(t, "why", p.probe(t, health.Options{}, health.Stalled, true, true).Consumers[0].Reason, "no broker can be reached")
		contains(t, p.scrape(), `troupe_cluster_reachable{client="G",group="G"} 0`)

		p.run(troupe.Each(accept))
		time.Sleep(time.Minute)
		p.probe(t, health.Options{}, health.Stalled, true, false)
	})
}

func TestAFailedConsumerFailsLivenessUntilItIsReplacedOrForgotten(t *testing.T) {
	p := fed(t, 1, 1)
	for _, replace := range []bool{false, true} {
		failed := p.run(at(0, func() error { return troupe.Terminal(errBoom) }))
		rig.Is(t, failed.Result(), errBoom)
		contains(t, p.probe(t, health.Options{}, health.Failed, false, false).Consumers[0].Reason, "at offset 0: boom")
		contains(t, p.scrape(), `troupe_consumer_up{client="G",group="G"} 0`)
		if replace {
			p.run(troupe.Each(accept)).CatchUp()
			p.probe(t, health.Options{}, health.Working, true, true)
		} else {
			p.monitor.Forget(failed.Consumer)
			p.probe(t, health.Options{}, health.Idle, true, false)
		}
	}
}

func TestARetryThatIsNotDueIsNeitherStalledNorBehind(t *testing.T) {
	virtual(t, 1, 3, func(t *testing.T, p *process) {
		p.cfg.Failure.RetryDelays = []time.Duration{time.Hour}
		m := p.run(at(1, boom))
		time.Sleep(2 * time.Minute)
		p.probe(t, health.Options{CaughtUp: true}, health.Idle, true, true)
		waiting := m.Snapshot().Partitions[0]
		if waiting.Topic == p.Topic || waiting.Lag != 1 || waiting.LagTime != 0 || !waiting.NotDue {
			t.Fatalf("the retry topic shows as %+v", waiting)
		}
		contains(t, p.scrape(), `troupe_consumer_retried_records_total{client="G",group="G",topic="T"} 1`)
	})
}
