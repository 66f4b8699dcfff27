package supervisor_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/supervisor"
)

func TestChildrenStartOneByOneAndStopInReverse(t *testing.T) {
	run(t, func(r *rig) {
		slow := sleep(time.Second) // on Started, Stopping and Stopped
		sub := supervisor.New("sub", supervisor.OneForOne, r.child("b", steady, slow), r.child("c", steady, slow))
		began := time.Now()
		r.start(supervisor.OneForOne, r.child("a", steady, slow), sub.Child(steady), r.child("d", steady, slow))
		equal(r, "time to start", time.Since(began), 4*time.Second)
		r.stop()
		equal(r, "time to start and stop", time.Since(began), 12*time.Second)
		r.expect("+a +b +c +d -d -c -b -a")
		equal(r, "Err()", r.tree.Err(), nil)
	})
}

func TestStopComesAfterMessagesAlreadySent(t *testing.T) {
	run(t, func(r *rig) {
		r.start(supervisor.OneForOne, r.child("a", steady))
		r.do("a", sleep(time.Second))
		r.handles["a"].Send("last")
		r.stop()
		r.expect("+a a:last -a")
	})
}

func TestStartReturnsThoughAHeldChildNeverStarts(t *testing.T) {
	run(t, func(r *rig) {
		r.start(supervisor.OneForOne, r.child("a", holding, on[*actor.Started](crash)), r.child("b", steady))
		r.stop()
		r.pass(time.Hour)
		r.expect("+a -a restarting(a) +a -a restarting(a) +a -a held(a)")
	})
}

func TestHungChildIsFencedAndAbandoned(t *testing.T) {
	run(t, func(r *rig) {
		block, release := hang()
		b := r.child("b", steady)
		b.StopTimeout = time.Minute
		r.start(supervisor.OneForAll, r.child("a", steady), b)
		r.do("b", block)
		r.handles["b"].Send("fenced")
		r.do("a", crash)
		r.pass(time.Minute - 1)
		r.expect("+a +b -a restarting(a)")
		r.pass(1)
		r.expect("abandoned(b) +a +b")
		release()
		r.expect("-b")
		r.handles["b"].Send("successor")
		r.expect("b:successor")
	})
}

func TestChildThatHangsAfterACrashStillRestarts(t *testing.T) {
	run(t, func(r *rig) {
		block, release := hang()
		defer release()
		r.start(supervisor.OneForOne, r.child("a", steady, on[*actor.Stopping](block)))
		r.do("a", crash)
		r.pass(6 * time.Second)
		r.expect("+a -a abandoned(a) restarting(a) +a")
	})
}

func TestAbandonedSupervisorFencesItsSubtree(t *testing.T) {
	run(t, func(r *rig) {
		block, release := hang()
		defer release()
		sub := supervisor.New("sub", supervisor.OneForOne, r.child("a", steady), r.child("b", steady)).Child(steady)
		sub.StopTimeout = time.Second
		r.start(supervisor.OneForOne, sub)
		r.do("b", block)
		began := time.Now()
		r.stop()
		equal(r, "time to stop", time.Since(began), time.Second)
		equal(r, "a stopped", strings.Contains(r.takeTrace(), "-a"), true)
	})
}

func TestFailureDuringAStopOrInAHookIsLoggedAndContained(t *testing.T) {
	for _, fail := range []func(){func() { panic(errBoom) }, runtime.Goexit} {
		run(t, func(r *rig) {
			failing := func(actor.Context) { fail() }
			a := r.child("a", supervisor.Policy{}, on[*actor.Stopping](failing), on[*actor.Stopped](failing))
			a.GaveUp = func(error) { fail() }
			root := supervisor.New("root", supervisor.OneForOne, a, r.child("b", steady))
			r.launch(root, func(supervisor.Event) { fail() })
			r.do("a", crash)
			root.Remove("unknown", fail)
			r.expect("+a +b -a")
			r.stop()
			r.expect("-b")
			equal(r, "panics logged", r.logs.FilterMessage("contained a panic").Len(), 5)
		})
	}
}

func TestActorStoppedThroughItsPIDExitsNormally(t *testing.T) {
	run(t, func(r *rig) {
		r.start(supervisor.OneForOne, r.child("a", with(steady, supervisor.Transient)))
		r.do("a", func(ctx actor.Context) { ctx.Poison(ctx.Self()) })
		r.expect("+a -a ended(a)")
		equal(r, "reason", r.seen()[0].Reason.Kind, supervisor.Normal)
	})
}

func TestKillCrashesTheChildAtAPath(t *testing.T) {
	run(t, func(r *rig) {
		sub := supervisor.New("sub", supervisor.OneForOne, r.child("a", steady), r.child("t/0", steady))
		r.start(supervisor.OneForOne, sub.Child(steady))
		for _, path := range []string{"", "sub", "root/", "root/a", "root/sub/t", "root/sub/a/x"} {
			equal(r, "Kill of "+path, r.tree.Kill(path), false)
		}
		equal(r, "Kill", r.tree.Kill("root/sub/t/0"), true)
		equal(r, "second Kill", r.tree.Kill("root/sub/t/0"), false)
		r.pass(time.Second)
		r.expect("+a +t/0 -t/0 restarting(sub/t/0) +t/0")
		r.tree.Kill("root/sub")
		r.pass(time.Second)
		r.expect("-t/0 -a restarting(sub) +a +t/0")
		r.tree.Kill("root")
		r.expectEnd(supervisor.ErrKilled)
	})
}

func TestSnapshotAnswersWhileAChildHangsAndAfterTheEnd(t *testing.T) {
	run(t, func(r *rig) {
		block, release := hang()
		defer release()
		sub := supervisor.New("sub", supervisor.OneForOne)
		sub.Add(r.child("z", steady))
		sub.Add(r.child("y", steady))
		root := supervisor.New("root", supervisor.OneForOne, r.child("a", steady), sub.Child(steady))
		check := func(want string) {
			got, err := json.Marshal(r.tree.Snapshot())
			if err != nil || strings.ReplaceAll(string(got), `"`, "") != want {
				r.Errorf("snapshot = %s, %v\nwant %s", got, err, want)
			}
		}
		r.launch(root, func(e supervisor.Event) { r.note(e.Path + " in " + r.tree.Snapshot().State) })
		r.takeTrace()
		r.do("z", block)
		r.do("a", crash)
		r.expect("-a root/a in running")
		check("{name:root,state:running,restarts:0,children:[{name:a,state:restarting,restarts:1,restarted_at:2000-01-01T00:00:00Z,last_error:panic: boom}," +
			"{name:sub,state:running,restarts:0,children:[{name:y,state:running,restarts:0},{name:z,state:running,restarts:0}]}]}")
		r.stop()
		check("{name:root,state:stopped,restarts:0,children:[{name:a,state:stopped,restarts:1,restarted_at:2000-01-01T00:00:00Z,last_error:panic: boom}," +
			"{name:sub,state:stopped,restarts:0}]}")
	})
}

func TestPayloadsStayOutOfTheLog(t *testing.T) {
	run(t, func(r *rig) {
		r.start(supervisor.OneForOne, r.child("a", steady))
		var pid *actor.PID
		r.do("a", func(ctx actor.Context) { pid = ctx.Self(); panic([]string{"secret"}) })
		r.pass(time.Second)
		r.do("a", func(ctx actor.Context) { ctx.Send(pid, "secret") })
		r.pass(time.Second)
		equal(r, "dead letters logged", r.logs.FilterMessage("[DeadLetter]").Len(), 1)
		if all := fmt.Sprint(r.logs.All(), r.seen()[0].Reason.Err); strings.Contains(all, "secret") {
			r.Fatalf("a payload was logged: %s", all)
		}
	})
}

func TestTreeInAForeignSystemMakesNoDeadLetters(t *testing.T) {
	run(t, func(r *rig) {
		system := actor.NewActorSystem()
		system.EventStream.Subscribe(func(event any) { r.note(fmt.Sprintf("%T", event)) })
		r.tree = supervisor.Start(system, supervisor.New("root", supervisor.OneForOne, r.child("a", steady)), nil)
		var self func(any)
		r.do("a", func(ctx actor.Context) { self = supervisor.Self(ctx) })
		r.do("a", crash)
		r.pass(time.Second)
		r.stop()
		self("late")
		r.handles["a"].Send("late")
		r.stop()
		r.expect("+a -a +a -a")
	})
}

func TestRandomFaultsNeverRunAChildTwiceOrLoseARemoval(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			run(t, func(r *rig) { randomFaults(r, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func randomFaults(r *rig, random *rand.Rand) {
	policy := supervisor.Policy{OnExhausted: supervisor.Hold, Backoff: supervisor.Backoff{Min: 1, Max: 1}}
	live := map[string]*atomic.Int32{"a": {}, "b": {}, "c": {}, "x": {}, "y": {}}
	child := func(name string) supervisor.Child {
		return r.child(name, policy,
			on[*actor.Started](func(actor.Context) {
				if live[name].Add(1) != 1 {
					r.Errorf("%s runs twice", name)
				}
			}),
			on[*actor.Stopped](func(actor.Context) { live[name].Add(-1) }))
	}
	sub := supervisor.New("sub", supervisor.Strategy(random.IntN(3)), child("b"), child("c"))
	r.start(supervisor.Strategy(random.IntN(3)), child("a"), sub.Child(policy))
	paths := []string{"a", "sub", "sub/b", "sub/c", "sub/x", "sub/y"}
	var removals atomic.Int32
	for range 500 {
		switch name := "xy"[random.IntN(2):][:1]; random.IntN(5) {
		case 0:
			r.tree.Kill("root/" + paths[random.IntN(len(paths))])
		case 1:
			sub.Add(child(name))
		case 2:
			removals.Add(1)
			sub.Remove(name, func() { removals.Add(-1) })
		case 3:
			r.tree.Snapshot()
		default:
			time.Sleep(time.Nanosecond)
		}
	}
	r.pass(time.Second)
	equal(r, "static children running", live["a"].Load()+live["b"].Load()+live["c"].Load(), 3)
	equal(r, "removals unanswered", removals.Load(), 0)
	r.stop()
	for name, n := range live {
		equal(r, name+" running after the end", n.Load(), 0)
	}
}
