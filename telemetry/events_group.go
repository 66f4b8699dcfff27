package telemetry

import (
	"time"

	"go.uber.org/zap"

	"github.com/troupe-go/troupe/kafka"
)

// CommitClass says what follows a failed commit.
type CommitClass string

// The classes of commit failure.
const (
	// Retryable failures are sent again after a backoff.
	Retryable CommitClass = "retryable"
	// Stale failures make the member give up its partitions, and start those that it gets back from their committed offsets.
	Stale CommitClass = "stale"
	// Terminal failures stop the consumer.
	Terminal CommitClass = "terminal"
)

// RebalanceStarted reports that the member is about to join, or join again.
type RebalanceStarted struct {
	Reason string
}

// Kind implements Event.
func (RebalanceStarted) Kind() Kind {
	return Kind{"rebalance_started", zap.InfoLevel, "joining the group"}
}

// JoinSlow reports that the coordinator of a classic group has not answered a join yet. It answers once every member has
// joined, or has been put out.
type JoinSlow struct {
	Waited time.Duration
}

// Kind implements Event.
func (JoinSlow) Kind() Kind {
	return Kind{"join_slow", zap.WarnLevel, "the group is waiting for another member; one that was killed counts until its session_timeout has passed"}
}

// Joined reports the end of a rebalance. Under the consumer protocol,
// Generation is the member epoch.
type Joined struct {
	MemberID   string
	Generation int32
	Assignor   string
	Leader     bool
}

// Kind implements Event.
func (Joined) Kind() Kind {
	return Kind{"joined", zap.InfoLevel, "joined the group"}
}

// Left reports that the member is done with the group. Err is set if the
// coordinator could not be told, and will notice by the session timeout.
type Left struct {
	MemberID string
	Err      error
}

// Kind implements Event.
func (Left) Kind() Kind {
	return Kind{"left", zap.InfoLevel, "left the group"}
}

// GroupRequestFailed reports a join, sync or heartbeat that will be tried again.
type GroupRequestFailed struct {
	Request string
	Err     error
}

// Kind implements Event.
func (GroupRequestFailed) Kind() Kind {
	return Kind{"group_request_failed", zap.WarnLevel, "a group request failed and will be retried"}
}

// Assigned reports partitions that the member has gained.
type Assigned struct {
	Partitions []kafka.TopicPartition
}

// Kind implements Event.
func (Assigned) Kind() Kind {
	return Kind{"assigned", zap.InfoLevel, "partitions assigned"}
}

// Revoked reports partitions that the member has drained and let go. Err is
// set if their drain or their last commit failed, so that records may repeat.
type Revoked struct {
	Partitions []kafka.TopicPartition
	Err        error
}

// Kind implements Event.
func (e Revoked) Kind() Kind {
	if e.Err != nil {
		return Kind{"revoked", zap.WarnLevel, "partitions revoked before all their work was committed"}
	}
	return Kind{"revoked", zap.InfoLevel, "partitions revoked"}
}

// Lost reports partitions that were taken away with no chance to commit.
type Lost struct {
	Partitions []kafka.TopicPartition
	Err        error
}

// Kind implements Event.
func (Lost) Kind() Kind {
	return Kind{"lost", zap.WarnLevel, "partitions lost"}
}

// ListenerFailed reports a listener that panicked or outlasted drain_timeout.
type ListenerFailed struct {
	Listener string
	Err      error
}

// Kind implements Event.
func (ListenerFailed) Kind() Kind {
	return Kind{"listener_failed", zap.ErrorLevel, "a rebalance listener failed"}
}

// TopicMissing reports a subscribed topic that does not exist. It is read from
// its beginning once it does.
type TopicMissing struct {
	Topic string
}

// Kind implements Event.
func (TopicMissing) Kind() Kind {
	return Kind{"topic_missing", zap.WarnLevel, "the topic does not exist; waiting for it"}
}

// Committed reports the offsets that one commit stored.
type Committed struct {
	Offsets map[kafka.TopicPartition]int64 `log:"-"`
	Took    time.Duration
}

// Kind implements Event.
func (Committed) Kind() Kind {
	return Kind{"committed", zap.DebugLevel, "committed"}
}

// CommitFailed reports a commit that failed, once for each cause. Partitions lists all that failed so, in order.
// TopicPartition and Offset are those of the first, and Others counts the rest.
type CommitFailed struct {
	Group string `log:"-"`
	kafka.TopicPartition
	Offset     int64
	Others     int
	Partitions []kafka.TopicPartition
	Class      CommitClass
	Err        error
}

// Kind implements Event.
func (CommitFailed) Kind() Kind {
	return Kind{"commit_failed", zap.WarnLevel, "commit failed"}
}
