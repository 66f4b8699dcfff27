package producer

import (
	"context"
	"errors"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
)

var lookupBackoff = supervisor.Backoff{Min: actors.RetryBackoff.Min, Max: actors.MissingGrace / 4}

// Refresh has the producer look for new partitions of a topic now, and not only after the metadata interval.
func (p *Producer) Refresh(name string) {
	if t, ok := p.topics.Load(name); ok {
		t.(*topic).refresh()
	}
}

// refresh has the topic's metadata read again soon. It never blocks.
func (t *topic) refresh() {
	t.wanted.Store(true)
	if t.watching.CompareAndSwap(false, true) {
		go t.watch()
	}
}

// watch is not the actor's work, since placing a record may call the user's partitioner.
func (t *topic) watch() {
	for round := 1; ; round++ {
		t.wanted.Store(false)
		supervisor.Guard(t.lookUp, func(err error) { t.failUnplaced(func(*unplaced) error { return err }) })
		if lookupBackoff.Wait(t.producer.life, round) != nil {
			return
		}
		waiting, forgotten := t.forgetIfUnknown()
		if forgotten {
			return
		}
		if waiting {
			continue
		}
		t.watching.Store(false)
		// A refresh may have come just before that store, and so have started no watcher.
		if again := t.wanted.Load() && t.watching.CompareAndSwap(false, true); !again {
			return
		}
	}
}

// forgetIfUnknown drops a topic that was never found, unless records still wait for it.
func (t *topic) forgetIfUnknown() (waiting, forgotten bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	waiting = len(t.unplaced) > 0
	t.forgotten = !waiting && t.layout.Load() == nil
	if t.forgotten {
		t.producer.topics.Delete(t.name)
	}
	return waiting, t.forgotten
}

func (t *topic) lookUp() {
	p := t.producer
	asked := p.now()
	patience := p.cfg.DeliveryTimeout
	t.mu.Lock()
	if len(t.unplaced) > 0 {
		patience -= asked - t.unplaced[0].since
	}
	t.mu.Unlock()
	ctx, cancel := context.WithTimeout(p.life, patience)
	defer cancel()

	view, err := p.cfg.Cluster.Refresh(ctx, t.name)
	if err == nil {
		err = advised(view.Has(kafka.TopicPartition{Topic: t.name}))
	}
	final := err != nil && !actors.Retriable(err)
	if errors.Is(err, kafka.UnknownTopicOrPartition) {
		t.missingSince = min(t.missingSince, asked)
		final = asked-t.missingSince >= actors.MissingGrace
	} else if err == nil {
		t.missingSince = never
		if shrunk := t.adopt(view.Topics[t.name], asked); shrunk {
			t.refusal.Store(&refusal{view.Has, asked})
		}
	}
	if final {
		t.refusal.Store(&refusal{func(kafka.TopicPartition) error { return err }, asked})
	}
	p.wake()

	now := p.now()
	t.failUnplaced(func(r *unplaced) error {
		switch {
		case r.txn.failed() != nil:
			return r.txn.failed()
		case final && r.since <= asked:
			return err
		case err == nil && asked-r.since >= actors.MissingGrace:
			return view.Has(kafka.TopicPartition{Topic: t.name, Partition: r.to.partition})
		case now-r.since >= p.cfg.DeliveryTimeout:
			return p.cfg.timedOut(err)
		}
		return nil
	})
}

// adopt takes in the topic's partitions, and places the records that waited for them.
func (t *topic) adopt(found actors.Topic, readAt instant) (shrunk bool) {
	l, shrunk := t.layoutOf(found, readAt)
	for undecided := t.placeWaiting(l); len(undecided) > 0; undecided = t.placeWaiting(l) {
		t.askPartitioner(undecided, int32(len(l.partitions)))
	}
	return shrunk
}

func (t *topic) layoutOf(found actors.Topic, readAt instant) (l *layout, shrunk bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.partitions) < len(found.Partitions) {
		t.partitions = append(t.partitions, newPartition(t, int32(len(t.partitions))))
	}
	l = &layout{partitions: t.partitions[:len(found.Partitions)], readAt: readAt}
	for number, known := range found.Partitions {
		if known.Leader >= 0 {
			l.led = append(l.led, l.partitions[number])
		}
	}
	if len(l.led) == 0 {
		l.led = l.partitions
	}
	return l, len(l.partitions) < len(t.partitions)
}
