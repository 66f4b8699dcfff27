package core

import (
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/telemetry"
)

// Memory is something that the core holds until it is no longer needed. The core never calls it: it returns it in a
// Free effect.
type Memory interface{ Release() }

// Run is consecutive records from the source.
type Run struct {
	// Batch is all the records that the log has from offset From up to Next. It may be empty.
	Batch      wire.Batch
	From, Next int64
	// Keys has the hash of each record's key, unless that is the record's own.
	Keys   []uint64
	Memory Memory
	// OtherLog says that the offsets of Config.Finished are, from here on, not those of these records.
	OtherLog bool
	// Redelivered counts a share group's earlier deliveries of the records. Spent, unless nil, is why the run's only
	// record is set aside with no call.
	Redelivered int32
	Spent       *Outcome
}

// Event is something that has happened. Its Kind says which of the other fields are set.
type Event struct {
	Kind      EventKind
	Task      *Task
	Outcome   *Outcome
	Output    Memory
	Run       *Run
	N         int
	LookAhead *LookAhead
	// Flag is explained with each kind that has one.
	Flag bool
}

// EventKind is the kind of an Event.
type EventKind uint8

// The kinds of event.
const (
	// Tick starts whatever may start. No other event starts a call.
	Tick EventKind = iota
	// Read brings a Run from where Status.ReadFrom said.
	Read
	// Streamed ends a Stream effect: N records are finished. Task, if set, is the next, which was called too.
	Streamed
	// Shortened says that a shared core's stream has finished N records, and will end with the next at the latest.
	Shortened
	// Deferred says that the call for Task has returned, and that an ack will follow. Flag exempts it from the watchdog.
	Deferred
	// Returned brings the Outcome of Task's call or ack, and the Output of its records that are done.
	Returned
	// Written brings the Outcome of a Write or Store effect. Flag says that the write is only staged in a transaction.
	Written
	// Recalled hands back a Task whose call had not begun.
	Recalled
	// Paused pauses, or with a false Flag resumes.
	Paused
	// Draining starts no more calls, but for those that close a gap. Flag also ends the wait for stores and reads.
	Draining
	// Committing is Draining until the commit is over, which a false Flag says.
	Committing
	// Released says that an operator has changed the Failures.
	Released
	// Allowed says that N tasks may have their records in memory.
	Allowed
	// Bounded brings a new LookAhead.
	Bounded
	// Limited says that a call may have N records, or with zero any number. Flag rules out streams.
	Limited
	// Widened says that N calls may now run at once, which is more than Config.Concurrency. That must be above 1.
	Widened
	// GaveUp ends the calls of a drain, even those that would close a gap.
	GaveUp
	// Evicted gives up all the memory that can be given up.
	Evicted
	// Unloaded drops the records of the tasks that wait, so that others may be loaded in their place.
	Unloaded
	// Withdrawn lets go of a shared core's records that wait for their first call, or with Flag for any call.
	Withdrawn
	// Idle says that no records are expected soon, so that spare tasks need not be kept.
	Idle
	// Closed ends the core's epoch. Later events only free memory.
	Closed
)

// Effect is something for the runner to do. Its Kind says which of the other fields are set.
type Effect struct {
	Kind   EffectKind
	Task   *Task
	Memory Memory
	Event  telemetry.Event
	// Batch is valid until the next Step.
	Batch  *wire.Batch
	Detail *Detail
}

// Detail holds the fields of the effects that are rare.
type Detail struct {
	History History
	Action  Action
	Offset  int64
	Err     error
	N       int
}

// EffectKind is the kind of an Effect.
type EffectKind uint8

// The kinds of effect.
const (
	// Call queues a Task for its call.
	Call EffectKind = iota
	// Stream calls the handler for record after record of a Batch, until a call does anything but succeed.
	Stream
	// Recall asks for the tasks whose call has not begun.
	Recall
	// Write sends the output of a Task, which is the Memory.
	Write
	// Store writes the record of a Task, with its History, as Action says.
	Store
	// Free releases Memory.
	Free
	// StopReading drops what the source has fetched.
	StopReading
	// Report publishes an Event.
	Report
	// Refund gives N restarts back to the worker's budget.
	Refund
	// Fail stops the consumer, with the Err of the record at Offset.
	Fail
)
