package core

import "time"

// History is what has happened to a record, or a batch, that has failed or was postponed.
type History struct {
	First, Last int64
	// Attempts counts the failures that spent one, Failures all failures, and Crashes those that restarted the worker.
	Attempts, Failures, Crashes int
	// Excused counts the failures during an outage, which do not lengthen the backoff after it.
	Excused int
	// Cause is the latest outcome that spent an attempt, or else the latest of any kind. At is its time.
	Cause *Outcome
	At    time.Time
	// Exhausted is set if no attempt is left, whatever the count.
	Exhausted bool
	// Counted is set once the first record has failed, since the breaker counts no later failure. The second half of a
	// batch starts without it: otherwise an outage could set a whole batch aside, as one failure.
	Counted bool
	// Named counts the attempts for which the handler blamed the batch's first record.
	Named int
	// Guilty is set if the first record is known to be the one at fault, so that the batch need not be split.
	Guilty bool
	// Half marks half of a batch that was split. It gets one attempt, unless it is a single record.
	Half bool
	// Release is the action that an operator chose, in place of the policy's.
	Release Action
	// Passed is set once the record has been set aside. A restart may bring it back, and must not start it over.
	Passed bool
	// WriteErr is why its retry or dead letter could not be stored, and Writes counts such failures.
	WriteErr error
	Writes   int
}

// after returns the history with one more outcome. It is the one place where attempts are spent.
func (h History) after(o *Outcome, now time.Time, p Policy) History {
	// Once an operator has released a record, waiting for the downstream no longer excuses it.
	// A try of parked records always ends, and the parked key's own count takes the excuse.
	spends := h.Release != "" || p.Parked || !o.Excused && (o.Crashed || !o.RetryAfter && !o.Postponed)
	if spends || h.Attempts == 0 {
		h.Cause, h.At = o, now
	}
	if spends || !o.Postponed {
		h.Failures++
		h.Counted = h.Counted || !o.Uncounted
	}
	if o.Excused && !spends && !o.Postponed {
		h.Excused++
	}
	if o.Crashed {
		h.Crashes++
	}
	if spends {
		named := h.namesFirst(o)
		h.Attempts++
		if named {
			h.Named++
		}
		h.Guilty = named && (o.Poison || h.Named >= p.Attempts)
		h.Half = h.Half && !named && h.First != h.Last
		h.Exhausted = h.Exhausted || o.Poison
	}
	return h
}

func (h History) namesFirst(o *Outcome) bool { return o != nil && o.Named && o.Offset == h.First }

// released returns the history with an operator's choice, which applies at once.
func (h History) released(action Action) History {
	h.Release, h.Exhausted, h.Guilty = action, true, h.Guilty || h.namesFirst(h.Cause)
	return h
}

func (h History) spent(p Policy) bool {
	return h.Exhausted || h.Attempts >= p.Attempts || h.Half && h.Attempts > 0
}

// action is what applies once the attempts are spent.
func (h History) action(p Policy) Action {
	switch {
	case p.Parked:
		return Park
	case h.Release != "":
		return h.Release
	case h.Cause.Unreadable:
		return Hold
	case h.Cause.Undecodable:
		return p.OnDecode
	case p.RetryTopic && !h.Exhausted:
		return RetryLater
	}
	return p.Then
}

// held reports whether only success or an operator gets the partition past the records.
func (h History) held(p Policy) bool {
	return h.spent(p) && (h.action(p) == Hold || h.WriteErr != nil)
}
