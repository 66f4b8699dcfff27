package supervisor_test

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/supervisor"
)

func TestStrategyChoosesWhoRestartsAndAllWaitOutTheBackoff(t *testing.T) {
	for strategy, want := range map[supervisor.Strategy][2]string{
		supervisor.OneForOne:  {"-b restarting(b)", "+b"},
		supervisor.OneForAll:  {"-b restarting(b) -d -c -a", "+a +b +c +d"},
		supervisor.RestForOne: {"-b restarting(b) -d -c", "+b +c +d"},
	} {
		run(t, func(r *rig) {
			r.start(strategy, r.child("a", steady), r.child("b", steady), r.child("c", steady), r.child("d", steady))
			r.expect("+a +b +c +d")
			r.do("b", crash)
			r.expect(want[0])
			r.pass(time.Second)
			r.expect(want[1])
		})
	}
}

func TestRestartTypeAndExitReasonDecideWhatFollows(t *testing.T) {
	const restarts, ends, escalates = "restarting(a) +a", "ended(a)", "escalated(a)"
	for restartType, wants := range map[supervisor.RestartType][4]string{
		"":                   {restarts, restarts, escalates, restarts},
		supervisor.Permanent: {restarts, restarts, escalates, restarts},
		supervisor.Transient: {ends, ends, escalates, restarts},
		supervisor.Temporary: {ends, ends, escalates, escalates},
	} {
		for i, kind := range []supervisor.ReasonKind{supervisor.Normal, supervisor.Shutdown, supervisor.Terminal, supervisor.Crash} {
			t.Run(fmt.Sprintf("%s %s", restartType, kind), func(t *testing.T) {
				run(t, func(r *rig) {
					r.start(supervisor.OneForOne, r.child("a", with(steady, restartType)))
					r.do("a", exit(kind, nil))
					r.pass(time.Second)
					r.expect("+a -a " + wants[i])
					equal(r, "the tree failed", r.tree.Err() != nil, wants[i] == escalates)
				})
			})
		}
	}
}

func TestTemporarySiblingIsStoppedButNotRestarted(t *testing.T) {
	run(t, func(r *rig) {
		r.start(supervisor.OneForAll, r.child("a", steady), r.child("b", with(steady, supervisor.Temporary)))
		r.do("a", crash)
		r.pass(time.Second)
		r.expect("+a +b -a restarting(a) -b ended(b) +a")
	})
}

func TestCrashedActorGetsOnlyStoppingAndItsSuccessorAnEmptyMailbox(t *testing.T) {
	for want, failure := range map[string]script{
		"panic: boom":               crash,
		"runtime.Goexit was called": func(actor.Context) { runtime.Goexit() },
	} {
		run(t, func(r *rig) {
			r.start(supervisor.OneForOne, r.child("a", steady))
			r.do("a", sleep(time.Millisecond))
			r.do("a", failure)
			equal(r, "Send before the crash", r.handles["a"].Send("queued"), true)
			r.pass(time.Millisecond)
			equal(r, "Send during the backoff", r.handles["a"].Send("dropped"), false)
			r.pass(time.Second)
			r.handles["a"].Send("fresh")
			r.expect("+a -a restarting(a) +a a:fresh")
			reason := r.seen()[0].Reason
			equal(r, "error", reason.Err.Error(), want)
			equal(r, "the stack shows the actor", strings.Contains(string(reason.Stack), "rig_test.go"), true)
		})
	}
}

func TestPanicInNewIsACrash(t *testing.T) {
	run(t, func(r *rig) {
		r.start(supervisor.OneForOne, supervisor.Child{Name: "a", New: func() actor.Actor { panic(errBoom) }})
		r.expectEnd(errBoom)
	})
}

func TestSpentBudgetEscalatesLevelByLevel(t *testing.T) {
	run(t, func(r *rig) {
		once := steady
		once.MaxRestarts = 1
		r.start(supervisor.OneForOne, supervisor.New("sub", supervisor.OneForOne, r.child("a", once)).Child(once))
		for range 4 {
			r.do("a", crash)
			r.pass(time.Second)
		}
		const life = "+a -a restarting(sub/a) +a -a escalated(sub/a) "
		r.expect(life + "restarting(sub) " + life + "escalated(sub)")
		r.expectEnd(supervisor.ErrBudgetSpent, errBoom)
		_, ok := errors.AsType[*supervisor.PanicError](r.tree.Err())
		equal(r, "Err() wraps the panic", ok, true)
	})
}

func TestBudgetCountsOnlyRestartsInsideTheWindow(t *testing.T) {
	run(t, func(r *rig) {
		r.start(supervisor.OneForOne, r.child("a", steady))
		for range 10 {
			r.pass(21 * time.Second)
			r.do("a", crash)
		}
		r.pass(time.Second)
		equal(r, "Err()", r.tree.Err(), nil)
		r.do("a", crash)
		r.expectEnd(supervisor.ErrBudgetSpent)
	})
}

// crashAndRestart crashes a, and returns the event once a is running again.
func (r *rig) crashAndRestart() supervisor.Event {
	r.Helper()
	r.do("a", crash)
	events := r.seen()
	last := events[len(events)-1]
	r.pass(last.Delay)
	return last
}

func (r *rig) expectRestart(kind supervisor.EventKind, delay time.Duration) {
	r.Helper()
	if e := r.crashAndRestart(); e.Kind != kind || (e.Delay-delay).Abs() > delay/5 {
		r.Fatalf("%v for %v, want %v for about %v", e.Kind, e.Delay, kind, delay)
	}
}

var holding = supervisor.Policy{
	MaxRestarts: 2,
	Window:      5 * time.Second,
	Backoff:     supervisor.Backoff{Min: time.Second, Max: time.Minute},
	OnExhausted: supervisor.Hold,
}

func TestHoldBacksOffPastTheWindowUntilTheChildStaysUp(t *testing.T) {
	run(t, func(r *rig) {
		r.start(supervisor.OneForOne, r.child("a", holding))
		r.expectRestart(supervisor.ChildRestarting, time.Second)
		r.expectRestart(supervisor.ChildRestarting, 2*time.Second)
		for _, seconds := range []time.Duration{4, 8, 16, 32, 60, 60} {
			r.expectRestart(supervisor.ChildHeld, seconds*time.Second)
		}
		r.pass(holding.Window)
		r.expectRestart(supervisor.ChildRestarting, time.Second)
	})
}

func TestRefundRestoresBudgetAndBackoff(t *testing.T) {
	run(t, func(r *rig) {
		policy := holding
		policy.Window = time.Hour
		r.start(supervisor.OneForOne, r.child("a", policy))
		for range 3 {
			r.crashAndRestart()
		}
		r.do("a", func(ctx actor.Context) { supervisor.Refund(ctx, 2) })
		r.expectRestart(supervisor.ChildRestarting, 2*time.Second)
		r.expectRestart(supervisor.ChildHeld, 4*time.Second)
		r.do("a", func(ctx actor.Context) { supervisor.Refund(ctx, 100) })
		r.expectRestart(supervisor.ChildRestarting, time.Second)
	})
}

func TestTerminalExitEndsTheWholeTree(t *testing.T) {
	run(t, func(r *rig) {
		sub := supervisor.New("sub", supervisor.OneForOne, r.child("b", steady), r.child("c", holding))
		r.start(supervisor.OneForOne, r.child("a", steady), sub.Child(holding))
		r.do("c", exit(supervisor.Terminal, errBoom))
		r.expect("+a +b +c -c escalated(sub/c) -b escalated(sub) -a")
		r.expectEnd(errBoom)
	})
}

func TestTerminalExitIsNotLostBehindASiblingsRestart(t *testing.T) {
	run(t, func(r *rig) {
		sub := supervisor.New("sub", supervisor.OneForOne, r.child("b", steady))
		r.start(supervisor.OneForAll, r.child("a", steady), sub.Child(steady))
		r.do("b", sleep(time.Millisecond))
		r.do("b", exit(supervisor.Terminal, errBoom))
		r.do("a", crash)
		r.expectEnd(errBoom)
	})
}

func TestGaveUpTakesThePlaceOfEscalation(t *testing.T) {
	for name, c := range map[string]struct {
		policy  supervisor.Policy
		failure script
	}{
		"terminal":  {steady, exit(supervisor.Terminal, errBoom)},
		"temporary": {with(steady, supervisor.Temporary), crash},
		"spent":     {supervisor.Policy{}, crash},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				a := r.child("a", c.policy)
				a.GaveUp = func(err error) { r.note(fmt.Sprint("boom=", errors.Is(err, errBoom))) }
				r.start(supervisor.OneForAll, a, r.child("b", steady))
				r.do("a", c.failure)
				r.pass(time.Hour)
				r.expect("+a +b -a ended(a) boom=true")
			})
		})
	}
}
