package share_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

func TestKafkaEightMembersShareOnePartitionOfLongJobs(t *testing.T) { longJobs(t, onKafka(t, 1)) }
func TestKafkaADeadLetterIsReplayed(t *testing.T)                   { replays(t, onKafka(t, 1)) }
func TestKafkaMarkersAndAbortedRecordsArePassed(t *testing.T)       { transactions(t, onKafka(t, 1)) }
func TestKafkaStartAtAndIsolationAreTheGroups(t *testing.T)         { startsAtLatest(t, onKafka(t, 1)) }

func TestKafkaTheClientDescribesAndMovesAShareGroup(t *testing.T) { admin(t, onKafka(t, 1)) }

func TestKafkaAClosedConnectionCancelsTheCall(t *testing.T) {
	losesLock(t, onKafka(t, 1), func(_ *rig.Member, p *plug) { p.cut(false) })
}

func TestKafkaQuickJobsAreAllFinished(t *testing.T) {
	q := onKafka(t, 3)
	q.Feed(5000)
	q.start(q.config(), atOnce)
	q.start(q.config(), atOnce)
	q.done.Wait(t, "every record", func(done []call) bool { return len(done) >= 15_000 && len(distinct(done)) == 15_000 })
}

// Near the delivery limit, Kafka hands records over in smaller groups, and at last one at a time.
func TestKafkaARecordThatKillsItsProcessIsADeadLetterAndItsNeighboursAreNot(t *testing.T) {
	q := onKafka(t, 1)
	q.Feed(40)
	t.Log("deaths:", q.outlivePoison(16, 7), "retries:", q.retriesOf(7)) // Kafka does not count every delivery to a group that it then finds empty
	q.onlyPoisonIsDead(40, 7)
	rig.Equal(t, "records in the backstop topic", len(q.ReadAll(envelope.BackstopTopic(q.Group))), 0)
}

func TestKafkaARecordThatAnotherClientRunsOutOfDeliveriesIsInTheBackstopTopic(t *testing.T) {
	q := onKafka(t, 1)
	m := q.start(q.config(), atOnce)
	m.CatchUp()
	m.Close()
	q.Feed(1)
	other := q.Client(kgo.ShareGroup(q.Group), kgo.ConsumeTopics(q.Topic), kgo.FetchMaxWait(50*time.Millisecond))
	backstop := envelope.BackstopTopic(q.Group)
	rig.Eventually(t, "the broker has given up on the record", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		other.PollFetches(ctx).EachRecord(func(r *kgo.Record) { r.Ack(kgo.AckRelease) })
		return q.Ends(backstop)[0] > 0
	})
	rig.Equal(t, "its value", q.ReadAll(backstop)[0].Value, testcluster.Value(0, 0))
	cfg := q.config()
	cfg.MetadataInterval = 100 * time.Millisecond
	rig.Equal(t, "the report", rig.Await[telemetry.DeliveriesRanOut](q.start(cfg, atOnce), 1).Records, 1)
}

func TestKafkaAGroupThatCouldLoseRecordsIsRefused(t *testing.T) {
	q := onKafka(t, 1)
	plain := q.Name("dlq.plain")
	q.CreateTopic(plain, 1)
	q.setGroupConfig("errors.deadletterqueue.topic.name", plain)
	q.setGroupConfig("share.renew.acknowledge.enable", "false")
	refuses := func(part string) {
		rig.Eventually(t, "a member is refused for "+part, func() bool { // a config takes a moment to reach every broker
			m := q.start(q.config(), atOnce)
			if m.WaitCaughtUp(t.Context()) == nil {
				m.Close()
			}
			return m.Result() != nil && strings.Contains(m.Result().Error(), part)
		})
	}
	refuses("forbids the renewal of locks")
	q.setGroupConfig("share.renew.acknowledge.enable", "true")
	refuses("errors.deadletterqueue.group.enable")
}

func TestKafkaAConsumerGroupsNameIsRefused(t *testing.T) {
	q := onKafka(t, 1)
	q.Start(q.Config(), troupe.Each(atOnce)).CatchUp()
	mentions(t, q.start(q.config(), atOnce).Result(), "a name of its own")
}
