package coordinator

import (
	"cmp"
	"io"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/kafka"
)

const brokerBeat = 5 * time.Second

func targeted(epoch int32, partitions ...int32) func(*script) input {
	return answers(&kmsg.ConsumerGroupHeartbeatResponse{
		MemberEpoch: epoch, HeartbeatIntervalMillis: int32(brokerBeat.Milliseconds()),
		Assignment: &kmsg.ConsumerGroupHeartbeatResponseAssignment{
			Topics: []kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{{TopicID: testTopicID, Partitions: partitions}},
		},
	})
}

func TestConsumerProtocol(t *testing.T) {
	joining := []move{{sees(testTopicID), "beat 0 owning []"}}
	owning := []move{
		{targeted(1, 1, 0), "resume 1, assign [t-0 t-1], ConsumerGroupDescribe, beat 1 owning [0 1]"},
		{targeted(1, 0, 1), ""},
	}
	beating := []move{{after(brokerBeat), "beat 1"}}

	for name, c := range map[string]struct {
		group Group
		moves [][]move
	}{
		"a revocation is acknowledged only after its drain": {moves: [][]move{joining, owning, beating, {
			{targeted(1, 0), "revoke [t-1]"},
			{after(brokerBeat), "beat 1"},
			{fails(kmsg.ConsumerGroupHeartbeat, io.EOF), ""},
			{after(time.Second), "beat 1 owning [0 1]"},
			{targeted(1, 0), ""},
			{just(released{}), "beat 1 owning [0]"},
			{targeted(2, 0), "resume 2"},
		}}},
		"a target that changes nothing is acknowledged too": {moves: [][]move{joining, {
			{targeted(1), "resume 1, ConsumerGroupDescribe, beat 1 owning []"},
			{targeted(1), ""},
		}}},
		"a partition that comes back during its drain starts after it": {moves: [][]move{joining, owning, beating, {
			{targeted(1, 0), "revoke [t-1]"},
			{after(brokerBeat), "beat 1"},
			{targeted(2, 0, 1), "resume 2"},
			{just(released{}), "assign [t-1], beat 2 owning [0 1]"},
		}}},
		"a topic id with no name yet waits for metadata": {moves: [][]move{{
			{sees(kafka.TopicID{9}), "beat 0 owning []"},
			{targeted(1, 0), "resume 1, refresh, ConsumerGroupDescribe, beat 1 owning []"},
			{targeted(1, 0), ""},
			{sees(testTopicID), "assign [t-0], beat 1 owning [0]"},
		}}},
		"a fenced epoch loses the partitions and joins again": {moves: [][]move{joining, owning, beating, {
			{fails(kmsg.ConsumerGroupHeartbeat, kafka.FencedMemberEpoch), "suspend, lose, beat 0 owning []"},
		}}},
		"an answer that outlived the session assigns nothing": {moves: [][]move{joining, owning, beating, {
			{after(testSession), "suspend, lose"},
			{targeted(1, 0, 1), "beat 0 owning []"},
		}}},
		"heartbeats keep within a session shorter than the broker's interval": {Group{SessionTimeout: 3 * time.Second}, [][]move{joining, owning, {
			{after(time.Second), "beat 1"},
		}}},
		"a topic that is no longer subscribed to is let go at once": {moves: [][]move{joining, owning, {
			{func(s *script) input { return subscribed{view: s.view} }, "revoke [t-0 t-1], beat 1 owning [0 1]"},
			{targeted(1, 0, 1), ""},
			{just(released{}), "beat 1 owning []"},
		}}},
		"metadata that fails takes nothing away, but a topic's replacement does": {moves: [][]move{joining, owning, {
			{sees(kafka.TopicID{}), ""},
			{sees(kafka.TopicID{9}), "refresh, revoke [t-0 t-1]"},
		}}},
		"a static member that holds its own instance id releases it, once": {Group{InstanceID: "i"}, [][]move{joining, owning, {
			{after(testSession), "suspend, lose, beat 0 owning []"},
			{fails(kmsg.ConsumerGroupHeartbeat, kafka.UnreleasedInstanceID), "beat -2"},
			{fails(kmsg.ConsumerGroupHeartbeat, kafka.FencedInstanceID), "beat 0 owning []"},
			{fails(kmsg.ConsumerGroupHeartbeat, kafka.UnreleasedInstanceID), ""},
			{after(testSession), "beat 0 owning []"},
			{fails(kmsg.ConsumerGroupHeartbeat, kafka.UnreleasedInstanceID), "fail, suspend, lose, left"},
		}}},
		"a static member says that it will be back": {Group{InstanceID: "i"}, [][]move{joining, owning, {
			{just(stop{}), "revoke [t-0 t-1]"},
			{just(released{}), "suspend, beat -2"},
			{answers(&kmsg.ConsumerGroupHeartbeatResponse{}), "left"},
		}}},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(g *Group) {
				g.Consumer, g.InstanceID, g.SessionTimeout = true, c.group.InstanceID, cmp.Or(c.group.SessionTimeout, testSession)
			}, c.moves...)
		})
	}
}
