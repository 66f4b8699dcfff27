package committer

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/kafka"
)

var someTime = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func markAt(offset int64) mark { return mark{extent: extent{Position: kafka.At(offset)}} }

func TestOnlyWhatIsNotKnownToBeStoredFallsDue(t *testing.T) {
	s := commitState{stored: markAt(5)}
	s.request(markAt(5))
	expect(t, "due with no progress", s.due, false)
	s.request(markAt(6))
	expect(t, "due with progress", s.due, true)
	s.request(markAt(5))
	expect(t, "the target after a step back", s.target, markAt(5))

	s = commitState{stored: markAt(5)}
	s.sent()
	s.request(markAt(5))
	expect(t, "due while the store may hold something else", s.due, true)
}

func TestASuccessLeavesANewerTargetDue(t *testing.T) {
	s := commitState{stored: markAt(5), failure: &Error{}}
	s.request(markAt(6))
	s.sent()
	s.request(markAt(7))
	s.succeeded(markAt(6), someTime)
	expect(t, "state", s, commitState{stored: markAt(6), storedAt: someTime, due: true, target: markAt(7)})
	s.succeeded(markAt(7), someTime)
	expect(t, "due", s.due, false)
}

func TestAManualCommitKeepsItsTargetUnlessThePartitionWasMoved(t *testing.T) {
	origin, present := markAt(2), markAt(3)
	origin.moves, present.moves = 1, 1
	s := commitState{stored: markAt(5), due: true, target: markAt(6)}
	s.retarget(markAt(9), markAt(0), true)
	expect(t, "the target after more progress", s.target, markAt(6))
	expect(t, "a rewind", s.rewinds(), false)
	s.retarget(present, origin, true)
	expect(t, "the target after a seek", s.target, origin)
	expect(t, "a rewind", s.rewinds(), true)
	s.retarget(present, origin, false)
	expect(t, "an automatic target", s.target, present)
}

func TestOnlyAnOldStoredOffsetIsRenewed(t *testing.T) {
	late := someTime.Add(renewAfter)
	s := commitState{stored: markAt(5), storedAt: someTime}
	s.renew(late.Add(-1))
	expect(t, "due early", s.due, false)
	s.renew(late)
	expect(t, "state", s, commitState{stored: markAt(5), storedAt: someTime, due: true, target: markAt(5)})
	s.request(markAt(6))
	s.renew(late)
	expect(t, "a target that was due already", s.target, markAt(6))

	s = commitState{stored: markAt(-1), storedAt: someTime}
	s.renew(late)
	expect(t, "due with nothing stored", s.due, false)
}

func TestManualProgressIsBehindOnlyOnceItsCommitWasAskedFor(t *testing.T) {
	s := commitState{stored: markAt(5)}
	expect(t, "automatic, with no progress", s.behind(markAt(5), false), false)
	expect(t, "automatic", s.behind(markAt(6), false), true)
	expect(t, "manual", s.behind(markAt(6), true), false)
	s.request(markAt(6))
	expect(t, "manual, and asked for", s.behind(markAt(6), true), true)
}

func TestTicksKeepTheirPhaseAndSlowDownWhenIdle(t *testing.T) {
	p := pacing{interval: time.Second}
	expect(t, "renewals at first", p.tick(someTime), true)
	expect(t, "renewals too soon", p.tick(someTime.Add(renewalCheckEvery-1)), false)
	expect(t, "renewals in time", p.tick(someTime.Add(renewalCheckEvery)), true)
	expect(t, "the wait", p.untilTick(false), time.Second)
	expect(t, "the wait when idle", p.untilTick(true), renewalCheckEvery)
	expect(t, "the wait after idling", p.untilTickAfterIdling(p.lastTick.Add(7300*time.Millisecond)), 700*time.Millisecond)
	p.interval = time.Hour
	expect(t, "a long interval when idle", p.untilTick(true), time.Hour)
}

func TestABackoffGrowsAndBindsOnlyTheIdentityThatFailed(t *testing.T) {
	seconds := func(failures int) time.Duration { return time.Duration(failures) * time.Second }
	p, failed := pacing{}, &scope{}
	expect(t, "the first delay", p.failed(failed, someTime, seconds), time.Second)
	expect(t, "the second delay", p.failed(failed, someTime, seconds), 2*time.Second)
	expect(t, "allowed early", p.allows(failed, someTime.Add(time.Second)), false)
	expect(t, "allowed in time", p.allows(failed, someTime.Add(2*time.Second)), true)
	expect(t, "allowed for a new identity", p.allows(&scope{}, someTime), true)
	p.succeeded()
	expect(t, "the delay after a success", p.failed(failed, someTime, seconds), time.Second)
}

func TestWhatFollowsEachOutcome(t *testing.T) {
	assigned, member := commitKind{}, commitKind{member: true}
	txn, txnEpochs := commitKind{member: true, transaction: true}, commitKind{member: true, transaction: true, memberEpochs: true}
	aborted := func(cause error) error { return &producer.AbortableError{Err: cause} }
	for _, c := range []struct {
		commitKind
		err  error
		want reaction
	}{
		{member, nil, accept},
		{member, errWithdrawn, resend},
		{member, context.DeadlineExceeded, retry},
		{member, kafka.NotCoordinator, retry},
		{member, kafka.RebalanceInProgress, retry},
		{member, kafka.StaleMemberEpoch, retry},
		{member, kafka.IllegalGeneration, rejoin},
		{member, kafka.UnknownMemberID, rejoin},
		{member, kafka.GroupIDNotFound, rejoin},
		{member, kafka.FencedMemberEpoch, rejoin},
		{member, kafka.GroupAuthorizationFailed, stop},
		{assigned, kafka.UnknownMemberID, stop},
		{txn, errWithdrawn, resend},
		{txn, aborted(errTimedOut), retry},
		{txn, aborted(kafka.ProducerFenced), retry},
		{txn, aborted(kafka.IllegalGeneration), rejoin},
		{txnEpochs, aborted(kafka.IllegalGeneration), retry},
		{txn, aborted(kafka.MessageTooLarge), stop},
		{txn, aborted(kafka.FencedInstanceID), stop},
		{commitKind{member: true, transaction: true, overtaken: true}, aborted(kafka.FencedInstanceID), rejoin},
		{txn, errors.Join(producer.ErrRecovered, producer.ErrOutcomeUnknown), reload},
		{txn, errors.Join(producer.ErrFenced, aborted(kafka.ProducerFenced)), stop},
		{txn, errors.Join(producer.ErrOutcomeUnknown, aborted(kafka.NotCoordinator)), stop},
		{txn, kafka.NotCoordinator, stop}, // it is not known to be aborted
	} {
		expect(t, fmt.Sprintf("%+v, %v", c.commitKind, c.err), c.reactTo(c.err), c.want)
	}
}
