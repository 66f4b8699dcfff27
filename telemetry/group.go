package telemetry

import (
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/troupe-go/troupe/kafka"
)

// QuietAfter is the age at which a [Report] marks its member as quiet. A member reports every five seconds.
const QuietAfter = 20 * time.Second

// Report is what one member last told its group, under group_control. It has no record's key or value.
type Report struct {
	// ID names one run of a consumer, and Name is for people: its instance_id, or else its host and process id.
	ID   string `json:"id"`
	Name string `json:"name"`
	// At is by that member's clock.
	At     time.Time `json:"at"`
	Member Member    `json:"member"`
	// Partitions leaves out those that another member has reported since.
	Partitions []Partition `json:"partitions"`
	// NextOrder is the offset of the first order that it has yet to read.
	NextOrder int64 `json:"next_order"`
	// Own marks the report of the consumer that was asked.
	Own bool `json:"-"`
}

// Age returns how old the report is.
func (r Report) Age() time.Duration { return max(0, time.Since(r.At)) }

// Quiet reports whether the member has missed several reports, so that this one may no longer be true.
func (r Report) Quiet() bool { return r.Age() >= QuietAfter }

// Scope is what a pause covers: one partition, a whole topic if Partition is -1, or the whole group if Topic is empty
// too.
type Scope struct {
	Topic     string `json:"topic,omitempty"`
	Partition int32  `json:"partition"`
}

// Covers reports whether a partition is in the scope. With a Partition of -1, it asks about a whole topic.
func (s Scope) Covers(tp kafka.TopicPartition) bool {
	return s.Topic == "" || s.Topic == tp.Topic && (s.Partition < 0 || s.Partition == tp.Partition)
}

func (s Scope) String() string {
	switch {
	case s.Topic == "":
		return "all partitions"
	case s.Partition < 0:
		return "the partitions of " + s.Topic
	}
	return fmt.Sprintf("%s-%d", s.Topic, s.Partition)
}

// Pause is an operator's pause of a group, which holds until it is lifted.
type Pause struct {
	Scope
	// By is who gave the order, as they named themselves.
	By string    `json:"by"`
	At time.Time `json:"at"`
}

// OrderTaken reports an order from the group's control topic: pause, resume, or a release's skip or dead_letter.
type OrderTaken struct {
	Order, Target string
	// By is who gave it, as they named themselves.
	By string
	// Err is why a release was not carried out.
	Err error
}

// Kind implements Event.
func (OrderTaken) Kind() Kind {
	return Kind{"order_taken", zap.WarnLevel, "an operator has given the group an order"}
}

// PausesUnknown reports that a member delivers records before it could read its group's standing pauses.
type PausesUnknown struct{ Err error }

// Kind implements Event.
func (PausesUnknown) Kind() Kind {
	return Kind{"pauses_unknown", zap.WarnLevel, "the group's pauses could not be read; records are delivered until they can"}
}

// ControlFailed reports that the group's control topic, or one of its records, cannot be read or written.
type ControlFailed struct{ Err error }

// Kind implements Event.
func (ControlFailed) Kind() Kind {
	return Kind{"control_failed", zap.WarnLevel, "the group's control topic cannot be used; consuming goes on"}
}
