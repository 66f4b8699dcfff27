package committer

import (
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// ErrNotOwned is the error of an operation on a partition that this consumer does not own, or no longer does.
var ErrNotOwned = errors.New("the partition is not assigned to this consumer")

var (
	// errWithdrawn is the outcome of a commit that a rebalance overtook, which is no failure.
	errWithdrawn = errors.New("the commit was withdrawn for a rebalance")
	errTimedOut  = errors.New("the transaction outlasted producer.transaction_timeout")
)

// Error is [telemetry.CommitError].
type Error = telemetry.CommitError

// newError describes a failed commit.
func newError(group string, tp kafka.TopicPartition, offset int64, next reaction, err error) *Error {
	e := &Error{Group: group, TopicPartition: tp, Offset: offset, Class: next.class(), Err: err}
	e.Fix = strings.TrimPrefix(actors.GroupAdvice(err), "; ")
	if next == stop && outOfGroup(err) {
		e.Fix = "a group that has live members takes no commits from a manual assignment"
	}
	return e
}

// byCause yields the lowest partition's failure for each cause, and all the partitions that share it.
// One refusal for thousands of partitions is thus one line in the log.
func byCause(failed []*Error) iter.Seq2[*Error, []kafka.TopicPartition] {
	slices.SortFunc(failed, func(a, b *Error) int { return a.Compare(b.TopicPartition) })
	var firsts []*Error
	partitions := map[string][]kafka.TopicPartition{}
	for _, f := range failed {
		cause := f.Err.Error()
		if partitions[cause] == nil {
			firsts = append(firsts, f)
		}
		partitions[cause] = append(partitions[cause], f.TopicPartition)
	}
	return func(yield func(*Error, []kafka.TopicPartition) bool) {
		for _, f := range firsts {
			if !yield(f, partitions[f.Err.Error()]) {
				return
			}
		}
	}
}

// reaction is what follows a partition's outcome in a commit.
type reaction int

const (
	accept  reaction = iota // the offset is stored
	resend                  // the commit was withdrawn: send it again, with no report or backoff
	shorten                 // send it again at once, with less of its map
	retry                   // send it again after a backoff
	rejoin                  // give the partitions up, and join the group again
	reload                  // start the partitions again from the group's committed offsets
	stop                    // stop the consumer
)

// class is how a failure is reported.
func (r reaction) class() telemetry.CommitClass {
	switch r {
	case rejoin, reload:
		return telemetry.Stale
	case stop:
		return telemetry.Terminal
	}
	return telemetry.Retryable
}

// commitKind is what the meaning of an outcome depends on.
type commitKind struct {
	// member is false under a manual assignment, which has nothing to rejoin.
	member      bool
	transaction bool
	// memberEpochs says that generations are the member epochs of KIP-848.
	memberEpochs bool
	// hasMap says that some partition's metadata has finished offsets.
	hasMap bool
	// overtaken says that a rebalance has begun since the commit was made.
	overtaken bool
}

func (k commitKind) reactTo(err error) reaction {
	switch {
	case err == nil:
		return accept
	case errors.Is(err, errWithdrawn):
		return resend
	case k.transaction:
		return k.reactToTransaction(err)
	}
	return k.reactToRefusal(err)
}

// curedByAbort lists the refusals that the next transaction, with its new epoch, does not meet.
// A transaction that timed out is refused as fenced too. If another producer has the id, the abort fails.
var curedByAbort = []kafka.Code{
	kafka.TransactionAbortable, kafka.InvalidTxnState, kafka.OutOfOrderSequenceNumber,
	kafka.UnknownProducerID, kafka.InvalidProducerIDMapping, kafka.InvalidProducerEpoch, kafka.ProducerFenced,
}

// reactToTransaction lets output be sent again only if its transaction is known to be aborted.
func (k commitKind) reactToTransaction(err error) reaction {
	switch {
	case errors.Is(err, producer.ErrRecovered):
		return reload
	case errors.Is(err, producer.ErrFenced), errors.Is(err, producer.ErrOutcomeUnknown), !errors.As(err, new(*producer.AbortableError)):
		return stop
	case slices.ContainsFunc(curedByAbort, func(code kafka.Code) bool { return errors.Is(err, code) }):
		return retry
	case k.memberEpochs && errors.Is(err, kafka.IllegalGeneration):
		return retry // this is how TxnOffsetCommit reports STALE_MEMBER_EPOCH. The heartbeat tells if the member is out
	}
	return k.reactToRefusal(err)
}

func (k commitKind) reactToRefusal(err error) reaction {
	code, _ := errors.AsType[kafka.Code](err)
	switch {
	case code == kafka.RebalanceInProgress, code == kafka.StaleMemberEpoch:
		return retry
	case code == kafka.OffsetMetadataTooLarge && k.hasMap:
		return shorten
	case k.member && outOfGroup(err):
		return rejoin
	case code == kafka.FencedInstanceID && k.overtaken:
		return rejoin // a static member's own join fences its old member id. The join tells if another has the instance id
	case actors.Retriable(err):
		return retry
	}
	return stop
}

// outOfGroup reports whether the coordinator does not count the sender as a member of the present generation.
func outOfGroup(err error) bool {
	code, _ := errors.AsType[kafka.Code](err)
	return code == kafka.IllegalGeneration || code == kafka.UnknownMemberID || code == kafka.GroupIDNotFound || code == kafka.FencedMemberEpoch
}
