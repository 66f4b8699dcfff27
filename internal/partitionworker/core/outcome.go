package core

import (
	"time"

	"github.com/troupe-go/troupe/internal/apperr"
)

// Outcome is a call, an ack or a write that did not succeed. Success is a nil *Outcome. An outcome is plain data:
// using it runs none of the application's code.
type Outcome struct {
	// Err is sealed, so its methods are safe to call.
	Err error
	// Crashed is set if the call panicked, called runtime.Goexit or timed out.
	Crashed bool
	// These are the verdicts that Err carries.
	Terminal, Poison, Undecodable, Unreadable, RetryAfter, Outage, Postponed, Untried bool
	// Excused is set for a failure during an outage. It spends no attempt, and waits for nothing but the outage's end.
	Excused bool
	// Uncounted is set if the breaker took the call for a success, since part of its batch was. The next failure counts.
	Uncounted bool
	// Delay is the wait that RetryAfter or Postpone asked for, and Pause the one that Outage did.
	Delay, Pause time.Duration
	// The records below Offset are done. It is -1 if the outcome is about the whole call.
	Offset int64
	// Named is set if the outcome is about the record at Offset alone.
	Named bool
	Stage string
}

// Classify reads the verdicts in a call's error, and renders its text. It runs the error's methods, so it belongs
// on the goroutine that made the call. Where two verdicts say the same kind of thing, the outer one counts.
func Classify(err error) *Outcome {
	if err == nil {
		return nil
	}
	o := &Outcome{Err: apperr.Seal(err), Offset: -1}
	apperr.Walk(err, func(err error) bool {
		if v, ok := err.(*verdict); ok { //nolint:errorlint // errors.As would stop at the first verdict.
			o.take(v)
		}
		return true
	})
	return o
}

func (o *Outcome) take(v *verdict) {
	if (v.kind == failedAt || v.kind == postponed) && !o.Named {
		o.Offset, o.Named = v.offset, true
	}
	switch v.kind {
	case retryAfter:
		if !o.RetryAfter && !o.Postponed {
			o.Delay = v.delay
		}
		o.RetryAfter = true
	case outage:
		if !o.Outage {
			o.Pause = v.delay
		}
		o.Outage, o.Excused = true, true
	case postponed:
		if !o.Postponed {
			o.Delay = v.delay
		}
		o.Postponed = true
	case poison:
		o.Poison = true
	case undecodable:
		o.Poison, o.Undecodable = true, true
	case unreadable:
		o.Poison, o.Unreadable = true, true
	case untried:
		o.Untried = true
	case terminal:
		o.Terminal = true
	case inStage:
		if o.Stage == "" {
			o.Stage = v.stage
		}
	}
}

// Crash is the outcome of a call that did not return. If it panicked with an error, the verdicts that say how bad the
// record is still count, and Terminal makes it no crash.
func Crash(err error) *Outcome {
	o := Classify(err)
	return &Outcome{Err: err, Crashed: !o.Terminal, Terminal: o.Terminal, Poison: o.Poison, Undecodable: o.Undecodable, Stage: o.Stage, Offset: -1}
}

// Cuts reports whether the outcome says that some, but not all, of the records from first to last are done.
func (o *Outcome) Cuts(first, last int64) bool { return first < o.Offset && o.Offset <= last }
