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

// Group is [kafka.AssignorGroup].
type Group = kafka.AssignorGroup

// Member is [kafka.AssignorMember].
type Member = kafka.AssignorMember

// Plan is [kafka.AssignorPlan].
type Plan = kafka.AssignorPlan

const kafkaExProtocol = "assign"

var builtins = []Assignor{
	{Name: "cooperative-sticky", Cooperative: true, Assign: assignSticky, dialect: generationData},
	{Name: "range", Assign: assignRanges, dialect: topicsOnly},
	{Name: "roundrobin", Assign: assignRoundRobin, dialect: topicsOnly},
	{Name: "sticky", Assign: assignSticky, dialect: stickyData},
	{Name: "roundrobin_v2", Assign: assignLeaderFirst, dialect: topicsOnly},
	{Name: kafkaExProtocol, Assign: assignInJoinOrder, dialect: topicsOnly},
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
