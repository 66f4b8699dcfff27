package sim_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/conformance/history"
	"github.com/troupe-go/troupe/telemetry"
)

// operate does to running members what the twists allow, until the calm.
func (w *world) operate() {
	var acts []func(*member, *dice, telemetry.Partition)
	if w.Seeks {
		acts = append(acts, (*member).seek)
	}
	if w.Pauses {
		acts = append(acts, func(m *member, d *dice, p telemetry.Partition) { m.pause(m.Consumer, p.TopicPartition, w.spell(d)) })
	}
	if w.Releases {
		acts = append(acts, func(m *member, d *dice, _ telemetry.Partition) { m.releaseHeld(d) })
	}
	if w.Releases && w.Parks {
		acts = append(acts, (*member).orderParked, (*member).orderParked)
	}
	if w.Truncations {
		acts = append(acts, func(m *member, d *dice, p telemetry.Partition) { m.truncate(d, p.Partition, p.Position) })
	}
	for d := newDice(w.seed, operatorStream); len(acts) > 0 && sleep(w.storming, d.upTo(w.duration()/time.Duration(6*len(acts)))); {
		if m, p, ok := w.pickOwned(d); ok {
			pick(d, acts...)(m, d, p)
		}
	}
}

// pickOwned chooses a partition of the input that has an owner. In a siege it is a stuck one.
func (w *world) pickOwned(d *dice) (*member, telemetry.Partition, bool) {
	first, choice := d.n(slots), d.n(1<<20)
	for i := range slots {
		m := w.members[(first+i)%slots].Load()
		if !m.running() {
			continue
		}
		owned := slices.DeleteFunc(m.Snapshot().Partitions, func(p telemetry.Partition) bool {
			_, announced := m.owned.Load(p.TopicPartition)
			return p.Topic != input || !announced || w.besieged() && w.wayOf(p.Partition) == ""
		})
		if len(owned) > 0 {
			return m, owned[choice%len(owned)], true
		}
	}
	return nil, telemetry.Partition{}, false
}

// refused accepts the errors of a request that came too late.
func (m *member) refused(what string, err error) bool {
	if err == nil {
		return false
	}
	m.w.remark(m.name, func() string { return fmt.Sprint(what, ": ", err) })
	if !errors.Is(err, troupe.ErrNotOwned) && !errors.Is(err, troupe.ErrStopped) && !errors.Is(err, troupe.ErrNotHeld) {
		m.w.complain("%s: %s: %v", m.name, what, err)
	}
	return true
}

func (m *member) seek(d *dice, p telemetry.Partition) {
	to := int64(d.n(1 + int(m.w.Fake.PartitionInfo(input, p.Partition).HighWatermark)))
	if m.refused("seek", m.Seek(context.Background(), map[troupe.TopicPartition]int64{p.TopicPartition: to})) {
		return
	}
	m.w.write(history.Event{Kind: history.Seeked, Member: m.name, Topic: input, Partition: p.Partition, Offset: to})
	m.w.count("seeks")
	for offset := max(p.Committed, 0); offset < to; offset++ {
		m.w.mark(origin{p.TopicPartition, offset}, passed)
	}
}

// pause takes the consumer, since a handler may call it before Start has returned that.
func (m *member) pause(c *troupe.Consumer, tp troupe.TopicPartition, until time.Time) {
	if _, already := m.pausedAt.LoadOrStore(tp, time.Now()); already {
		return
	}
	m.w.remark(m.name, func() string { return fmt.Sprint("pauses ", tp, " until ", until.UTC().Format("15:04:05.000")) })
	m.w.count("pauses")
	c.Pause(tp)
	time.AfterFunc(time.Until(until), func() {
		m.pausedAt.Delete(tp)
		c.Resume(tp)
	})
}

// checkNotPaused is for the start of a call. Collect may still flush what it had gathered, and by key, a drain may
// handle the records that others have overtaken.
func (m *member) checkNotPaused(tp troupe.TopicPartition) {
	if at, ok := m.pausedAt.Load(tp); ok && time.Since(at.(time.Time)) > 0 && m.w.Handler != "collect" && m.w.inOrder() {
		m.w.complain("%s began a call on %v, which is paused", m.name, tp)
	}
}

func (m *member) releaseHeld(d *dice) {
	for _, p := range m.Snapshot().Partitions {
		if p.State == telemetry.Held && p.Failure != nil {
			m.release(d, origin{p.TopicPartition, p.Failure.Offset})
		}
	}
}

// releaseCulprits ends a siege that the calm does not cure.
func (m *member) releaseCulprits(d *dice) {
	for _, p := range m.Snapshot().Partitions {
		if m.w.wayOf(p.Partition) != "" && p.Position == culpritAt {
			m.release(d, origin{p.TopicPartition, culpritAt})
		}
	}
}

func (w *world) releaseAction(d *dice) troupe.Action {
	if action := pick(d, troupe.Skip, troupe.DeadLetter); !w.exactlyOnce() {
		return action
	}
	return troupe.DeadLetter // a skip leaves nothing in the log to count
}

func (m *member) release(d *dice, o origin) {
	action := m.w.releaseAction(d)
	what := fmt.Sprintf("release %s", o.encode())
	if !m.refused(what, m.Release(context.Background(), o.TopicPartition, o.offset, action)) {
		m.w.remark(m.name, func() string { return what })
		m.w.count("releases")
		m.w.mark(o, blamed)
	}
}
