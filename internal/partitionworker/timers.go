package partitionworker

import (
	"errors"

	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/state"
	"github.com/troupe-go/troupe/kafka"
)

// addTimers gives a keyed actor's partition the side that runs its timers.
func addTimers(p *Partition, table *state.Table) {
	topic, id := table.StateTopic()
	addSide(p, kafka.TopicPartition{Topic: topic, Partition: p.Partition}, id).timersOf = table
}

// timers is a session's work on a keyed actor's timers. Each of its tasks stands for a key that has one due.
type timers struct {
	*state.Timers
	s *session
}

func (timers) poll() {}

func (ts timers) invoke(c *call, t *core.Task) error {
	c.diverted = 1
	err := ts.Fire(c, t.First, ts.s.epoch, ts.s.r.p.quota, func(failures int32) { c.diverted, c.retries = 0, c.retries+failures })
	if c.diverted > 0 || errors.Is(err, state.ErrUnavailable) && ts.s.epoch.Stale() {
		return verdictOnState(err, t.First)
	}
	return err
}

func (ts timers) returned(_ *call, t *core.Task, o *core.Outcome) core.Event {
	if o == nil {
		ts.Close(t.First, nil, 0)
	}
	return core.Event{Kind: core.Returned, Task: t, Outcome: o}
}

func (ts timers) failed(t *core.Task, o *core.Outcome) {
	ts.Close(t.First, o.Err, o.Delay)
	ts.s.written(t, nil, false)
}
