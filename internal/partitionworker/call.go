package partitionworker

import (
	"context"

	"github.com/troupe-go/troupe/internal/committer"
)

// call is the context of a handler call. Calls that the runner makes itself
// share one, so that none allocates.
type call struct {
	context.Context
	runner *runner
	// retries counts the earlier failures of what is being handled.
	retries int
	// earlier counts those before a queue's record was written there, and first is
	// the offset in hand, which in a queue is not the one that the handler sees.
	earlier int
	first   int64
	// deferred is set by Defer during the call.
	deferred *Ack
	// output is what Emit has gathered during the call, and checkedTopic the last name that it found valid.
	output       *committer.Output
	checkedTopic string
	// takesRecords is false during Init, Call, Cast, Flush and Terminate.
	takesRecords bool
}

type callKey struct{}

func (c *call) Value(key any) any {
	if key == (callKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// ControlOf returns the control of the partition whose handler was given ctx.
func ControlOf(ctx context.Context) (Control, bool) {
	c, ok := ctx.Value(callKey{}).(*call)
	if !ok {
		return Control{}, false
	}
	return Control{c.runner.p.TopicPartition, c.runner}, true
}

// Retries returns how often what a handler is now handling has failed before.
func Retries(ctx context.Context) int {
	if c, ok := ctx.Value(callKey{}).(*call); ok {
		return c.retries + c.earlier
	}
	return 0
}
