package committer

import (
	"slices"
	"sync"
	"testing"

	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/kafka"
)

// staging is a partition's progress, and the quota that its output is charged to.
type staging struct {
	*Progress
	t       *testing.T
	counter *Counter
	quota   *output.Quota
}

func newStaging(t *testing.T) *staging {
	s := &staging{Progress: NewProgress(kafka.At(0), kafka.TopicID{}, nil), t: t, quota: output.NewRoom(1 << 20).Open()}
	s.counter, _ = s.Current()
	return s
}

func (s *staging) stage(first, last int64) {
	o := new(output.Output).Charge(s.quota)
	o.First, o.Last = first, last
	s.Stage(s.counter, o)
}

// expect checks what a commit would hold: its offset, and the first record of each output.
func (s *staging) expect(offset int64, outputs ...int64) mark {
	s.t.Helper()
	now, _ := s.read()
	var got []int64
	for _, o := range s.outputUpTo(now) {
		got = append(got, o.First)
	}
	if now.Offset != offset || !slices.Equal(got, outputs) {
		s.t.Fatalf("got offset %d with outputs %v, want %d with %v", now.Offset, got, offset, outputs)
	}
	return now
}

func (s *staging) expectNoneHeld() {
	s.t.Helper()
	if held := s.quota.Held(); held != 0 {
		s.t.Fatalf("the quota still counts %d bytes", held)
	}
}

func TestOutputIsCommittedWithItsRecordsAndOnlyOnce(t *testing.T) {
	s := newStaging(t)
	s.stage(2, 2)
	s.stage(0, 0)
	s.expect(0)
	s.counter.Set(1)
	first := s.expect(1, 0)
	s.counter.Set(3)
	s.expect(3, 0, 2)
	s.written(first)
	s.written(first)
	s.written(s.expect(3, 2))
	s.expectNoneHeld()
}

func TestBatchesThatInterleaveAreCommittedTogether(t *testing.T) {
	s := newStaging(t)
	s.stage(0, 1)
	s.stage(2, 5)
	s.stage(3, 8)
	s.counter.Set(6) // the batch of 6 and 7 is unfinished
	s.expect(2, 0)
	s.stage(6, 7)
	s.counter.Set(9)
	s.expect(9, 0, 2, 3, 6)
}

func TestAFenceKeepsTheOutputBelowThePositionAndDropsAllOther(t *testing.T) {
	s := newStaging(t)
	s.stage(0, 0)
	s.stage(1, 3)
	s.counter.Set(2)
	s.Fence()
	s.stage(2, 2)
	s.counter.Set(4)
	s.written(s.expect(1, 0))
	next, _ := s.Current()
	next.Set(4)
	s.expect(4)
	s.expectNoneHeld()
}

func TestMoveBackNeverPassesAnUnfinishedRecord(t *testing.T) {
	for limit, want := range map[int64]int64{3: 3, 5: 5, 90: 5} {
		s := newStaging(t)
		s.stage(0, 4)
		s.stage(7, 7)
		s.counter.Set(5)
		if got := s.MoveBack(limit); got != want {
			t.Fatalf("a move back to %d went to %d, want %d", limit, got, want)
		}
		s.counter.Set(99)
		s.written(s.expect(want, 0))
		s.expectNoneHeld()
	}
}

func TestAPinnedRecordIsNotPassed(t *testing.T) {
	c := newCounter(extent{Position: kafka.At(0)})
	if c.Pass(1) || c.Pin(1) || !c.Pin(0) || c.Pass(0) || !c.Pin(0) || c.Next() != 0 {
		t.Fatalf("a pin at 0 left the counter at %d", c.Next())
	}
	c.Set(1)
	if !c.Pass(1) || c.Pin(1) || c.Next() != 2 {
		t.Fatalf("a pass at 1 left the counter at %d", c.Next())
	}
	for offset := range int64(1000) {
		c.Set(offset)
		var wg sync.WaitGroup
		var pinned bool
		wg.Go(func() { pinned = c.Pin(offset) })
		passed := c.Pass(offset)
		wg.Wait()
		if passed == pinned {
			t.Fatalf("passed is %v, and so is pinned", passed)
		}
	}
}
