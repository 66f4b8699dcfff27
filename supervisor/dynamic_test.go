package supervisor_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/supervisor"
)

func TestAddWaitsForTheRemovalOfTheSameName(t *testing.T) {
	run(t, func(r *rig) {
		root := r.start(supervisor.OneForOne)
		x := r.child("x", steady, on[*actor.Stopping](sleep(time.Second)))
		root.Add(x)
		root.Remove("x", r.noter("first"))
		root.Add(x) // cancelled before its turn
		root.Remove("x", r.noter("second"))
		root.Add(x)
		r.expect("+x -x")
		r.pass(time.Second)
		r.expect("first second +x")
	})
}

func TestAddOfATakenNameIsLoggedAndIgnored(t *testing.T) {
	run(t, func(r *rig) {
		root := r.start(supervisor.OneForOne, r.child("a", steady))
		for _, name := range []string{"a", "x", "x"} {
			root.Add(r.child(name, steady))
		}
		r.expect("+a +x")
		equal(r, "warnings", r.logs.FilterMessageSnippet("same name").Len(), 2)
	})
}

func TestDynamicChildRestartsAloneUntilRemoved(t *testing.T) {
	run(t, func(r *rig) {
		root := r.start(supervisor.OneForAll, r.child("a", steady))
		root.Add(r.child("x", steady))
		r.expect("+a +x")
		r.do("x", crash)
		r.pass(time.Second)
		r.do("x", crash)
		r.expect("-x restarting(x) +x -x restarting(x)")
		root.Remove("x", r.noter("done"))
		r.pass(time.Hour)
		r.expect("done")
	})
}

func TestRemoveAlwaysAnswers(t *testing.T) {
	run(t, func(r *rig) {
		block, release := hang()
		defer release()
		sub := supervisor.New("sub", supervisor.OneForOne)
		sub.Add(r.child("early", steady))
		sub.Remove("early", r.noter("unstarted"))
		r.expect("unstarted")
		r.start(supervisor.OneForOne, sub.Child(steady))
		sub.Remove("x", nil)
		sub.Remove("x", r.noter("unknown"))
		sub.Add(r.child("x", steady, on[*actor.Started](block)))
		r.expect("unknown +x")
		r.tree.Stop()
		r.expect("")
		sub.Remove("x", r.noter("stopping"))
		r.expectEnd()
		sub.Remove("x", r.noter("stopped"))
		r.expect("abandoned(sub/x) stopping stopped")
	})
}

func TestRestartedSupervisorForgetsDynamicChildren(t *testing.T) {
	run(t, func(r *rig) {
		sub := supervisor.New("sub", supervisor.OneForOne, r.child("a", steady))
		r.start(supervisor.OneForOne, sub.Child(steady))
		sub.Add(r.child("x", steady))
		r.expect("+a +x")
		r.tree.Kill("root/sub")
		r.expect("-x -a restarting(sub)")
		sub.Add(r.child("y", steady))
		r.pass(time.Second)
		sub.Add(r.child("z", steady))
		r.expect("+a +z")
	})
}

func TestManyDynamicChildrenStartAndStopConcurrently(t *testing.T) {
	run(t, func(r *rig) {
		const n = 1000
		root := r.start(supervisor.OneForOne)
		for i := range n {
			root.Add(r.child(strconv.Itoa(i), steady, sleep(time.Second)))
		}
		equal(r, "started", strings.Count(r.takeTrace(), "+"), n)
		began := time.Now()
		r.stop()
		equal(r, "time for Started, Stopping and Stopped", time.Since(began), 3*time.Second)
		equal(r, "stopped", strings.Count(r.takeTrace(), "-"), n)
	})
}

func TestHurryEndsTheBackoffOfACrashedChildAlone(t *testing.T) {
	run(t, func(r *rig) {
		root := r.start(supervisor.OneForOne)
		root.Add(r.child("x", steady))
		r.expect("+x")
		root.Hurry("x")
		root.Hurry("unknown")
		r.do("x", crash)
		r.expect("-x restarting(x)")
		root.Hurry("x")
		r.expect("+x")
	})
}
