package telemetry

import (
	"time"

	"go.uber.org/zap"

	"github.com/troupe-go/troupe/kafka"
)

// Timers is what one partition of a keyed actor has pending.
type Timers struct {
	// Keys counts the keys that have a timer, and Failing those whose timer is being tried again.
	Keys    int `json:"keys"`
	Failing int `json:"failing"`
	// Overdue says that a timer's time has come, and its call has not ended. On a backlog it waits for earlier records.
	Overdue bool `json:"overdue,omitempty"`
	// Failure is the latest of a timer, while any is failing.
	Failure *Failure `json:"failure,omitempty"`
}

// StateRestored reports that a partition of a keyed actor has its state. Records counts those that its store lacked.
type StateRestored struct {
	kafka.TopicPartition
	Records int64
	Took    time.Duration
}

// Kind implements Event.
func (StateRestored) Kind() Kind {
	return Kind{"state_restored", zap.InfoLevel, "the partition's state is restored"}
}

// StoreRebuilt reports that what a keyed actor's store had of a partition cannot be used, and is read from Kafka again.
type StoreRebuilt struct {
	kafka.TopicPartition
	Reason error
}

// Kind implements Event.
func (StoreRebuilt) Kind() Kind {
	return Kind{"store_rebuilt", zap.WarnLevel, "the store's copy of the partition cannot be used, and is rebuilt from the state topic"}
}

// TimerFailed reports a failed call for one of a keyed actor's timers.
type TimerFailed struct {
	kafka.TopicPartition
	// Key is empty unless show_keys is set.
	Key      string
	Attempts int
	Err      error
}

// Kind implements Event.
func (TimerFailed) Kind() Kind {
	return Kind{"timer_failed", zap.WarnLevel, "a timer failed, and will be tried again; its key waits for it"}
}
