package committer

import (
	"slices"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/offsetmap"
	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/kafka"
)

// State is what the records of several partitions change together, such as a keyed actor's. A transaction that has one
// of those partitions has all of them, and the state as of their positions. Its methods are called under the Ledger's
// lock, and must not block.
type State interface {
	// Seal calls read while the state cannot change. It returns all its output that is not committed yet.
	Seal(read func() []Reading) ([]*output.Output, StateStamp)
	// Committed says that the output of the latest Seal is, by a transaction that began at a time. Its last message has this offset.
	Committed(offset int64, began time.Time)
}

// Reading is what a commit has of one of the partitions that share a State.
type Reading struct {
	Topic   string
	TopicID kafka.TopicID
	kafka.Position
	// Finished is the offsets past the position that are finished too. Nobody may change it.
	Finished []offsetmap.Range
}

// Share has a progress committed together with a state. Call it before Track. The first partition that is tracked with
// a state must be the last to be forgotten, or else nothing more is committed for the others.
func (p *Progress) Share(s State) { p.state = s }

// Changed says that the state has something to commit, whether or not the position has moved.
func (p *Progress) Changed() {
	p.mu.Lock()
	p.changes++
	p.mu.Unlock()
	p.Touch()
}

// sharing is the entries that share a state. It has none once the first has been forgotten. The ledger's lock guards it.
type sharing struct {
	state   State
	entries []*entry
}

// sealedState is a state's part in a commit.
type sealedState struct {
	outputs []*output.Output
	// last is the offset of their last message, once that is written.
	last int64
}

// sharings is guarded by the ledger's lock.
type sharings map[State]*sharing

func (all sharings) add(e *entry, s State) {
	if all[s] == nil {
		all[s] = &sharing{state: s}
	}
	e.sharing = all[s]
	e.sharing.entries = append(e.sharing.entries, e)
	e.progress.Changed() // the first commit tells the other members who has the state
}

func (all sharings) remove(e *entry) {
	switch s := e.sharing; {
	case s == nil:
	case len(s.entries) > 0 && s.entries[0] == e:
		s.entries = nil
		delete(all, s.state)
	default:
		s.entries = slices.DeleteFunc(s.entries, func(other *entry) bool { return other == e })
	}
}

// includeShared adds a due entry to a commit, with its state and the entries that share that. It needs the lock.
func (l *Ledger) includeShared(out *commit, due *entry, view *actors.View) {
	s := due.sharing
	if len(s.entries) == 0 {
		l.giveUp(due, ErrNotOwned)
		return
	}
	if out.states[s.state] != nil || s.entries[0].state.mustReload {
		return
	}
	outputs, stamp := s.state.Seal(func() (readings []Reading) {
		for _, e := range s.entries {
			l.retarget(e)
			target := e.state.target
			r := Reading{Topic: e.partition.Topic, TopicID: target.topicID, Position: target.Position}
			if target.finished != nil {
				r.Finished = target.finished.Ranges
			}
			readings = append(readings, r)
		}
		return readings
	})
	out.states[s.state] = &sealedState{outputs: outputs}
	for _, e := range s.entries {
		e.stamp.State = stamp
		l.include(out, e, view)
	}
}
