package coordinator

import (
	"io"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/kafka"
)

func shares(epoch int32, id kafka.TopicID, partitions ...int32) func(*script) input {
	resp := &kmsg.ShareGroupHeartbeatResponse{MemberEpoch: epoch, HeartbeatIntervalMillis: int32(brokerBeat.Milliseconds())}
	if partitions != nil {
		resp.Assignment = &kmsg.ShareGroupHeartbeatResponseAssignment{
			TopicPartitions: []kmsg.ShareGroupHeartbeatResponseAssignmentTopicPartition{{TopicID: id, Partitions: partitions}},
		}
	}
	return answers(resp)
}

func TestShareProtocol(t *testing.T) {
	id, replayID := testTopicID, kafka.TopicID{2}
	withReplay := new(actors.View)
	withReplay.Topics = map[string]actors.Topic{"t": {ID: id, Partitions: make([]actors.Partition, 2)}, "r": {ID: replayID, Partitions: make([]actors.Partition, 2)}}
	joining := []move{{sees(id), "beat 0 reading [t]"}}
	owning := []move{{shares(1, id, 0), "assign [t-0]"}, {after(testBeat), "beat 1"}}
	var unassigned []move
	for range 30*time.Second/eagerBeat - 1 {
		unassigned = append(unassigned, move{shares(1, id), ""}, move{after(eagerBeat), "beat 1"})
	}

	for name, moves := range map[string][][]move{
		"a new partition waits for no drain, but one that comes back does": {joining, owning, {
			{shares(2, id, 1), "revoke [t-0], assign [t-1]"},
			{after(testBeat), "beat 2"},
			{shares(3, id, 0, 1), ""},
			{just(released{}), "assign [t-0]"},
		}},
		"a fenced member keeps its partitions while it joins again": {joining, owning, {
			{fails(kmsg.ShareGroupHeartbeat, kafka.FencedMemberEpoch), "beat 0 reading [t]"},
			{shares(5, id), ""},
			{after(testBeat), "beat 5"},
			{shares(6, id, 1), "revoke [t-0], assign [t-1]"},
		}},
		"a silent coordinator takes no partition, and is asked for the assignment again": {joining, owning, {
			{after(2 * testSession), ""},
			{fails(kmsg.ShareGroupHeartbeat, io.EOF), ""},
			{after(time.Second), "beat 1 reading [t]"},
		}},
		"a topic id with no name yet waits for metadata": {{
			{sees(kafka.TopicID{9}), "beat 0 reading [t]"},
			{shares(1, id, 0), "refresh"},
			{sees(id), "assign [t-0]"},
		}},
		"a member that is dealt only a replay topic reads its source too": {{
			{just(subscribed{topics: []string{"t"}, queues: []envelope.Queue{{Topic: "r", Source: "t", Partitions: 2}}, view: withReplay}), "beat 0 reading [r t]"},
			{shares(1, replayID, 1), "assign [r-1 t-1]"},
		}},
		"a topic that is no longer subscribed to is let go at once": {joining, {
			{shares(1, id, 0), "assign [t-0]"},
			{func(s *script) input { return subscribed{view: s.view} }, "revoke [t-0], beat 1 reading []"},
		}},
		"a member that is never given a partition fails": {joining, unassigned, {
			{shares(1, id), "fail, suspend, lose, beat -1"},
			{answers(&kmsg.ShareGroupHeartbeatResponse{}), "left"},
		}},
		"a stop heartbeats through its drain, and then leaves": {joining, owning, {
			{shares(1, id), ""},
			{just(stop{}), "revoke [t-0]"},
			{after(testBeat), "beat 1"},
			{just(released{}), "beat -1"},
			{answers(&kmsg.ShareGroupHeartbeatResponse{}), "left"},
		}},
	} {
		t.Run(name, func(t *testing.T) { play(t, func(g *Group) { g.Share = true }, moves...) })
	}
}
