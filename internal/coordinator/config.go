package coordinator

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/coordinator/assignor"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/partitionworker"
	"github.com/troupe-go/troupe/internal/share"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
)

// Subscription is what to read. A consumer either lets its group deal out
// Topics and those that match Pattern, or takes Assign for itself.
type Subscription struct {
	Topics  []string
	Pattern *regexp.Regexp
	// Assign lists partitions by topic. A nil list means all of them.
	Assign map[string][]int32
}

// named lists the topics that the subscription spells out.
func (s Subscription) named() []string {
	return slices.AppendSeq(slices.Clone(s.Topics), maps.Keys(s.Assign))
}

// resolve lists the subscribed topics, sorted. The pattern matches none that is reserved.
func (s Subscription) resolve(view *actors.View, reserved func(string) bool) []string {
	topics := s.named()
	if s.Pattern != nil {
		for name, topic := range view.Topics {
			if topic.Err == nil && !topic.Internal && s.Pattern.MatchString(name) && !reserved(name) {
				topics = append(topics, name)
			}
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// Group is how to behave as a member.
type Group struct {
	Name       string
	InstanceID string
	Rack       string
	// Consumer chooses the protocol of KIP-848 over the classic one.
	Consumer bool
	// Share chooses a share group's, which is KIP-932.
	Share             bool
	Assignors         []assignor.Assignor
	SessionTimeout    time.Duration
	HeartbeatInterval time.Duration
	RebalanceTimeout  time.Duration
	RequestTimeout    time.Duration
}

// Start says where a partition with no committed offset begins.
type Start struct {
	// Timestamp is as ListOffsets takes it.
	Timestamp int64
	// Refuse makes a missing offset an error.
	Refuse  bool
	Offsets map[kafka.TopicPartition]int64
	// Upgrade applies brod's rule to offsets that its old versions committed.
	Upgrade bool
	// Mirrorable says that offsets are kept in Kafka, where a mirror may have translated them.
	Mirrorable bool
}

// passesRecords reports whether start_at is latest, or a time.
func (s Start) passesRecords() bool { return !s.Refuse && s.Timestamp != actors.EarliestTimestamp }

// Listener hears of a change in the partitions that a consumer owns.
type Listener func(ctx context.Context, partitions []kafka.TopicPartition)

// Config is all that a member needs.
type Config struct {
	Group        Group
	Subscription Subscription
	Start        Start
	// AwaitPauses, if set, returns once the group's pauses are known, or have been waited for long enough.
	AwaitPauses func(context.Context)
	// Queues finds the retry and replay topics. They are read along with their sources, each from its beginning.
	Queues       *envelope.Queues
	DrainTimeout time.Duration
	// MetadataInterval is how often to look for new topics and partitions.
	MetadataInterval        time.Duration
	Assigned, Revoked, Lost Listener
	Restart                 supervisor.Policy
	Coordinator             *actors.Coordinator
	// JoinLane carries joins, which wait at the broker, and HeartbeatLane what must not wait for them.
	JoinLane, HeartbeatLane *actors.Lane
	Workers                 *partitionworker.Workers
	// Shares is nil unless the group is a share group.
	Shares *share.Group
}
