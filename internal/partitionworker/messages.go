package partitionworker

import "github.com/troupe-go/troupe/supervisor"

// To the worker.
type (
	// busy says that the runner has begun a call, so that the watchdog must run.
	busy struct{}
	// watch is the watchdog's timer.
	watch struct{}
	// refund says that a record that cost these restarts has been set aside.
	refund struct{ restarts int }
	// ended says that the runner has returned.
	ended struct{ reason supervisor.Reason }
	// crashing says that the runner has crashed, in case its handler then fails to terminate.
	crashing struct{ reason supervisor.Reason }
	// fenced says that the runner's context has ended.
	fenced struct{}
	// abandoned brings the stacks of a runner that is overdue.
	abandoned struct{ stacks string }
	// overdue says that a fenced runner has not returned in time.
	overdue struct{}
)

// outcome goes to the runner: a concurrent call has returned, or an ack has come.
type outcome struct {
	task *task
	err  error
	// returned is set when a call's goroutine is done, and final when its task's attempt is.
	returned, final bool
	crash           *supervisor.Reason
}

// letter goes to the handler: a cast, a timer's message, or a call.
type letter struct {
	msg   any
	reply chan<- answer // nil unless it is a call
	timer *timer
}

type answer struct {
	value any
	err   error
}
