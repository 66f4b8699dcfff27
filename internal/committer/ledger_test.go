package committer

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/kafka"
)

var first, second = kafka.TopicPartition{Topic: "t"}, kafka.TopicPartition{Topic: "t", Partition: 1}

type offsets = map[kafka.TopicPartition]int64

// script drives a ledger in the actor's place. It tracks two partitions that are stored at 0.
type script struct {
	*Ledger
	t        *testing.T
	progress map[kafka.TopicPartition]*Progress
}

func newScript(t *testing.T, cfg Config) *script {
	s := &script{NewLedger(cfg), t, map[kafka.TopicPartition]*Progress{}}
	s.track(first, 0)
	s.track(second, 0)
	s.Resume(Identity{MemberID: "m", Generation: 1})
	return s
}

func (s *script) track(tp kafka.TopicPartition, at int64) {
	s.progress[tp] = NewProgress(kafka.At(at), kafka.TopicID{}, nil)
	s.Track(tp, s.progress[tp], Stamp{Original: 2}, true)
}

// advance sets a partition's progress, and lets an interval pass.
func (s *script) advance(tp kafka.TopicPartition, next int64) {
	counter, _ := s.progress[tp].Current()
	counter.Set(next)
	s.requestActive()
}

// next checks the offsets of the next commit, where nil means that none goes out.
func (s *script) next(want offsets) *commit {
	s.t.Helper()
	out := s.nextCommit(&pacing{}, &actors.View{}, time.Now())
	var got offsets
	if out != nil {
		got = offsets{}
		for tp, o := range out.request.Offsets {
			got[tp] = o.Offset
		}
	}
	expect(s.t, "the next commit", got, want)
	return out
}

// answer gives every partition of a commit the same outcome.
func (s *script) answer(out *commit, err error) *result {
	out.end(failAll(out.request.Offsets, err))
	return s.recordOutcome(time.Now())
}

func (s *script) wait(partitions ...kafka.TopicPartition) *waiter {
	return s.newWaiter(partitions, s.request)
}

var errWaiting = errors.New("still waiting")

func (s *script) expectAnswer(w *waiter, want error) {
	s.t.Helper()
	got := errWaiting
	select {
	case got = <-w.done:
	default:
	}
	if !errors.Is(got, want) {
		s.t.Fatalf("the waiter: got %v, want %v", got, want)
	}
}

func TestOneCommitIsInFlightAndARetryHasTheLatestProgress(t *testing.T) {
	s := newScript(t, Config{})
	s.next(nil)
	s.advance(first, 3)
	out := s.next(offsets{first: 3})
	s.advance(first, 5)
	s.next(nil)
	expect(t, "an outcome before the end", s.recordOutcome(time.Now()), nil)
	expect(t, "failures", len(s.answer(out, kafka.NotCoordinator).failed), 1)
	expect(t, "committed", s.Committed(first), 0)
	expect(t, "stored", s.answer(s.next(offsets{first: 5}), nil).stored, offsets{first: 5})
	expect(t, "committed", s.Committed(first), 5)
	s.requestActive()
	s.next(nil)
}

func TestForgettingAPartitionWithdrawsTheCommitThatHasIt(t *testing.T) {
	s := newScript(t, Config{})
	s.advance(first, 3)
	s.advance(second, 4)
	w := s.wait(first)
	out := s.next(offsets{first: 3, second: 4})
	expect(t, "behind", s.Forget([]kafka.TopicPartition{first}), true)
	s.expectAnswer(w, ErrNotOwned)

	out.end(out.save(t.Context(), unwritten{}))
	expect(t, "the outcome", out.errs, map[kafka.TopicPartition]error{first: errWithdrawn, second: errWithdrawn})
	expect(t, "failures", s.recordOutcome(time.Now()).failed, nil)
	again := s.next(offsets{second: 4})
	expect(t, "the identity", again.request.Identity, out.request.Identity)
	expect(t, "the next commit's context", again.scope.ctx.Err(), nil)
}

// unwritten is a store that has not written its request yet, and does so unless that was withdrawn.
type unwritten struct{ Store }

func (unwritten) Save(ctx context.Context, r Request) map[kafka.TopicPartition]error {
	return failAll(r.Offsets, ctx.Err())
}

func TestForgettingAPartitionLeavesTheCommitOfOthersAlone(t *testing.T) {
	s := newScript(t, Config{})
	s.advance(first, 3)
	out := s.next(offsets{first: 3})
	expect(t, "behind", s.Forget([]kafka.TopicPartition{second}), false)
	expect(t, "the commit's context", out.scope.ctx.Err(), nil)
}

func TestNothingGoesOutWhileSuspended(t *testing.T) {
	s := newScript(t, Config{})
	s.advance(first, 3)
	s.advance(second, 4)
	out := s.next(offsets{first: 3, second: 4})
	s.Suspend()
	expect(t, "the commit's context", out.scope.ctx.Err(), context.Canceled)
	s.Forget([]kafka.TopicPartition{first})
	s.answer(out, errWithdrawn)
	s.next(nil)
	s.Resume(Identity{Generation: 2})
	expect(t, "the generation", s.next(offsets{second: 4}).request.Generation, 2)
}

func TestAWaiterIsAnsweredOnlyByACommitThatHasItsProgress(t *testing.T) {
	s := newScript(t, Config{Manual: true})
	s.expectAnswer(s.wait(first, kafka.TopicPartition{Topic: "untracked"}), nil)
	s.advance(first, 3)
	s.next(nil)
	early := s.wait(first)
	s.advance(first, 5)
	out := s.next(offsets{first: 3})
	s.advance(second, 1)
	late := s.wait(first, second)
	s.answer(out, nil)
	s.expectAnswer(early, nil)
	s.expectAnswer(late, errWaiting)

	out = s.next(offsets{first: 5, second: 1})
	out.end(map[kafka.TopicPartition]error{second: kafka.NotCoordinator})
	s.recordOutcome(time.Now())
	s.expectAnswer(late, errWaiting)
	s.answer(s.next(offsets{second: 1}), nil)
	s.expectAnswer(late, nil)
}

func TestAStaleCommitAsksForARejoinUnlessARebalanceOvertookIt(t *testing.T) {
	s := newScript(t, Config{})
	s.advance(first, 3)
	out := s.next(offsets{first: 3})
	s.Resume(Identity{Generation: 2})
	expect(t, "a rejoin for the old generation", s.answer(out, kafka.IllegalGeneration).rejoin, nil)
	expect[error](t, "a rejoin", s.answer(s.next(offsets{first: 3}), kafka.IllegalGeneration).rejoin, kafka.IllegalGeneration)
}

func TestAStartAndASeekAreCommitted(t *testing.T) {
	s := newScript(t, Config{Manual: true})
	fresh := kafka.TopicPartition{Topic: "fresh"}
	s.Track(fresh, NewProgress(kafka.At(7), kafka.TopicID{}, nil), Stamp{Original: 1}, false)
	expect(t, "committed", s.Committed(fresh), -1)
	s.progress[first].Move(kafka.At(9), kafka.TopicID{})
	s.wait(first)
	expect(t, "rewinds", s.next(offsets{fresh: 7, first: 9}).request.Rewinds, map[kafka.TopicPartition]bool{first: true})
}

func TestNoTransactionFollowsATerminalFailure(t *testing.T) {
	s := newScript(t, Config{Transactions: &Transactions{Exact: true, Room: output.NewRoom(1 << 20)}})
	s.advance(first, 3)
	w := s.wait(first)
	s.answer(s.next(offsets{first: 3}), producer.ErrFenced)
	s.expectAnswer(w, producer.ErrFenced)
	s.advance(second, 4)
	w = s.wait(second)
	s.next(nil)
	s.expectAnswer(w, producer.ErrFenced)
}

func TestAfterALostTransactionOnlyPartitionsThatStartedAgainAreCommitted(t *testing.T) {
	s := newScript(t, Config{Transactions: &Transactions{Exact: true, Room: output.NewRoom(1 << 20)}})
	s.advance(first, 3)
	r := s.answer(s.next(offsets{first: 3}), producer.ErrRecovered)
	expect(t, "a reload", r.reload, producer.ErrRecovered)
	expect(t, "a rejoin", r.rejoin, nil)
	s.advance(second, 4)
	s.next(nil)

	s.Forget([]kafka.TopicPartition{first, second})
	s.track(first, 3)
	s.advance(first, 6)
	out := s.next(offsets{first: 6})
	s.Forget([]kafka.TopicPartition{first})
	expect(t, "a reload with nothing owned", s.answer(out, producer.ErrRecovered).reload, nil)
}
