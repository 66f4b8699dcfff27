package history

import (
	"fmt"
	"strings"
	"time"
)

// Kind says what an Event reports.
type Kind string

// What producers and handlers did. Each of these has a Run.
const (
	// Produced: the records were acknowledged and, if they are in a transaction, it has committed.
	Produced Kind = "produced"
	// Started: a handler call began. Finished, Failed or Deferred ends it, with the same Run.
	Started Kind = "started"
	// Finished: the call is done with its records. Write it before the handler returns.
	Finished Kind = "finished"
	// Failed: the call returned an error or panicked.
	Failed Kind = "failed"
	// Deferred: the call returned, and will acknowledge its records later.
	Deferred Kind = "deferred"
	// Settled: the records were finished outside a call, by a deferred ack or by a policy that sets them aside.
	Settled Kind = "settled"
)

// What the group did. All but Rebalanced name a partition.
const (
	// Assigned: the member gained the partition.
	Assigned Kind = "assigned"
	// Released: the partition was revoked from the member, or lost. Write it before another member can gain it.
	Released Kind = "released"
	// Committed: the broker stored Offset, at some time between Since and At.
	Committed Kind = "committed"
	// Acknowledged: the member asked the broker to deliver no offset of a share group from First to Last again.
	Acknowledged Kind = "acknowledged"
	// Seeked: the application moved the partition to Offset.
	Seeked Kind = "seeked"
	// Rebalanced: the member joined the group again, whether or not its partitions changed.
	Rebalanced Kind = "rebalanced"
)

// What was done to the run. Write each before it takes effect. With no Member, a Fault or a CutOff
// strikes every member.
const (
	// Fault: something went wrong, up to Until, that may make the member repeat records.
	Fault Kind = "fault"
	// CutOff: a Fault that freezes the member or parts it from its coordinator, and so may let it overlap another.
	CutOff Kind = "cut_off"
	// Hung: the member's call on the partition ignores its cancellation, and may outlast the ownership.
	Hung Kind = "hung"
	// Stuck: the partition may stand still up to Until, through its own handler, its own output or a pause.
	Stuck Kind = "stuck"
	// Truncated: a member was told to go back to Offset, since the log had been cut short. What the final log holds from
	// there on counts as written again.
	Truncated Kind = "truncated"
	// Died: the member's process is gone, and with it all that it owned.
	Died Kind = "died"
	// Calm: there will be no more faults, and no member will join or leave before Ended.
	Calm Kind = "calm"
	// Ended: the members are about to be stopped.
	Ended Kind = "ended"
)

// Event is one line of a history. Its times are nanoseconds on a clock that all writers share, such as Unix time.
type Event struct {
	At   int64 `json:"at"`
	Kind Kind  `json:"kind"`
	// Member names one life of one member: a process that is started again takes a new name.
	Member    string `json:"member,omitempty"`
	Topic     string `json:"topic,omitempty"`
	Partition int32  `json:"partition,omitempty"`
	Run
	// SameCall marks a Started that adds records to the call of the one before it.
	SameCall bool  `json:"same_call,omitempty"`
	Offset   int64 `json:"offset,omitempty"`
	// Since and Until are At when they are zero.
	Since int64 `json:"since,omitempty"`
	Until int64 `json:"until,omitempty"`
	// Note is for whoever reads the history.
	Note string `json:"note,omitempty"`
}

// String returns the event as one short line.
func (e Event) String() string {
	words := []string{time.Unix(0, e.At).UTC().Format("15:04:05.000000"), e.Member, string(e.Kind)}
	if e.Topic != "" {
		words = append(words, fmt.Sprintf("%s-%d", e.Topic, e.Partition))
	}
	switch {
	case e.Count > 0:
		words = append(words, fmt.Sprintf("%d..%d", e.First, e.Last))
	case e.Kind == Committed || e.Kind == Seeked || e.Kind == Truncated:
		words = append(words, fmt.Sprint(e.Offset))
	case e.Until > e.At:
		words = append(words, "for "+time.Duration(e.Until-e.At).String())
	}
	return strings.TrimSpace(strings.Join(append(words, e.Note), " "))
}
