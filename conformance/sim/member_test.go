package sim_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync/atomic"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/conformance/history"
	"github.com/troupe-go/troupe/telemetry"
)

// member is one life of one process.
type member struct {
	*troupe.Consumer
	w    *world
	name string
	link *link
	dice *dice
	// leaving says that it was asked to stop, and doomed that it was dealt a blow that no consumer survives.
	leaving, doomed atomic.Bool
}

// join starts a member in a slot, unless one is running there.
func (w *world) join(slot int) {
	if w.members[slot].running() {
		return
	}
	w.lives++
	d, slotName := newDice(w.seed, 100+w.lives), string(rune('a'+slot))
	m := &member{w: w, name: fmt.Sprint(slotName, w.lives), dice: d}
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
	w.members[slot] = m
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

// exited checks that the member had cause to stop as it did.
func (m *member) exited(err error) {
	w := m.w
	w.remark(m.name, func() string { return fmt.Sprint("has stopped: ", err) })
	switch {
	case m.doomed.Load():
	case err == nil && m.leaving.Load():
	case m.leaving.Load() && !w.faultless(): // its drain or its last commit may fail
	case w.stops() && errors.As(err, new(*troupe.RecordError)):
	case w.exactlyOnce() && w.Network && (errors.Is(err, troupe.ErrOutcomeUnknown) || errors.Is(err, troupe.ErrProducerFenced)):
		// Its transaction outlasted the timeout. Only a new process, with the id taken afresh, can tell what became of it.
		w.count("members stopped by a transaction that timed out")
	default:
		w.complain("%s stopped with %v", m.name, err)
	}
}

func (m *member) listener(kind history.Kind) func(context.Context, []troupe.TopicPartition) {
	return func(_ context.Context, partitions []troupe.TopicPartition) {
		for _, tp := range partitions {
			m.w.write(history.Event{Kind: kind, Member: m.name, Topic: tp.Topic, Partition: tp.Partition})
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
	}
	m.w.remark(m.name, func() string { return e.Kind().Name + " " + fieldsOf(e) })
}

// fieldsOf returns an event on one line, without its stack.
func fieldsOf(e telemetry.Event) string {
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
