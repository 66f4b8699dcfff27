package gate_test

import (
	"testing"

	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/internal/partitionworker/gate"
)

// runners returns three gates of one limit, and the names of those that have been woken, in order.
func runners(calls int) (a, b, c gate.Gate, woken *string) {
	limit, woken := gate.NewLimit(calls), new(string)
	named := func(name string) gate.Gate { return limit.Gate(func() { *woken += name }) }
	return named("a"), named("b"), named("c"), woken
}

func expect[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestRunnersThatWaitForAPermitTakeTurns(t *testing.T) {
	a, b, c, woken := runners(1)
	expect(t, a.Admit(false), true)
	expect(t, b.Admit(false) || c.Admit(false) || b.Admit(true), false)
	a.Done(nil)
	expect(t, a.Admit(false), false)
	for _, next := range []gate.Gate{b, c, a} {
		expect(t, next.Admit(false), true)
		next.Done(nil)
	}
	expect(t, *woken, "bca")
}

func TestYieldLeavesTheLineAndPassesAnUnusedPermitOn(t *testing.T) {
	a, b, c, woken := runners(1)
	a.Admit(false)
	b.Admit(false)
	c.Admit(false)
	a.Admit(false)
	c.Yield()
	a.Done(nil)
	b.Yield()
	expect(t, *woken, "ba")
	expect(t, a.Admit(false), true)
}

func TestCloseReturnsThePermitsOfRunningCallsOnce(t *testing.T) {
	a, b, _, _ := runners(2)
	a.Admit(false)
	a.Admit(false)
	a.Close()
	a.Done(nil)
	expect(t, a.Admit(false), false)
	for _, want := range []bool{true, true, false} {
		expect(t, b.Admit(false), want)
	}
}

func TestARunnerWithNoRoomForOutputKeepsNoPermitButFinishesWhatWasOvertaken(t *testing.T) {
	a, b, _, _ := runners(1)
	quota := output.NewRoom(100).Open()
	both := gate.All{gate.Output{Quota: quota, Wake: func() {}}, b}
	a.Admit(false)
	expect(t, both.Admit(false), false)
	a.Done(nil)
	quota.Add(100)
	expect(t, both.Admit(false), false)
	expect(t, a.Admit(false), true)
	a.Done(nil)
	expect(t, both.Admit(true), true)
}
