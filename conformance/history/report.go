package history

import (
	"errors"
	"fmt"
)

// Rule is one thing that must hold in every run.
type Rule string

// The rules.
const (
	// Integrity: each delivered record equals the log's at that offset.
	Integrity Rule = "integrity"
	// Visibility: no aborted record or marker is delivered.
	Visibility Rule = "visibility"
	// Order: within one ownership, a record starts only once the one before it, or the one before it with its key, is
	// done with. It starts again only after a failure or a fault, and never once its owner has committed it.
	Order Rule = "order"
	// KeyOrder: across all ownerships, a key's records start one after another. A key goes back only after a fault, and
	// then repeats every record from there on. Ordered output never goes back.
	KeyOrder Rule = "key order"
	// CommitSafety: no commit passes a record that has neither finished nor been parked.
	CommitSafety Rule = "commit safety"
	// CommitOrder: commits never go back without a seek or a truncation.
	CommitOrder Rule = "commit order"
	// Resume: a new owner starts at the committed offset.
	Resume Rule = "resume"
	// Ownership: calls start only on assigned partitions, and two members overlap only if one was cut off or hung.
	Ownership Rule = "ownership"
	// CleanHandOver: a run without faults or failures finishes no record twice.
	CleanHandOver Rule = "clean hand-over"
	// Completeness: every acknowledged record is in the log, and gets finished.
	Completeness Rule = "completeness"
	// Stability: once faults stop, rebalances stop.
	Stability Rule = "stability"
	// ExactlyOnce: a transactional pipeline's committed output has each input once, seeks and truncations aside.
	ExactlyOnce Rule = "exactly once"
	// Progress: a healthy partition keeps moving, whatever the others do.
	Progress Rule = "progress"
	// ResetSafety: no reset moves a position forward past unfinished records that are still in the log.
	ResetSafety Rule = "reset safety"
	// AckSafety: no member of a share group acknowledges a record that has neither finished nor been set aside.
	AckSafety Rule = "ack safety"
	// OneCaller: a record of a share group is in two members' calls at once only after a fault of either.
	OneCaller Rule = "one caller"
)

// examplesPerRule bounds a Report, since one fault can break a rule a million times.
const examplesPerRule = 5

// Violation is one breach of a rule.
type Violation struct {
	Rule Rule
	// Event is where it showed. For a breach that no event shows, it just names the partition.
	Event  Event
	Detail string
}

// Error implements error.
func (v Violation) Error() string {
	if v.Event.Kind == "" {
		return fmt.Sprintf("%s: %s-%d: %s", v.Rule, v.Event.Topic, v.Event.Partition, v.Detail)
	}
	return fmt.Sprintf("%s: %s, at [%v]", v.Rule, v.Detail, v.Event)
}

// Report is the outcome of a check.
type Report struct {
	// Records counts the visible records of the log, and Produced those of them that were acknowledged.
	Records, Produced int64
	// Deliveries counts records as often as a call started on them, and Duplicates as often as they finished again.
	Deliveries, Duplicates int64
	// Lost counts acknowledged records that are not in the log, or that never finished.
	Lost int64
	// Ownerships, Commits and Faults count those events, with acks as commits. A failed call is not among the faults.
	Ownerships, Commits, Faults int64
	// Broken says how often each rule was broken, and Violations has the first few of each.
	Broken     map[Rule]int64
	Violations []Violation
}

// Err returns the violations as one error, or nil if every rule held.
func (r Report) Err() error {
	var errs []error
	for _, v := range r.Violations {
		errs = append(errs, v)
	}
	return errors.Join(errs...)
}

func (r *Report) breach(rule Rule, e Event, format string, args ...any) {
	if r.Broken[rule]++; r.Broken[rule] <= examplesPerRule {
		r.Violations = append(r.Violations, Violation{rule, e, fmt.Sprintf(format, args...)})
	}
}
