package troupetest

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/state"
	"github.com/troupe-go/troupe/telemetry"
)

// Rebalance takes all of the consumer's partitions away through the group: they drain and commit, and their handlers
// terminate as Revoked. It returns once it has joined again. To share partitions out, Start a second consumer.
// A keyed actor's topics are fixed, so its consumer leaves the group, and a new one with the same store takes its place.
func (c *Consumer) Rebalance() {
	c.k.t.Helper()
	if len(c.subscription.Assign) > 0 {
		c.k.must("rebalancing", errors.New("a consumer with Assign is no member of a group"))
	}
	c.awaitSettled()
	if state.Of(&c.handler) != nil {
		c.Close()
		c.start()
		c.endExpected = false
		c.awaitSettled()
		return
	}
	const noTopic = " " // a name cannot have a space
	for _, s := range []troupe.Subscription{{TopicPattern: noTopic}, c.subscription} {
		c.k.must("rebalancing", c.Consumer.Subscribe(s))
		c.awaitSettled()
	}
}

func (c *Consumer) awaitSettled() {
	c.k.t.Helper()
	c.await("the group to settle", func() error {
		if !c.Snapshot().Member.Settled {
			return errors.New("it is still rebalancing")
		}
		return nil
	})
}

// Crash ends the consumer with no drain, no commit and no word to its group, as the death of its process would.
// A consumer that is started next gets its partitions after the session timeout, and repeats what was not committed.
func (c *Consumer) Crash() {
	c.k.t.Helper()
	c.Kill("consumer/member")
	_ = c.WaitStopped() // the crash itself
}

// CrashWorker crashes the worker of one partition, as a panic in its handler would, but with no record to blame.
func (c *Consumer) CrashWorker(topic string, partition int32) {
	c.k.t.Helper()
	tp := troupe.TopicPartition{Topic: topic, Partition: partition}
	crashes := func() int64 {
		counts := c.Snapshot().Counts
		return counts[telemetry.ActorRestarted{}.Kind().Name] + counts[telemetry.ActorGaveUp{}.Kind().Name]
	}
	before := crashes()
	c.await("a worker to exist", func() error {
		if !c.Kill("consumer/member/partitions/" + tp.String()) {
			return fmt.Errorf("the consumer has none for %v", tp)
		}
		return nil
	})
	c.await("a worker to crash", func() error {
		if crashes() == before {
			return errors.New("it is still running")
		}
		return nil
	})
}

// FailCommits has the broker refuse the group's next n commits with a code of package kafka. The code chooses what
// follows: CoordinatorNotAvailable is retried, IllegalGeneration loses the partitions, and
// GroupAuthorizationFailed stops the consumer. The start of a new partition is a commit too.
func (c *Consumer) FailCommits(n int, code troupe.Code) {
	c.k.t.Helper()
	refusal := kerr.TypedErrorForCode(int16(code))
	if n < 1 || refusal == nil {
		c.k.must("failing commits", errors.New("give a number above zero, and an error code"))
	}
	c.k.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit, kmsg.TxnOffsetCommit}, Group: c.cfg.Group, Err: refusal, Count: n})
}
