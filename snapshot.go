package troupe

import (
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// ClientSnapshot is what the state of a client and of a consumer have in common.
type ClientSnapshot struct {
	// Name is unique within a [Monitor].
	Name string          `json:"name"`
	Tree supervisor.Node `json:"tree"`
	// Reachable is false before the first connection, and while every broker's is failing.
	Reachable bool `json:"reachable"`
	// BrokersDown has the addresses of the brokers that are in use and cannot be reached.
	BrokersDown []string `json:"brokers_down,omitempty"`
	// Counts says how often each kind of event has occurred, by its name.
	Counts map[string]int64 `json:"counts"`
	// Totals is empty without a Monitor. The requests of a consumer that has a Client are in the client's.
	Totals telemetry.Totals `json:"-"`
}

// Snapshot is a consumer's state at one moment.
type Snapshot struct {
	ClientSnapshot
	Group      string                `json:"group"`
	Member     telemetry.Member      `json:"member"`
	Partitions []telemetry.Partition `json:"partitions"`
	Flow       telemetry.Flow        `json:"flow"`
	// MissingTopics lists the topics that the consumer is to read, and that do not exist.
	MissingTopics []string `json:"missing_topics,omitempty"`
	// Memory is the bytes that count against MemoryLimit.
	Memory      int `json:"memory"`
	MemoryLimit int `json:"memory_limit"`
	// PinnedMemory is the bytes that partitions that are not moving keep outside MemoryLimit and the producer's buffer.
	PinnedMemory int `json:"pinned_memory"`
	// GroupControl is the config's group_control, and Pauses the group's standing pauses.
	GroupControl bool              `json:"group_control,omitempty"`
	Pauses       []telemetry.Pause `json:"pauses,omitempty"`
	// ShowKeys is the config's show_keys.
	ShowKeys bool `json:"show_keys"`
	// Stopped says that the consumer has ended, and Error is the text of what Wait then returns.
	Stopped bool   `json:"stopped"`
	Error   string `json:"error,omitempty"`
	// Restarting says that the Error may pass, and is left to the restart policy of the consumer's App.
	Restarting bool `json:"restarting,omitempty"`
}

// Snapshot returns the consumer's state. It answers even while a handler hangs or the cluster is down.
func (c *Consumer) Snapshot() Snapshot {
	<-c.started
	s := Snapshot{
		ClientSnapshot: ClientSnapshot{c.name, c.tree.Snapshot(), c.cluster.Reachable(), c.cluster.BrokersDown(), c.bus.Counts(), c.bus.Totals()},
		Group:          c.settings.Group, MemoryLimit: int(c.settings.MemoryLimit), ShowKeys: c.settings.ShowKeys, Stopped: c.stopped(),
	}
	s.Member, s.Partitions = c.member.Snapshot()
	s.GroupControl, s.Pauses = c.settings.GroupControl, c.control.Pauses()
	s.Flow, s.MissingTopics = c.flow.Snapshot(), c.member.MissingTopics()
	s.Memory, s.PinnedMemory = c.budget.Used()
	s.PinnedMemory += c.outputRoom.WrittenOff()
	for i := range s.Partitions {
		s.PinnedMemory += s.Partitions[i].Kept
	}
	if s.Stopped && c.err != nil {
		s.Error, s.Restarting = c.err.Error(), c.inApp.restartsAfter(c.err)
	}
	return s
}

// Snapshot returns the client's state. It answers even while the cluster is down.
func (c *Client) Snapshot() ClientSnapshot {
	return ClientSnapshot{c.name, c.tree.Snapshot(), c.cluster.Reachable(), c.cluster.BrokersDown(), c.bus.Counts(), c.bus.Totals()}
}

func (c *Consumer) stopped() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// Group returns the name of the consumer's group.
func (c *Consumer) Group() string { return c.settings.Group }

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
