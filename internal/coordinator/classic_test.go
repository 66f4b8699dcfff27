package coordinator

import (
	"io"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/kafka"
)

func joinedAs(generation int32, leader string) func(*script) input {
	return answers(&kmsg.JoinGroupResponse{MemberID: "m", Generation: generation, LeaderID: leader, Protocol: new("cooperative-sticky")})
}

func encoded(partitions ...int32) []byte {
	return (&kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "t", Partitions: partitions}}}).AppendTo(nil)
}

func given(partitions ...int32) func(*script) input {
	return answers(&kmsg.SyncGroupResponse{MemberAssignment: encoded(partitions...)})
}

// otherHas describes a stable group whose other member has these partitions.
func otherHas(partitions ...int32) func(*script) input {
	return answers(&kmsg.DescribeGroupsResponse{Groups: []kmsg.DescribeGroupsResponseGroup{{
		State: "Stable", Members: []kmsg.DescribeGroupsResponseGroupMember{{MemberID: "other", MemberAssignment: encoded(partitions...)}},
	}}})
}

// lists describes a group in which the instance id i belongs to the member "listed".
func lists(state string) func(*script) input {
	return answers(&kmsg.DescribeGroupsResponse{Groups: []kmsg.DescribeGroupsResponseGroup{{
		State: state, Members: []kmsg.DescribeGroupsResponseGroupMember{{MemberID: "other"}, {MemberID: "listed", InstanceID: new("i")}},
	}}})
}

func TestClassicProtocol(t *testing.T) {
	beaten := move{answers(&kmsg.HeartbeatResponse{}), ""}
	following := []move{
		{sees(testTopicID), `suspend, join ""`},
		{joinedAs(1, "other"), "SyncGroup, Heartbeat"},
		beaten,
	}
	owning := []move{{given(0, 1), "resume 1, assign [t-0 t-1]"}}
	rejoining := []move{
		{after(testBeat), "Heartbeat"},
		{fails(kmsg.Heartbeat, kafka.RebalanceInProgress), `suspend, join "m"`},
	}
	stoppingInFirstJoin := []move{following[0], {just(stop{}), "DescribeGroups"}}
	static := func(g *Group) { g.InstanceID = "i" }
	staleIn := func(generation int32) func(*script) input { return just(stale{kafka.IllegalGeneration, generation}) }

	for name, c := range map[string]struct {
		group func(*Group)
		moves [][]move
	}{
		"stale commits of one generation cause one rejoin, however late they come": {nil, [][]move{following, owning, {
			{staleIn(1), `suspend, lose, suspend, join "m"`},
			{staleIn(1), ""},
			{joinedAs(2, "other"), "SyncGroup"},
			{staleIn(1), ""},
			{given(0), "resume 2, assign [t-0]"},
			{staleIn(1), ""},
		}}},
		"an unknown member forgets its id": {nil, [][]move{following, owning, {
			{just(stale{kafka.UnknownMemberID, 1}), `suspend, lose, suspend, join ""`},
		}}},
		"a stale commit during a join is left to the join": {nil, [][]move{following, owning, rejoining, {{staleIn(1), ""}}}},
		"a member that hears during its join that it was put out lets go at once": {nil, [][]move{following, owning, rejoining, {
			{after(testBeat), "Heartbeat"},
			{fails(kmsg.Heartbeat, kafka.UnknownMemberID), "suspend, lose"},
			{fails(kmsg.JoinGroup, kafka.UnknownMemberID), "suspend, lose"},
			{after(testBeat), `suspend, join ""`},
		}}},
		"a frozen process loses its partitions before it acts on anything": {nil, [][]move{following, owning, {
			{func(s *script) input { s.clock = s.clock.Add(testSession); return stop{} }, "suspend, lose, suspend, LeaveGroup"},
		}}},
		"a late answer extends the session only from when it was asked for": {nil, [][]move{following, owning, {
			{after(testBeat), "Heartbeat"},
			{after(testSession - 2*testBeat), ""},
			{beaten.in, "Heartbeat"},
			{after(2 * testBeat), `suspend, lose, suspend, join "m"`},
		}}},
		"a heartbeat of the generation before costs nothing": {nil, [][]move{following, owning, rejoining, {
			{after(testBeat), "Heartbeat"},
			{joinedAs(2, "other"), "SyncGroup"},
			{fails(kmsg.SyncGroup, io.EOF), ""},
			{fails(kmsg.Heartbeat, kafka.IllegalGeneration), "Heartbeat"},
		}}},
		"a hand-over drains before the second round": {nil, [][]move{following, owning, rejoining, {
			{joinedAs(2, "other"), "SyncGroup"},
			{given(0), "resume 2, revoke [t-1]"},
			{just(released{}), `suspend, join "m"`},
		}}},
		"a stop after a failed join commits under the generation that it has": {nil, [][]move{following, owning, rejoining, {
			{fails(kmsg.JoinGroup, io.EOF), ""},
			{just(stop{}), "revoke [t-0 t-1], resume 1"},
			{just(released{}), "suspend, LeaveGroup"},
			{answers(&kmsg.LeaveGroupResponse{}), "left"},
		}}},
		"a join that is answered while leaving starts nothing": {nil, [][]move{following, {
			{just(stop{}), "suspend, LeaveGroup"},
			{given(0, 1), ""},
		}}},
		"a fenced member does not leave": {static, [][]move{following, owning, {
			{after(testBeat), "Heartbeat"},
			{fails(kmsg.Heartbeat, kafka.FencedInstanceID), "fail, suspend, lose, left"},
		}}},
		"a static member stays when it stops": {static, [][]move{following, owning, {
			{just(stop{}), "revoke [t-0 t-1]"},
			{just(released{}), "left"},
		}}},
		"a static member leaves if it stops while it may become the leader": {static, [][]move{following, owning, rejoining, {
			{just(stop{}), "revoke [t-0 t-1], resume 1"},
			{just(released{}), "suspend, LeaveGroup"},
		}}},
		"a static member that stops in its first join finds its id, and leaves": {static, [][]move{stoppingInFirstJoin, {
			{lists("PreparingRebalance"), ""},
			{after(fenceGrace), "suspend, LeaveGroup"},
		}}},
		"the answer to that join ends the search": {static, [][]move{stoppingInFirstJoin, {
			{joinedAs(1, "other"), "suspend, SyncGroup, suspend, LeaveGroup"},
		}}},
		"it does not leave in the name of a process that has replaced it": {static, [][]move{stoppingInFirstJoin, {
			{lists("PreparingRebalance"), ""},
			{fails(kmsg.JoinGroup, kafka.FencedInstanceID), "suspend, fail, suspend, lose, left"},
		}}},
		"nor in the name of one that its join has not replaced": {static, [][]move{stoppingInFirstJoin, {
			{lists("Stable"), ""},
			{after(fenceGrace), "left"},
		}}},
		"nor if the group is never described": {static, [][]move{stoppingInFirstJoin, {{after(idSearchTimeout), "left"}}}},
		"a static member leaves if it stops with a hand-over unfinished": {static, [][]move{following, owning, rejoining, {
			{joinedAs(2, "other"), "SyncGroup"},
			{given(0), "resume 2, revoke [t-1]"},
			{just(stop{}), "revoke [t-0]"},
			{just(released{}), ""},
			{just(released{}), "suspend, LeaveGroup"},
		}}},
		"a static follower that finds a partition unread insists on a rebalance": {static, [][]move{following, {
			{given(0), "resume 1, assign [t-0]"},
			{after(returnAuditBeats * testBeat), "DescribeGroups, Heartbeat"},
			{otherHas(), `suspend, join "m" insisting`},
		}}},
		"a leader rebalances if a hand-over is never finished": {func(g *Group) { g.SessionTimeout = time.Hour }, [][]move{{
			following[0],
			{joinedAs(1, "m"), "plan, Heartbeat"},
			{func(s *script) input { return planned{view: s.view} }, "SyncGroup"},
			{given(0), "resume 1, assign [t-0]"},
			{after(testRebalance), "DescribeGroups"},
			{otherHas(), `suspend, join "m"`},
			{joinedAs(2, "m"), "plan"},
			{func(s *script) input { return planned{view: s.view} }, "SyncGroup"},
			{given(0), "resume 2"},
			{after(testRebalance), "DescribeGroups"},
			{otherHas(1), ""},
		}}},
	} {
		t.Run(name, func(t *testing.T) { play(t, c.group, c.moves...) })
	}
}
