package core_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/troupe-go/troupe/internal/partitionworker/core"
)

func TestDecide(t *testing.T) {
	type h = core.History
	var (
		plain       = core.Classify(errBoom)
		poison      = core.Classify(core.Poison(errBoom))
		undecodable = core.Classify(core.Undecodable(errBoom))
		unreadable  = core.Classify(core.Unreadable(errBoom))
		later       = core.Classify(core.RetryAfter(time.Hour, errBoom))
	)
	retry := func(d time.Duration) core.Decision { return core.Decision{Next: core.Retry, Delay: d} }
	hold := func(d time.Duration) core.Decision { return core.Decision{Next: core.KeepHolding, Delay: d} }
	setAside := func(a core.Action) core.Decision { return core.Decision{Next: core.SetAside, Action: a} }
	stop, split := core.Decision{Next: core.StopConsumer}, core.Decision{Next: core.Split}
	for name, c := range map[string]struct {
		history    core.History
		outcome    *core.Outcome
		then       core.Action
		retryTopic bool
		want       core.Decision
	}{
		"attempts are left":             {h{Attempts: 2, Failures: 5}, plain, core.Skip, false, retry(tenthPerFailure(5))},
		"the wait is over":              {h{Attempts: 2, Failures: 2}, nil, core.Skip, false, retry(0)},
		"RetryAfter":                    {h{Failures: 9}, later, core.Skip, false, retry(time.Hour)},
		"RetryAfter with no delay":      {h{Failures: 9}, core.Classify(core.RetryAfter(0, errBoom)), core.Skip, false, retry(tenthPerFailure(9))},
		"Postpone with no delay":        {h{Failures: 9}, core.Classify(core.Postpone(0, 0)), core.Skip, false, retry(0)},
		"Terminal":                      {h{}, core.Classify(core.Terminal(errBoom)), core.Skip, false, stop},
		"hold":                          {h{Attempts: 3, Failures: 3}, plain, core.Hold, false, hold(tenthPerFailure(3))},
		"hold, in an outage":            {h{Attempts: 3, Cause: plain}, later, core.Hold, false, hold(time.Hour)},
		"hold, for a batch":             {h{Last: 9, Attempts: 3}, plain, core.Hold, false, hold(0)},
		"stop, for a batch":             {h{Last: 9, Attempts: 3}, plain, core.Stop, false, stop},
		"skip":                          {h{Attempts: 3}, plain, core.Skip, false, setAside(core.Skip)},
		"skip, after a restart":         {h{Attempts: 3, Cause: plain}, nil, core.Skip, false, setAside(core.Skip)},
		"skip, for a batch":             {h{Last: 9, Attempts: 3}, plain, core.Skip, false, split},
		"half a batch has one attempt":  {h{Last: 4, Attempts: 1, Half: true}, plain, core.Skip, false, split},
		"the guilty record is known":    {h{Last: 9, Attempts: 3, Guilty: true}, plain, core.DeadLetter, false, setAside(core.DeadLetter)},
		"a retry topic comes first":     {h{Attempts: 3}, plain, core.DeadLetter, true, setAside(core.RetryLater)},
		"Poison takes no retry topic":   {h{Attempts: 1, Exhausted: true}, poison, core.DeadLetter, true, setAside(core.DeadLetter)},
		"Undecodable":                   {h{Attempts: 1, Exhausted: true}, undecodable, core.Skip, true, setAside(core.DeadLetterAndStop)},
		"Unreadable is never passed":    {h{Attempts: 1, Exhausted: true}, unreadable, core.Skip, false, hold(0)},
		"a release replaces the policy": {h{Exhausted: true, Release: core.Skip}, unreadable, core.Hold, false, setAside(core.Skip)},
		"a release ends a long wait":    {h{Failures: 1, Release: core.Skip}, later, core.Hold, false, retry(tenthPerFailure(1))},
	} {
		if c.history.Cause == nil {
			c.history.Cause = c.outcome
		}
		policy := core.Policy{Attempts: 3, Backoff: tenthPerFailure, Then: c.then, OnDecode: core.DeadLetterAndStop, RetryTopic: c.retryTopic}
		if got := core.Decide(c.history, c.outcome, policy); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

// brokenError's methods panic on a nil pointer.
type brokenError struct{ cause error }

func (e *brokenError) Error() string { return e.cause.Error() }
func (e *brokenError) Unwrap() error { return e.cause }

func TestClassify(t *testing.T) {
	if o := core.Classify(nil); o != nil {
		t.Fatalf("success is %+v", o)
	}
	type o = core.Outcome
	broken := (*brokenError)(nil)
	for name, c := range map[string]struct {
		got  *core.Outcome
		want core.Outcome
	}{
		"plain":                   {core.Classify(errBoom), o{Offset: -1}},
		"wrapped":                 {core.Classify(fmt.Errorf("a: %w", core.Poison(errBoom))), o{Offset: -1, Poison: true}},
		"joined":                  {core.Classify(errors.Join(errBoom, core.Terminal(errBoom))), o{Offset: -1, Terminal: true}},
		"no cause":                {core.Classify(core.RetryAfter(1, nil)), o{Offset: -1, RetryAfter: true, Delay: 1}},
		"Undecodable":             {core.Classify(core.Undecodable(errBoom)), o{Offset: -1, Poison: true, Undecodable: true}},
		"Unreadable":              {core.Classify(core.Unreadable(errBoom)), o{Offset: -1, Poison: true, Unreadable: true}},
		"Postpone":                {core.Classify(core.Postpone(4, 2)), o{Offset: 4, Named: true, Postponed: true, Delay: 2}},
		"verdicts combine":        {core.Classify(core.InStage("a", core.FailedAt(4, core.Poison(errBoom)))), o{Offset: 4, Named: true, Poison: true, Stage: "a"}},
		"the outer offset counts": {core.Classify(core.FailedAt(4, core.FailedAt(5, errBoom))), o{Offset: 4, Named: true}},
		"the outer delay counts":  {core.Classify(core.RetryAfter(1, core.RetryAfter(2, errBoom))), o{Offset: -1, RetryAfter: true, Delay: 1}},
		"the outer stage counts":  {core.Classify(core.InStage("a", core.InStage("b", errBoom))), o{Offset: -1, Stage: "a"}},
		"methods that panic":      {core.Classify(broken), o{Offset: -1}},
		"a verdict around those":  {core.Classify(core.Poison(broken)), o{Offset: -1, Poison: true}},
		"a crash finishes none":   {core.Crash(core.FailedAt(4, core.RetryAfter(1, core.Poison(errBoom)))), o{Offset: -1, Crashed: true, Poison: true}},
		"Terminal is no crash":    {core.Crash(core.Terminal(errBoom)), o{Offset: -1, Terminal: true}},
	} {
		if c.got.Err.Error() == "" || errors.Is(c.got.Err, errors.ErrUnsupported) {
			t.Errorf("%s: the error is %q", name, c.got.Err)
		}
		c.got.Err = nil
		if *c.got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, *c.got, c.want)
		}
	}
}

func TestOnlyAFailureWithNoAttemptLeftIsStoredAtOnce(t *testing.T) {
	poison := core.Classify(core.Poison(errBoom))
	for name, c := range map[string]struct {
		outcome  *core.Outcome
		attempts int
		then     core.Action
		want     bool
	}{
		"poison":                     {poison, 3, core.DeadLetter, true},
		"the only attempt":           {core.Classify(errBoom), 1, core.DeadLetter, true},
		"the first of two":           {core.Classify(errBoom), 2, core.DeadLetter, false},
		"poison that stops":          {poison, 3, core.DeadLetterAndStop, false},
		"poison that parks":          {poison, 3, core.Park, false},
		"undecodable, which is held": {core.Classify(core.Undecodable(errBoom)), 1, core.DeadLetter, false},
		"a panic":                    {core.Crash(core.Poison(errBoom)), 1, core.DeadLetter, false},
		"terminal":                   {core.Classify(core.Terminal(errBoom)), 1, core.DeadLetter, false},
		"an outage":                  {core.Classify(core.Outage(0, errBoom)), 1, core.DeadLetter, false},
		"a wait":                     {core.Classify(core.RetryAfter(0, errBoom)), 1, core.DeadLetter, false},
		"not tried":                  {core.Classify(core.ErrUntried), 1, core.DeadLetter, false},
	} {
		policy := core.Policy{Attempts: c.attempts, Then: c.then, OnDecode: core.Hold, Backoff: func(int) time.Duration { return time.Second }}
		if got := policy.StoresAtOnce(c.outcome); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
