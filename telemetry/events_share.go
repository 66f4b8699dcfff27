package telemetry

import (
	"go.uber.org/zap"

	"github.com/troupe-go/troupe/kafka"
)

// LocksLost reports records of a share group, from Offset on, that the broker will deliver again because this member
// no longer has their locks. Calls for them are cancelled. Those that were finished, and not yet acknowledged, repeat.
type LocksLost struct {
	kafka.TopicPartition
	Offset  int64
	Records int
	Err     error
}

// Kind implements Event.
func (LocksLost) Kind() Kind {
	return Kind{"locks_lost", zap.WarnLevel, "locks on records were lost; they will be delivered again"}
}

// RecordsHandedBack reports records of a share group that this member has released unfinished: it is stopping or
// paused, or they would not have started soon. Each has spent a delivery.
type RecordsHandedBack struct {
	kafka.TopicPartition
	Records int
}

// Kind implements Event.
func (RecordsHandedBack) Kind() Kind {
	return Kind{"records_handed_back", zap.InfoLevel, "records handed back to the share group"}
}

// DeliveriesRanOut reports records that no member of a share group finished or set aside in all their deliveries, so that
// the broker wrote them to the group's backstop topic. The partition and Offset are that topic's. Every member reports them.
type DeliveriesRanOut struct {
	kafka.TopicPartition
	Offset, Records int64
}

// Kind implements Event.
func (DeliveriesRanOut) Kind() Kind {
	return Kind{"deliveries_ran_out", zap.ErrorLevel, "records ran out of deliveries, and are in the share group's backstop topic"}
}
