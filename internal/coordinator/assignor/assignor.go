// Package assignor divides partitions among the members of a classic consumer
// group, and reads and writes what members tell each other through JoinGroup
// and SyncGroup. Everything here is a pure function.
//
// Every member joins with [Subscribe] and reads its share with [Assignment].
// In between, the leader calls [Members] and then [Lead].
package assignor

import (
	"slices"

	"github.com/troupe-go/troupe/kafka"
)

// Assignor is a named way to divide partitions. The members of a group must
// have at least one name in common.
type Assignor struct {
	// Name is the protocol name sent in JoinGroup.
	Name string
	// Cooperative lets members keep their partitions through a rebalance. A
	// partition that changes hands then takes two rounds, and Assign should
	// leave Member.Owned in place when it is called for the second.
	Cooperative bool
	// Assign returns the final target: every partition of every subscribed
	// topic, each given to one of its subscribers. It must not change the group.
	Assign func(Group) Plan

	dialect dialect
}

// Group is what the leader knows when it assigns.
type Group struct {
	// Leader is the id of the member that assigns.
	Leader string
	// Members are in the order of the join response.
	Members []Member
	// Partitions is the partition count of each topic that exists.
	Partitions map[string]int32
	// Generation is the generation being formed, or zero if it is not known.
	Generation int32
}

// Member is one member's request to join.
type Member struct {
	// ID is given by the coordinator. InstanceID is empty unless the member is
	// static, and Rack unless the member reported one.
	ID, InstanceID, Rack string
	// Topics are the subscribed topics, which need not exist.
	Topics []string
	// Owned is what the member claims to hold or, under the sticky assignor, to
	// have held last. Claims can overlap; the higher Generation is then right.
	Owned []kafka.TopicPartition
	// Generation is the one in which the member was given Owned, or -1.
	Generation int32
}

// Plan lists the partitions of each member, by member id.
type Plan map[string][]kafka.TopicPartition

var builtins = []Assignor{
	{Name: "cooperative-sticky", Cooperative: true, Assign: assignSticky, dialect: generationData},
	{Name: "range", Assign: assignRanges, dialect: topicsOnly},
	{Name: "roundrobin", Assign: assignRoundRobin, dialect: topicsOnly},
	{Name: "sticky", Assign: assignSticky, dialect: stickyData},
	{Name: "roundrobin_v2", Assign: assignLeaderFirst, dialect: topicsOnly},
	{Name: "assign", Assign: assignInJoinOrder, dialect: topicsOnly},
}

// Builtin returns the assignor of that name, if it is one of [Names].
func Builtin(name string) (Assignor, bool) {
	i := slices.IndexFunc(builtins, func(a Assignor) bool { return a.Name == name })
	if i < 0 {
		return Assignor{}, false
	}
	return builtins[i], true
}

// Names lists the built-in assignors, the default first.
func Names() []string {
	names := make([]string, len(builtins))
	for i, a := range builtins {
		names[i] = a.Name
	}
	return names
}
