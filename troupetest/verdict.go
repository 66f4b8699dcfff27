package troupetest

import (
	"time"

	"github.com/troupe-go/troupe/internal/partitionworker/core"
)

// VerdictKind is what a handler's error has the consumer do.
type VerdictKind string

// The kinds of verdict. Done is a nil error, and Retry a plain one. The others are named after the function of package
// troupe that makes them.
const (
	Done        VerdictKind = "done"
	Retry       VerdictKind = "retry"
	RetryAfter  VerdictKind = "retry_after"
	Outage      VerdictKind = "outage"
	Postpone    VerdictKind = "postpone"
	Poison      VerdictKind = "poison"
	Undecodable VerdictKind = "undecodable"
	Terminal    VerdictKind = "terminal"
)

// Verdict is how the consumer reads a handler's error.
type Verdict struct {
	Kind VerdictKind
	// Wait is the duration that RetryAfter, Outage or Postpone was given.
	Wait time.Duration
	// Offset is the record that FailedAt or Postpone names, or -1.
	Offset int64
	// Stage is the name that InStage was given.
	Stage string
}

// VerdictOf returns the verdict that an error carries, however it is wrapped or joined. Of several, Kind is the one
// that prevails: Terminal, then one that waits, then one that gives the record up.
func VerdictOf(err error) Verdict {
	o := core.Classify(err)
	if o == nil {
		return Verdict{Kind: Done, Offset: -1}
	}
	v := Verdict{Kind: Retry, Offset: o.Offset, Stage: o.Stage}
	switch {
	case o.Terminal:
		v.Kind = Terminal
	case o.Outage:
		v.Kind, v.Wait = Outage, o.Pause
	case o.Postponed:
		v.Kind, v.Wait = Postpone, o.Delay
	case o.RetryAfter:
		v.Kind, v.Wait = RetryAfter, o.Delay
	case o.Undecodable:
		v.Kind = Undecodable
	case o.Poison:
		v.Kind = Poison
	}
	return v
}
