package core

import "time"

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
	// Park moves the record to the parked topic, where the later records of its key follow it.
	Park Action = "park"
	// RetryLater moves the record to its next retry topic.
	RetryLater Action = "retry"
)

// Policy says how a failing record is treated.
type Policy struct {
	Attempts int
	// Backoff returns the wait after so many failures in a row.
	Backoff func(failures int) time.Duration
	// Then applies once the attempts are spent, and OnDecode in its place to an Undecodable record.
	Then, OnDecode Action
	// RetryTopic is set if a retry topic follows the partition. It then comes before Then.
	RetryTopic bool
	// Parked is set if the tasks are tries of parked records. Whatever does not succeed is parked again, and waits there.
	Parked bool
}

// Decision is what to do next with records that have failed.
type Decision struct {
	Next Next
	// Delay is the wait before a Retry or a KeepHolding.
	Delay time.Duration
	// Action says how to SetAside.
	Action Action
}

// Next is the kind of a Decision.
type Next int

// The kinds of decision.
const (
	// Retry calls the handler again.
	Retry Next = iota
	// KeepHolding is Retry for records that are out of attempts.
	KeepHolding
	// Split tries each half of a batch by itself, since only single records are set aside.
	Split
	// SetAside applies an action to the first record.
	SetAside
	// StopConsumer leaves the records unfinished, and stops the consumer.
	StopConsumer
)

// Decide is the failure policy. h already includes the outcome. The outcome is nil when the records come up again
// after a wait or a restart, and a call then follows at once.
func Decide(h History, o *Outcome, p Policy) Decision {
	var delay time.Duration
	if o != nil {
		switch {
		case o.Terminal:
			return Decision{Next: StopConsumer}
		case h.Release == "" && (o.Postponed || o.RetryAfter && o.Delay > 0):
			delay = o.Delay
		case h.Release == "" && o.Excused:
		default:
			delay = p.Backoff(h.Failures - h.Excused)
		}
	}
	if !h.spent(p) {
		return Decision{Next: Retry, Delay: delay}
	}
	switch action := h.action(p); {
	case action == Hold:
		return Decision{Next: KeepHolding, Delay: delay}
	case action == Stop:
		return Decision{Next: StopConsumer}
	case h.Last > h.First && !h.Guilty:
		return Decision{Next: Split}
	default:
		return Decision{Next: SetAside, Action: action}
	}
}

// StoresAtOnce reports whether a single record with this outcome goes straight to a retry or dead-letter topic, unless
// an operator has released it.
func (p Policy) StoresAtOnce(o *Outcome) bool {
	if o.Crashed || o.Untried {
		return false
	}
	d := Decide(History{}.after(o, time.Time{}, p), o, p)
	return d.Next == SetAside && (d.Action == DeadLetter || d.Action == RetryLater)
}
