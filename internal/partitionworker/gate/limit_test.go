package gate_test

import (
	"testing"

	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/internal/partitionworker/gate"
)

// runners returns three gates of one limit, and the names of those that have been woken, in order.
func runners(calls int) (a, b, c gate.Gate, woken *string) {
	limit, woken := new(gate.Limit), new(string)
	limit.Set(calls)
	named := func(name string) gate.Gate { return limit.Gate(func() { *woken += name }) }
	return named("a"), named("b"), named("c"), woken
}

func admit(g gate.Gate, overtaken bool) bool { return admitAll(gate.All{g}, overtaken) }

func admitAll(all gate.All, overtaken bool) bool {
	return all.Admit(&gate.Call{Records: 1, Awaited: overtaken}) == ""
}

func expect[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestRunnersThatWaitForAPermitTakeTurns(t *testing.T) {
	a, b, c, woken := runners(1)
	expect(t, admit(a, false), true)
	expect(t, admit(b, false) || admit(c, false) || admit(b, true), false)
	a.Done(nil)
	expect(t, admit(a, false), false)
	for _, next := range []gate.Gate{b, c, a} {
		expect(t, admit(next, false), true)
		next.Done(nil)
	}
	expect(t, *woken, "bca")
}

func TestYieldLeavesTheLineAndPassesAnUnusedPermitOn(t *testing.T) {
	a, b, c, woken := runners(1)
	admit(a, false)
	admit(b, false)
	admit(c, false)
	admit(a, false)
	c.Yield()
	a.Done(nil)
	b.Yield()
	expect(t, *woken, "ba")
	expect(t, admit(a, false), true)
}

func TestCloseReturnsThePermitsOfRunningCallsOnce(t *testing.T) {
	a, b, _, _ := runners(2)
	admit(a, false)
	admit(a, false)
	a.Close()
	a.Done(nil)
	expect(t, admit(a, false), false)
	for _, want := range []bool{true, true, false} {
		expect(t, admit(b, false), want)
	}
}

func TestARunnerWithNoRoomForOutputKeepsNoPermitButFinishesWhatWasOvertaken(t *testing.T) {
	a, b, _, _ := runners(1)
	quota := output.NewRoom(100).Open()
	both := gate.All{gate.Output{Quota: quota, Wake: func() {}}, b}
	admit(a, false)
	expect(t, admitAll(both, false), false)
	a.Done(nil)
	quota.Add(100)
	expect(t, admitAll(both, false), false)
	expect(t, admit(a, false), true)
	a.Done(nil)
	expect(t, admitAll(both, true), true)
}

func TestARunnerThatYieldsKeepsItsPlace(t *testing.T) {
	a, b, c, woken := runners(1)
	admit(a, false)
	admit(b, false)
	admit(c, false)
	b.Yield()
	admit(b, false)
	a.Done(nil)
	expect(t, *woken, "b")
}

func TestALimitThatChangesCountsTheCallsThatAreRunning(t *testing.T) {
	var limit gate.Limit
	limit.Set(2)
	woken := 0
	g := limit.Gate(func() { woken++ })
	expect(t, admit(g, false), true)
	expect(t, admit(g, false), true)
	limit.Set(1)
	g.Done(nil)
	expect(t, admit(g, false), false)
	limit.Set(2)
	expect(t, woken, 1)
	expect(t, admit(g, false), true)
	expect(t, admit(g, false), false)
}
