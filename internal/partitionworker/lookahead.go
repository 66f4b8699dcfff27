package partitionworker

import (
	"github.com/troupe-go/troupe/internal/offsetmap"
	"github.com/troupe-go/troupe/internal/partitionworker/core"
)

// lookAhead keeps a session's core told how far it may go past an unfinished record.
//
// A task whose records were dropped is outside the budget, so their number needs a bound of its own. All partitions
// share as many as the budget would hold with their records, and each is sure of its fair part of those.
type lookAhead struct {
	s    *session
	told core.LookAhead
	// counted is the session's part of Workers.unfinished.
	counted int
}

// lookAheadStep is the unit in which unfinished records are counted, so that the shared count seldom changes.
const lookAheadStep = 256

// ownMapChars is the room for finished offsets that no commit's metadata has to hold, so that they have it under
// exactly-once too. Nothing commits a side's, and a keyed actor's are in its checkpoint.
const ownMapChars = 4096

// init gives a core's config the bounds, and the offsets that are finished already.
func (l *lookAhead) init(s *session, cfg *core.Config) {
	l.s = s
	l.told = l.bounds()
	cfg.LookAhead = l.told
	// Tickets are given out again in each session.
	if _, finished := s.epoch.counter.Finished(); finished != nil && !s.r.p.isSide {
		cfg.Finished = finished.Ranges
	}
}

func (l *lookAhead) bounds() core.LookAhead {
	w := l.s.r.p.workers
	chars := w.Ledger.MapChars(l.s.epoch.topicID)
	if p := l.s.r.p; p.isSide || p.keyed != nil {
		chars = ownMapChars
	}
	if chars == 0 {
		return core.LookAhead{}
	}
	records := w.fetch.Budget.ShareSize()/taskBytes - (int(w.unfinished.Load()) - l.counted)
	if l.counted > 0 {
		records = max(records, w.fetch.Budget.FairPart()/taskBytes)
	}
	return core.LookAhead{MapChars: chars, Records: records}
}

// update reports whether it gave the core an event.
func (l *lookAhead) update() bool {
	if l.told.MapChars == 0 {
		return false
	}
	l.count(l.s.status.Unfinished)
	bounds := l.bounds()
	if bounds == l.told {
		return false
	}
	l.told = bounds
	l.s.add(core.Event{Kind: core.Bounded, LookAhead: &l.told})
	return true
}

func (l *lookAhead) count(unfinished int) {
	if n := unfinished - unfinished%lookAheadStep; n != l.counted {
		l.s.r.p.workers.unfinished.Add(int64(n - l.counted))
		l.counted = n
	}
}

// repeats counts the finished records that the next owner would get again.
func (l *lookAhead) repeats() int {
	s := l.s
	position, finished := s.epoch.counter.Finished()
	if l.told.MapChars == 0 || finished == nil {
		return s.status.Ahead
	}
	_, kept := finished.Encode(position, s.r.p.workers.Ledger.MapChars(s.epoch.topicID))
	return int(min(int64(s.status.Ahead), offsetmap.Count(finished.Ranges[kept:])))
}
