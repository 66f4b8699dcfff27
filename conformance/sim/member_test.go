package sim_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/conformance/history"
	"github.com/troupe-go/troupe/keyed"
	"github.com/troupe-go/troupe/telemetry"
)

// member is one life of one process.
type member struct {
	*troupe.Consumer
	w    *world
	name string
	link *link
	// actors is nil unless the handler is a keyed actor.
	actors *keyed.Actors[[]counted]
	// twistDice makes the choices that a plain run does not have.
	dice, twistDice *dice
	// owned has the partitions that the listeners were given, and pausedAt when each pause began.
	owned, pausedAt sync.Map
	// leaving says that it was asked to stop, and doomed that it was dealt a blow that no consumer survives.
	leaving, doomed atomic.Bool

	pacing sync.Mutex
	// paidAt is when the rate limit will have allowed what the handler has been given.
	paidAt time.Time
	// The latest outage began at outageAt, and allows no call before probeAt.
	outageAt, probeAt time.Time
}

// join starts a member in a slot, unless one is running there.
func (w *world) join(slot int) {
	if w.members[slot].Load().running() {
		return
	}
	w.lives++
	d, slotName := newDice(w.seed, 100+w.lives), string(rune('a'+slot))
	m := &member{w: w, name: fmt.Sprint(slotName, w.lives), dice: d, twistDice: newDice(w.seed, memberTwistStream+w.lives)}
	m.link = &link{w: w, name: m.name, dice: d.split()}
	cfg := w.memberConfig(w.Brokers(), m.link, slotName)
	cfg.Listeners = troupe.Listeners{Assigned: m.listener(history.Assigned), Revoked: m.listener(history.Released), Lost: m.listener(history.Released)}
	cfg.Subscribers = []func(telemetry.Event){m.observe}
	w.remark(m.name, func() string { return "starts" })
	var err error
	if m.Consumer, err = troupe.Start(context.Background(), cfg, m.handler()); err != nil {
		w.t.Fatal(err)
	}
	w.count("members started")
	w.members[slot].Store(m)
	w.busy.Go(func() { m.exited(m.Wait()) })
}

func (m *member) running() bool {
	if m == nil {
		return false
	}
	select {
	case <-m.Done():
		return false
	default:
		return true
	}
}

func (m *member) leave() {
	if m.running() {
		m.w.remark(m.name, func() string { return "is asked to stop" })
		m.leaving.Store(true)
		m.Stop()
	}
}

// crash is kill -9: nothing more leaves the process.
func (m *member) crash() {
	m.doomed.Store(true)
	m.link.dead.Store(true)
	m.w.write(history.Event{Kind: history.Died, Member: m.name})
	m.w.count("members crashed")
	m.Kill("consumer")
}

// exited checks that the member had cause to stop as it did. No two live members share a transactional id, so being
// fenced is no cause, and neither is an outage.
func (m *member) exited(err error) {
	w := m.w
	w.remark(m.name, func() string { return fmt.Sprint("has stopped: ", err) })
	switch {
	case m.doomed.Load():
	case err == nil && m.leaving.Load():
	case m.leaving.Load() && !w.faultless(): // its drain or its last commit may fail
	case w.stops() && errors.As(err, new(*troupe.RecordError)):
	default:
		w.complain("%s stopped with %v", m.name, err)
	}
}

func (m *member) listener(kind history.Kind) func(context.Context, []troupe.TopicPartition) {
	return func(_ context.Context, partitions []troupe.TopicPartition) {
		for _, tp := range partitions {
			m.w.write(history.Event{Kind: kind, Member: m.name, Topic: tp.Topic, Partition: tp.Partition})
			if kind == history.Assigned {
				m.owned.Store(tp, true)
			} else {
				m.owned.Delete(tp)
			}
		}
	}
}

func (m *member) observe(e telemetry.Event) {
	switch e := e.(type) {
	case telemetry.Connecting, telemetry.Connected, telemetry.MetadataUpdated, telemetry.Committed, telemetry.Assigned:
		return
	case telemetry.RebalanceStarted:
		m.w.write(history.Event{Kind: history.Rebalanced, Member: m.name, Note: e.Reason})
		return
	case telemetry.RecordSkipped:
		m.setAside(e.TopicPartition, e.Offset, skipped)
	case telemetry.DeadLettered:
		m.setAside(e.TopicPartition, e.Offset, deadLettered)
	case telemetry.RetryScheduled:
		m.setAside(e.TopicPartition, e.Offset, retried)
	case telemetry.KeyParked:
		m.w.count("keys parked")
		m.w.mark(origin{e.TopicPartition, e.Offset}, parked)
	case telemetry.KeyResumed:
		m.w.count("keys resumed")
	case telemetry.ParkedRestored:
		m.w.count("restores of parked keys")
	case telemetry.OutageBegan:
		m.observeOutage(e)
	}
	about := history.Event{Member: m.name}
	if field := reflect.ValueOf(e).FieldByName("TopicPartition"); field.IsValid() {
		tp := field.Interface().(troupe.TopicPartition)
		about.Topic, about.Partition = tp.Topic, tp.Partition
	}
	m.w.add(line{about, func() string { return e.Kind().Name + " " + fieldsOf(e) }})
}

// fieldsOf returns a struct on one line, without its stack.
func fieldsOf[T any](e T) string {
	var fields []string
	for field, value := range reflect.ValueOf(e).Fields() {
		if field.Name != "Stack" {
			fields = append(fields, fmt.Sprintf("%s=%v", field.Name, value))
		}
	}
	return strings.ReplaceAll(strings.Join(fields, " "), "\n", "; ")
}

// setAside notes that a policy has finished a record. Whether it truly was stored is checked against the log.
func (m *member) setAside(tp troupe.TopicPartition, offset int64, how fate) {
	if m.link.dead.Load() {
		return
	}
	m.w.count("records " + fateNames[how])
	m.w.mark(origin{tp, offset}, how)
	if tp.Topic == input {
		m.w.write(history.Event{Kind: history.Settled, Member: m.name, Topic: input, Partition: tp.Partition, Run: history.Run{First: offset, Last: offset, Count: 1}})
	}
}
