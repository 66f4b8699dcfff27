package state

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// Table is the state of one partition's keys, for one ownership. Any goroutine may call its methods.
type Table struct {
	// TopicPartition is the partition that the group has assigned.
	kafka.TopicPartition
	tables *Tables
	// life ends with Close.
	life context.Context
	end  context.CancelFunc
	// predecessor is closed once the partition's last table has given up the store, and released once this one has.
	predecessor <-chan struct{}
	released    chan struct{}
	// ready is closed once the table is restored, and has its first input. held is, if that is refused.
	ready, held chan struct{}
	// topic is set by the restore.
	topic      *topic
	placements candidates

	mu       sync.Mutex
	closed   bool
	inputs   []*Input
	journal  journal
	schedule schedule
	timers   Timers
	replica  replica
	// restored is the last checkpoint of the owners before, or nil. owners begins with this ownership.
	restored *Checkpoint
	owners   []Owner
	// progress is nil unless the state topic is being read.
	progress *telemetry.Restore
	// refusals says, by topic, why an input has not started.
	refusals map[string]*telemetry.Failure
}

// input returns nil for a topic that has never been read. It needs the lock.
func (t *Table) input(topic string) *Input {
	for _, in := range t.inputs {
		if in.topic == topic {
			return in
		}
	}
	return nil
}

// loadTimers ends a restore.
func (t *Table) loadTimers(of *topic) error {
	var loaded schedule
	err := t.replica.part.Timers(loaded.add)
	t.mu.Lock()
	defer t.mu.Unlock()
	s := &t.schedule
	t.topic, s.byKey, s.waiting = of, loaded.byKey, loaded.waiting
	for _, a := range s.waiting {
		a.queue = &s.waiting
	}
	return err
}

// resume takes over from the last checkpoint, which may be nil.
func (t *Table) resume(c *Checkpoint) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.restored, t.progress, t.owners = c, nil, []Owner{{ID: rand.Uint32()}} //nolint:gosec // An id need not be secret.
	delete(t.refusals, t.Topic)
	if c == nil {
		return
	}
	t.owners = append(t.owners, c.Owners[:min(len(c.Owners), ownersKept-1)]...)
	t.placements.narrow(c.Placements)
	for _, p := range c.Positions {
		t.inputs = append(t.inputs, &Input{
			Table: t, topic: p.Topic, id: kafka.TopicID(p.TopicID), position: kafka.Position{Offset: p.Offset, LeaderEpoch: p.LeaderEpoch},
			finished: p.ahead(), epoch: p.AheadEpoch,
		})
	}
}

// Attach returns the input of a partition that was admitted, before its progress is tracked. waits, unless nil, reports
// whether the partition has records of a key that are not finished, or are parked.
func (t *Table) Attach(topic string, progress *committer.Progress, quota *output.Quota, waits func(key []byte) bool) *Input {
	progress.Share(t)
	_, id := progress.Current()
	t.mu.Lock()
	defer t.mu.Unlock()
	in := t.input(topic)
	if in == nil {
		in = &Input{Table: t, topic: topic, id: id, position: kafka.At(-1), epoch: kafka.NoEpoch}
		t.inputs = append(t.inputs, in)
	}
	in.useTopic(id)
	in.quota, in.waits = quota, waits
	if topic == t.Topic {
		cfg := &t.tables.cfg
		t.journal = journal{
			entries: map[string]*entry{}, to: producer.Verbatim(producer.To(t.topic.name).Partition(t.Partition)),
			writer: recordWriter{protection: cfg.Protection}, onChange: progress.Changed, onCharge: cfg.Ledger.Staged,
		}
		close(t.ready)
	}
	return in
}

// StateTopic returns the name and the id of the state topic. The table must have an input.
func (t *Table) StateTopic() (string, kafka.TopicID) { return t.topic.name, t.topic.id }

// Seal implements committer.State.
func (t *Table) Seal(read func() []committer.Reading) ([]*output.Output, committer.StateStamp) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range read() {
		t.input(r.Topic).advance(r)
	}
	t.owners[0].Checkpoints++
	c := &Checkpoint{Log: t.topic.log, Placements: t.placements.load(), Owners: t.owners}
	for _, in := range t.inputs {
		if in.position.Offset >= 0 { // or else the ledger has yet to track it, and the group gets no offset for it
			c.Positions = append(c.Positions, in.stored())
		}
	}
	return t.journal.seal(c), committer.StateStamp{Placements: uint32(c.Placements), Address: t.tables.cfg.Address}
}

// Committed implements committer.State.
func (t *Table) Committed(offset int64, began time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.closed {
		t.replica.add(t.journal.committed(), mark{Log: t.topic.log, Offset: offset, Owner: t.owners[0], Current: began})
	}
}

// Close ends the ownership, once the ledger has forgotten its partitions. It does not wait.
func (t *Table) Close() {
	t.end() // first, so that whoever finds the table closed also knows that this is no failure
	t.mu.Lock()
	t.closed = true
	t.journal.drop()
	t.mu.Unlock()
	go func() {
		<-t.predecessor
		t.tables.release(t, t.replica.close())
	}()
}

func (t *Table) restoring(progress telemetry.Restore) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.progress = &progress
	if progress.Done > 0 {
		delete(t.refusals, t.Topic)
	}
}

// hold reports why one of the table's inputs cannot start.
func (t *Table) hold(topic string, err error, attempts int) {
	t.mu.Lock()
	t.refusals[topic] = &telemetry.Failure{Offset: -1, Attempts: attempts, Error: err.Error(), At: time.Now()}
	t.mu.Unlock()
	t.tables.cfg.Bus.Emit(telemetry.PartitionHeld{TopicPartition: kafka.TopicPartition{Topic: topic, Partition: t.Partition}, Offset: -1, Attempts: attempts, Err: err})
}

// describe adds to the snapshot of one of the table's inputs.
func (t *Table) describe(s *telemetry.Partition) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s.Topic == t.Topic && t.journal.entries != nil {
		s.Timers = &telemetry.Timers{Keys: len(t.schedule.byKey), Failing: t.schedule.failed}
		s.Timers.Overdue = len(t.timers.open) > 0 || len(t.schedule.waiting) > 0 && t.schedule.waiting[0].rank <= time.Now().UnixMilli()
		if s.Timers.Failing > 0 {
			s.Timers.Failure = t.timers.failure
		}
	}
	if s.Position >= 0 {
		return // it has started
	}
	for _, topic := range slices.Compact([]string{t.Topic, s.Topic}) {
		if refusal := t.refusals[topic]; refusal != nil {
			s.State, s.Failure = telemetry.Held, refusal
			return
		}
	}
	if t.progress != nil {
		s.State, s.Restore = telemetry.Restoring, t.progress
	}
}
