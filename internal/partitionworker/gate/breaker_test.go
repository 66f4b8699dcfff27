package gate_test

import (
	"testing"
	"time"

	"github.com/troupe-go/troupe/internal/partitionworker/gate"
)

// at is a time in seconds.
func at(seconds int) time.Time { return time.Unix(int64(seconds), 0) }

// newBreaker backs off for as many seconds as there were failures.
func newBreaker(keys int) *gate.Breaker {
	return &gate.Breaker{Keys: keys, Patience: 30 * time.Second, Backoff: func(n int) time.Duration { return time.Duration(n) * time.Second }}
}

func failure(key uint64) gate.Result {
	return gate.Result{Finding: gate.Failed, Counts: true, Key: key}
}

func down(seconds int) gate.Result {
	return gate.Result{Finding: gate.Down, Wait: time.Duration(seconds) * time.Second}
}

// probe has a probe begin and end at a time.
func probe(b *gate.Breaker, seconds int, r gate.Result) {
	r.Probe = b.BeginProbe(at(seconds))
	b.Step(at(seconds), r)
}

var passed = gate.Result{Finding: gate.Passed}

func TestWhichResultsBeginAnOutage(t *testing.T) {
	again, parked := failure(3), failure(3)
	again.Counts, parked.Parked = false, true
	for name, c := range map[string]struct {
		keys    int
		results []gate.Result
		want    bool
	}{
		"three keys":             {3, []gate.Result{failure(1), failure(2), failure(3)}, true},
		"one key twice":          {3, []gate.Result{failure(1), failure(2), failure(1)}, false},
		"a success in between":   {3, []gate.Result{failure(1), passed, failure(2), failure(3)}, false},
		"poison in between":      {3, []gate.Result{failure(1), {}, failure(2), failure(3)}, true},
		"a second failure":       {3, []gate.Result{failure(1), failure(2), again}, false},
		"a parked record":        {3, []gate.Result{failure(1), failure(2), parked}, false},
		"no count set":           {0, []gate.Result{failure(1), failure(2), failure(3)}, false},
		"a verdict":              {0, []gate.Result{down(0)}, true},
		"a parked one's verdict": {3, []gate.Result{{Finding: gate.Down, Parked: true}}, true},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBreaker(c.keys)
			for _, r := range c.results {
				b.Step(at(0), r)
			}
			expect(t, b.Outage() != nil, c.want)
		})
	}
}

func TestAnOutageKnowsTheFirstFailureOfItsRunAndTheNextCountsAfresh(t *testing.T) {
	b := newBreaker(2)
	for second, r := range []gate.Result{failure(1), passed, failure(2), failure(3)} {
		b.Step(at(second), r)
	}
	expect(t, b.Outage().FirstFailure, at(2))
	expect(t, b.Outage().Since, at(3))
	probe(b, 4, passed)
	b.Step(at(5), failure(4))
	expect(t, b.Outage(), nil)
}

func TestProbesBackOffUnlessTheHandlerNamesAWait(t *testing.T) {
	b := newBreaker(0)
	b.Step(at(0), down(0))
	expect(t, b.Outage().NextProbe(false), at(1))
	probe(b, 1, failure(1))
	expect(t, b.Outage().NextProbe(false), at(3))
	probe(b, 3, down(0))
	expect(t, b.Outage().NextProbe(false), at(6))
	probe(b, 6, down(1))
	expect(t, b.Outage().NextProbe(false), at(7))
	probe(b, 7, gate.Result{Finding: gate.Nothing})
	expect(t, b.Outage().NextProbe(false), at(7))
	expect(t, b.Outage().Failures, 3)
}

func TestCallsFromBeforeAnOutageCanOnlyLengthenIt(t *testing.T) {
	b := newBreaker(0)
	b.Step(at(0), down(10))
	for _, r := range []gate.Result{passed, failure(1), down(0), down(5)} {
		b.Step(at(1), r)
		expect(t, b.Outage().NextProbe(false), at(10))
	}
	running := b.BeginProbe(at(10))
	b.Step(at(11), down(5))
	b.Step(at(12), gate.Result{Finding: gate.Passed, Probe: running})
	expect(t, b.Outage().NextProbe(false), at(16))
}

func TestAProbeThatHangsIsFollowedByAnotherAndMayStillPass(t *testing.T) {
	b := newBreaker(0)
	b.Step(at(0), down(1))
	slow := b.BeginProbe(at(1))
	expect(t, b.Outage().NextProbe(false), at(31))
	probe(b, 31, failure(1))
	b.Step(at(32), gate.Result{Finding: gate.Passed, Probe: slow})
	expect(t, b.Outage(), nil)
}

func TestAProbeOfAnEarlierOutageEndsNoLaterOne(t *testing.T) {
	b := newBreaker(0)
	b.Step(at(0), down(1))
	slow := b.BeginProbe(at(1))
	probe(b, 31, passed)
	b.Step(at(32), down(0))
	b.Step(at(32), gate.Result{Finding: gate.Passed, Probe: slow})
	expect(t, b.Outage().NextProbe(false), at(33))
}

func TestAParkedProbeThatFailsDelaysOnlyParkedOnes(t *testing.T) {
	b := newBreaker(0)
	b.Step(at(0), down(1))
	probe(b, 1, gate.Result{Finding: gate.Failed, Parked: true})
	expect(t, b.Outage().NextProbe(false), at(1))
	expect(t, b.Outage().NextProbe(true), at(3))
}
