package partitionworker

import (
	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/supervisor"
)

// To the worker.
type (
	// refund says that a record that cost these restarts has been set aside.
	refund struct{ restarts int }
	// crashed says why the runner is about to be fenced. If replace is set, that is no fault: an operator has released a call.
	crashed struct {
		runner  *runner
		reason  supervisor.Reason
		replace bool
	}
	// fenced says that a runner's context has ended.
	fenced struct{}
	// overdue says that a fenced runner has not ended in time.
	overdue struct{}
	// abandoned brings the stacks of a runner that is overdue.
	abandoned struct {
		runner *runner
		stacks string
	}
	// ended says that a runner's handler has terminated.
	ended struct{ runner *runner }
)

// message goes to the runner: an event of a session, a function for its turn to run, or both.
type message struct {
	session *session
	event   core.Event
	run     func()
}

// result is the end of a call for a task, or of its ack.
type result struct {
	call    *call
	outcome *core.Outcome
	// deferred says that the call has returned, and that its ack is yet to come.
	deferred bool
	// walk is set for the last call of a stream. It ends with this result, so that no callback comes between the two.
	walk *walk
}
