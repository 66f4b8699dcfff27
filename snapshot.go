package troupe

import (
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// Snapshot is a consumer's state at one moment.
type Snapshot struct {
	Group      string                `json:"group"`
	Member     telemetry.Member      `json:"member"`
	Partitions []telemetry.Partition `json:"partitions"`
	Tree       supervisor.Node       `json:"tree"`
	// Memory is the bytes that count against memory_limit.
	Memory int `json:"memory"`
	// Counts says how often each kind of event has occurred, by its name.
	Counts map[string]int64 `json:"counts"`
}

// Snapshot returns the consumer's state. It answers even while a handler hangs or the cluster is down.
func (c *Consumer) Snapshot() Snapshot {
	<-c.started
	s := Snapshot{Group: c.settings.Group, Tree: c.tree.Snapshot(), Memory: c.budget.Used(), Counts: c.bus.Counts()}
	s.Member, s.Partitions = c.member.Snapshot()
	return s
}

// Observe calls subscriber with each later event, as for Config.Subscribers, until cancel is called.
func (c *Consumer) Observe(subscriber func(telemetry.Event)) (cancel func()) {
	return c.bus.Subscribe(subscriber)
}

// Kill crashes the actor at a path of the Snapshot's tree, such as
// "consumer/member/manager", to test recovery. It reports whether there was one.
func (c *Consumer) Kill(path string) bool {
	<-c.started
	return c.tree.Kill(path)
}
