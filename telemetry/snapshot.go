package telemetry

import (
	"time"

	"github.com/troupe-go/troupe/kafka"
)

// PartitionState says what an owned partition is doing.
type PartitionState string

// The states of a partition.
const (
	// Starting: its start is being looked up or committed, or its handler is in Init.
	Starting PartitionState = "starting"
	// Restoring: it is reading what an earlier owner left, such as its parked keys, and delivers nothing before it has.
	Restoring PartitionState = "restoring"
	// Running: it is handling records, or waiting for some.
	Running PartitionState = "running"
	// Retrying: a record has failed and has attempts left.
	Retrying PartitionState = "retrying"
	// Held: a record is out of attempts, or a batch cannot be read.
	Held PartitionState = "held"
	// Restarting: its worker has crashed and is waiting out its backoff.
	Restarting PartitionState = "restarting"
	// Paused: the application paused it.
	Paused PartitionState = "paused"
	// Draining: it is finishing its work in order to be let go.
	Draining PartitionState = "draining"
)

// Partition is the state of one owned partition. Offsets that are not known yet are -1.
type Partition struct {
	kafka.TopicPartition
	State PartitionState `json:"state"`
	// Position is the oldest unfinished offset.
	Position  int64 `json:"position"`
	Committed int64 `json:"committed"`
	// End is the log's end. While its leader answers, it is about five seconds old at most.
	End int64 `json:"end"`
	// Lag is End less Position. LagTime is the age of the record at Position, by its
	// timestamp; if that has not been fetched it is Stalled, and with no lag it is zero.
	Lag     int64         `json:"lag"`
	LagTime time.Duration `json:"lag_time_ns"`
	// Unreachable says that the partition has no leader, or one that cannot be reached. Lag is then -1.
	Unreachable bool `json:"unreachable,omitempty"`
	// NotDue says that the lag is of a retry topic, whose next record is waiting out its delay. That counts as no time.
	NotDue bool `json:"not_due,omitempty"`
	// Moving says that Position was seen to change in the last ten seconds.
	Moving bool `json:"moving"`
	// Stalled is how long records have been seen waiting with no change of Position.
	Stalled time.Duration `json:"stalled_ns"`
	// Calling is the age of the oldest handler call or deferred ack, to within an eighth of slow_handler_after.
	Calling time.Duration `json:"calling_ns"`
	// Gate is what its next call waits for, if anything.
	Gate Gate `json:"gate,omitempty"`
	// Kept is the bytes of records that it keeps outside memory_limit, while it is not moving.
	Kept int `json:"kept,omitempty"`
	// Locked counts the unfinished records that a member of a share group has. Its offsets and its Lag are the whole group's.
	Locked int `json:"locked,omitempty"`
	// Handled counts the records that the handler has finished since the partition was assigned.
	Handled  int64 `json:"handled"`
	Restarts int   `json:"restarts"`
	// Parked is nil unless the partition has parked keys.
	Parked *Parked `json:"parked,omitempty"`
	// Restore is nil unless the partition has yet to read what an earlier owner left.
	Restore *Restore `json:"restore,omitempty"`
	// Timers is nil unless the partition is of a keyed actor's first topic.
	Timers *Timers `json:"timers,omitempty"`
	// Failure is the latest failure, which may have been overcome since.
	Failure *Failure `json:"failure,omitempty"`
}

// Restore is how far a partition has come with what it must read before it delivers: Done of Total offsets.
type Restore struct {
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
}

// Failure is what went wrong at an offset.
type Failure struct {
	Offset   int64     `json:"offset"`
	Attempts int       `json:"attempts"`
	Error    string    `json:"error"`
	At       time.Time `json:"at"`
}

// Member is a consumer's standing in its group.
type Member struct {
	ID string `json:"id"`
	// Generation is the member epoch under the consumer protocol, and -1 outside a group.
	Generation int32 `json:"generation"`
	// Settled is false until the first assignment, and during a rebalance.
	Settled bool `json:"settled"`
}
