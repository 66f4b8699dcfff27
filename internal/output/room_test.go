package output_test

import (
	"testing"

	"github.com/troupe-go/troupe/internal/output"
)

const kiB = 1 << 10

type partition struct {
	*output.Quota
	wakes int
}

func (p *partition) admit() bool { return p.Admit(func() { p.wakes++ }) }

func twoPartitions() (room *output.Room, a, b *partition) {
	room = output.NewRoom(1000 * kiB)
	return room, &partition{Quota: room.Open()}, &partition{Quota: room.Open()}
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func TestTheLastQuarterIsForPartitionsWithNoOutput(t *testing.T) {
	room, a, b := twoPartitions()
	fulls := 0
	room.OnFull = func() { fulls++ }
	a.Add(750*kiB - 1)
	expect(t, "admitted below three quarters", a.admit(), true)
	a.Add(1)
	expect(t, "admitted at three quarters", a.admit(), false)
	a.admit()
	expect(t, "calls of OnFull", fulls, 1)
	expect(t, "admitted with no output", b.admit(), true)
	expect(t, "another waits, for b", room.Waiting(b.Quota), true)
	expect(t, "another waits, for a", room.Waiting(a.Quota), false)

	a.Add(250 * kiB)
	expect(t, "admitted at the limit", b.admit(), false)
	a.Add(-1)
	expect(t, "wakes below the limit", b.wakes, 1)
	expect(t, "admitted", b.admit() && !a.admit(), true)
	a.Add(-250 * kiB)
	expect(t, "wakes below three quarters", a.wakes, 2)
	expect(t, "admitted", a.admit(), true)
}

func TestAPartitionWhoseOwnOutputHasGoneIsWoken(t *testing.T) {
	room, a, b := twoPartitions()
	a.Add(800 * kiB)
	b.Add(kiB)
	b.admit()
	b.Add(-kiB)
	expect(t, "wakes", b.wakes, 1)
	a.admit()
	a.Withdraw()
	expect(t, "anyone waits", room.Waiting(nil), false)
}

func TestAWriteOffMakesRoomAndLimitsEachPartitionToItsPart(t *testing.T) {
	room, a, b := twoPartitions()
	a.Add(1000 * kiB)
	b.admit()
	a.WriteOff()
	expect(t, "written off", room.WrittenOff(), 1000*kiB)
	expect(t, "wakes", b.wakes, 1)
	expect(t, "the stuck one is admitted", a.admit(), false)
	expect(t, "it waits for others", room.Waiting(nil), false)
	b.Add(250*kiB - 1)
	expect(t, "admitted within its part", b.admit(), true)
	b.Add(1)
	expect(t, "admitted past its part", b.admit(), false)

	a.Add(5)
	a.Add(-1000 * kiB)
	expect(t, "written off, once the oldest has come back", room.WrittenOff(), 0)
	expect(t, "held", a.Held(), 5)
	expect(t, "wakes", b.wakes, 2)
	expect(t, "admitted", a.admit() && b.admit(), true)
}

func TestAClosedQuotaTakesNoRoom(t *testing.T) {
	room, a, b := twoPartitions()
	a.Add(374 * kiB)
	expect(t, "filling", room.Filling(), false)
	a.Add(626 * kiB)
	expect(t, "filling", room.Filling(), true)
	a.Close()
	expect(t, "admitted", b.admit(), true)
	a.Add(-1000 * kiB)
	expect(t, "written off", room.WrittenOff(), 0)
	expect(t, "filling", room.Filling(), false)
}
