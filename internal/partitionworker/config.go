package partitionworker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/supervisor"
)

// Action is what becomes of a record that keeps failing.
type Action string

// The actions.
const (
	// Hold tries the record again at growing intervals, and never passes it.
	Hold Action = "hold"
	// Stop stops the consumer, with the record uncommitted.
	Stop Action = "stop"
	// Skip reports the record and goes on.
	Skip Action = "skip"
	// DeadLetter stores the record as a dead letter, and goes on.
	DeadLetter Action = "dead_letter"
	// DeadLetterAndStop stores the record as a dead letter, and stops the consumer past it.
	DeadLetterAndStop Action = "dead_letter_and_stop"
	// retryLater moves the record to its next retry topic.
	retryLater Action = "retry"
)

// setsAside reports whether the action passes a record that was not handled.
func (a Action) setsAside() bool {
	return a == Skip || a == DeadLetter || a == DeadLetterAndStop || a == retryLater
}

// FailurePolicy says how a failing record is treated.
type FailurePolicy struct {
	Attempts int
	Backoff  supervisor.Backoff
	// Then applies once the attempts are spent, and OnDecode in its place to an Undecodable record.
	Then, OnDecode Action
	// retries says that a retry topic follows the partition whose policy this is.
	retries bool
}

// Config is what all of a consumer's workers share.
type Config struct {
	// Base gives handlers' contexts their values. It must never end.
	Base    context.Context
	Handler func(topic string) Handler
	Failure FailurePolicy
	Aside   Aside
	Write   Write
	// OutOfRange is the timestamp to reset to, as ListOffsets takes it, or zero to stop.
	OutOfRange  int64
	Concurrency int
	// MaxConcurrency, unless zero, caps the calls of stateless handlers across all partitions.
	MaxConcurrency int
	HandlerTimeout time.Duration
	// SlowAfter is how long a call may run before it is reported.
	SlowAfter time.Duration
	// CallTimeout bounds the wait for a handler's answer to a call.
	CallTimeout time.Duration

	Supervisor *supervisor.Supervisor
	Restart    supervisor.Policy
	Cluster    *actors.Cluster
	Fetchers   *actors.Fetchers
	Ledger     *committer.Ledger
	Bus        *events.Bus
	// Producer takes handlers' output, after a call of StartProducer.
	Producer      *producer.Producer
	StartProducer func()
	// Fail stops the consumer cleanly, with an error. It must not block.
	Fail func(error)

	callers callers
	slots   slots
	// restless is set when a partition stops being calm.
	restless atomic.Bool
}

// Restless reports whether any partition has needed a sample since the last call.
func (c *Config) Restless() bool { return c.restless.Swap(false) }
