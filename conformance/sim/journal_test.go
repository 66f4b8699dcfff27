package sim_test

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/troupe-go/troupe/conformance/history"
)

// journal is a run's history, with remarks in between that only a reader needs.
type journal struct {
	mu    sync.Mutex
	lines []line
	last  int64
	// dead holds the members that have died. What their goroutines still do has no effect, and is left out.
	dead map[string]bool
	// changed is when the group last rebalanced.
	changed time.Time
}

// line is an Event, or else a remark at its time.
type line struct {
	history.Event
	remark func() string
}

func (j *journal) add(l line) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.dead[l.Member] && l.Kind != history.Committed {
		return
	}
	now := time.Now()
	j.last = max(j.last+1, now.UnixNano())
	l.At = j.last
	j.lines = append(j.lines, l)
	switch l.Kind {
	case history.Died:
		j.dead[l.Member] = true
	case history.Assigned, history.Released, history.Rebalanced, history.Calm:
		j.changed = now
	}
}

func (j *journal) write(e history.Event) { j.add(line{Event: e}) }

// remark takes its text as a function, since only a run that fails needs it.
func (j *journal) remark(member string, text func() string) {
	j.add(line{history.Event{Member: member}, text})
}

func (j *journal) quietFor() time.Duration {
	j.mu.Lock()
	defer j.mu.Unlock()
	return time.Since(j.changed)
}

// excerpt returns what led up to a violation, without what is about other partitions.
func (j *journal) excerpt(at history.Event) string {
	const most = 150
	var lines []string
	for _, l := range j.lines {
		elsewhere := l.Topic != "" && at.Topic != "" && (l.Topic != at.Topic || l.Partition != at.Partition)
		if !*wholeRuns && (elsewhere || at.At > 0 && l.At > at.At) {
			continue
		}
		if l.remark != nil {
			l.Note = l.remark()
		}
		lines = append(lines, l.String())
	}
	if omitted := len(lines) - most; omitted > 0 && !*wholeRuns {
		lines = append([]string{fmt.Sprintf("(-trace shows the %d lines before these)", omitted)}, lines[omitted:]...)
	}
	return strings.Join(lines, "\n")
}
