package coordinator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/partitionworker"
	"github.com/troupe-go/troupe/internal/state"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// lastCommitGrace is the least time that the commit after a drain gets.
const lastCommitGrace = 5 * time.Second

// assignment is partitions that were gained together.
type assignment struct {
	// listenerDone is closed once the listener has been told of them.
	listenerDone <-chan struct{}
	// dropped holds those that have been revoked or lost since.
	dropped sync.Map
}

// ownership is one partition, from its assignment until it is revoked or lost.
type ownership struct {
	partition kafka.TopicPartition
	// source is nil unless the partition is a companion.
	source     *ownership
	assignment *assignment
	// table is nil unless the handler is a keyed actor. A companion has its source's.
	table    *state.Table
	worker   *partitionworker.Partition // nil until its start is known
	revoking bool
	// abort ends the revoke that it is part of.
	abort context.CancelCauseFunc
}

func partitionsOf(ownerships []*ownership) []kafka.TopicPartition {
	partitions := make([]kafka.TopicPartition, len(ownerships))
	for i, o := range ownerships {
		partitions[i] = o.partition
	}
	slices.SortFunc(partitions, kafka.TopicPartition.Compare)
	return partitions
}

func (m *manager) assign(ctx actor.Context, gained []*ownership) {
	a, self, partitions := &assignment{}, supervisor.Self(ctx), partitionsOf(gained)
	r := &resolver{
		member:  m.member,
		pending: make(map[kafka.TopicPartition]bool, len(partitions)),
		wanted:  func(tp kafka.TopicPartition) bool { _, dropped := a.dropped.Load(tp); return !dropped },
		found:   func(starts []start) { self(resolved{assignment: a, starts: starts}) },
	}
	m.member.update(func() {
		for _, o := range gained {
			tp := o.partition
			o.assignment, m.ownerships[tp], m.member.owned[tp], r.pending[tp] = a, o, nil, true
		}
	})
	m.emit(telemetry.Assigned{Partitions: partitions})
	a.listenerDone = m.member.notify("assigned", m.member.cfg.Assigned, partitions)
	if m.member.cfg.Shares != nil {
		r.found(sharedStarts(partitions))
		return
	}
	reloads := m.reloads.recent(time.Now())
	background(ctx, func(ctx context.Context) {
		if await := m.member.cfg.AwaitPauses; await != nil {
			await(ctx)
		}
		if reloads < 2 || actors.RetryBackoff.Wait(ctx, reloads-1) == nil {
			r.run(ctx)
		}
	})
}

// background runs work that has no result, for as long as the incarnation lives.
func background(ctx actor.Context, work func(context.Context)) {
	supervisor.Go(ctx, func(ctx context.Context) input {
		work(ctx)
		return nil
	})
}

func (m *manager) startWorkers(ctx actor.Context, msg resolved) {
	ledger := m.member.cfg.Workers.Ledger
	committed := make(chan struct{})
	var fresh []kafka.TopicPartition
	started := map[kafka.TopicPartition]*partitionworker.Partition{}
	for _, s := range msg.starts {
		o := m.ownerships[s.partition]
		if o == nil || o.assignment != msg.assignment || o.revoking {
			continue
		}
		if o.table != nil && !msg.admitted {
			admit(ctx, o, s)
			continue
		}
		ready := msg.assignment.listenerDone
		if shares := m.member.cfg.Shares; shares != nil {
			o.worker = partitionworker.NewShared(m.member.cfg.Workers, shares.Open(s.partition), ready)
			started[s.partition] = o.worker
			continue
		}
		if s.why != nil {
			m.emit(s.why)
			ready, fresh = committed, append(fresh, s.partition)
		}
		progress := committer.NewProgress(s.at, s.stamp.TopicID, s.finished)
		if s.rewind {
			progress.Move(s.at, s.stamp.TopicID) // a rewind, as far as the store is concerned
		}
		o.worker = partitionworker.New(m.member.cfg.Workers, s.partition, progress, ready)
		if o.table != nil {
			partitionworker.AddKeyed(o.worker, o.table)
		}
		ledger.Track(s.partition, progress, s.stamp, s.why == nil)
		if int(s.partition.Partition) < s.parked.Partitions {
			partitionworker.AddParked(o.worker, s.parked.Topic, m.member.cfg.Workers.Cluster.View().Identity(s.parked.Topic))
		}
		started[s.partition] = o.worker
	}
	m.member.update(func() {
		for tp, p := range started {
			p.SetPaused(m.member.paused(tp))
			m.member.owned[tp] = p
		}
	})
	for tp, p := range started {
		if _, waiting := m.leaving[tp]; waiting {
			m.leaving[tp] = p.Start // its last handler has yet to terminate
		} else {
			p.Start()
		}
	}
	if len(fresh) == 0 {
		return
	}
	// A start that is not committed could be resolved differently by the next owner.
	background(ctx, func(ctx context.Context) {
		err := committer.ErrNotOwned
		for errors.Is(err, committer.ErrNotOwned) {
			err = ledger.Flush(ctx, fresh)
		}
		<-msg.assignment.listenerDone
		if err == nil {
			close(committed)
		}
	})
}

// admit sends a start back to the manager once its keyed actor's state is restored, unless the two do not match.
func admit(ctx actor.Context, o *ownership, s start) {
	self, table, assignment := supervisor.Self(ctx), o.table, o.assignment
	background(ctx, func(context.Context) {
		if table.Admit(state.Start{Topic: s.partition.Topic, TopicID: s.stamp.TopicID, Offset: s.at.Offset, Committed: s.committed, WithState: s.withState}) {
			self(resolved{assignment, []start{s}, true})
		}
	})
}

func (m *manager) revoke(ctx actor.Context, ownerships []*ownership) {
	if len(ownerships) == 0 {
		supervisor.Self(ctx)(handedOver{})
		return
	}
	reason := partitionworker.Revoked
	if m.session.stopping {
		reason = partitionworker.Shutdown
	}
	aborted, abort := context.WithCancelCause(context.Background())
	partitions := partitionsOf(ownerships)
	drains := map[*partitionworker.Partition]<-chan struct{}{}
	for _, o := range ownerships {
		o.revoking, o.abort = true, abort
		o.assignment.dropped.Store(o.partition, true)
		if o.worker != nil {
			drains[o.worker] = o.worker.Drain(reason)
		}
	}
	supervisor.Go(ctx, func(context.Context) handedOver {
		defer abort(nil)
		return handedOver{ownerships, m.member.handOver(aborted, partitions, drains)}
	})
}

// handOver waits for the drains, and then commits. Losing the partitions ends ctx.
func (m *Member) handOver(ctx context.Context, partitions []kafka.TopicPartition, drains map[*partitionworker.Partition]<-chan struct{}) error {
	deadline := time.Now().Add(m.cfg.DrainTimeout)
	draining, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	var late []kafka.TopicPartition
	for p, drained := range drains {
		select {
		case <-drained:
			continue
		case <-draining.Done():
		}
		select {
		case <-drained:
		default:
			p.Fence()
			late = append(late, p.TopicPartition)
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	var unfinished error
	if len(late) > 0 {
		unfinished = fmt.Errorf("draining %v: %w", late, ErrDrainTimeout)
	}

	grace := min(lastCommitGrace, m.cfg.Group.RequestTimeout)
	committing, cancel := context.WithTimeout(ctx, max(time.Until(deadline), grace))
	defer cancel()
	listening, cancel := context.WithTimeout(ctx, max(time.Until(deadline)-grace, grace/2))
	defer cancel()
	select {
	case <-m.notify("revoked", m.cfg.Revoked, partitions):
	case <-listening.Done():
	}
	if err := m.finalCommit(committing, partitions); err != nil {
		return errors.Join(unfinished, fmt.Errorf("the last commit failed: %w", err))
	}
	return unfinished
}

func (m *manager) handedOver(ctx actor.Context, msg handedOver) {
	// Those that were lost meanwhile have been dealt with.
	ownerships := slices.DeleteFunc(msg.ownerships, func(o *ownership) bool { return m.ownerships[o.partition] != o })
	if len(ownerships) > 0 {
		m.drop(ctx, ownerships)
		m.emit(telemetry.Revoked{Partitions: partitionsOf(ownerships), Err: msg.err})
		if msg.err != nil && m.member.isStopping() {
			m.member.Stop(msg.err)
		}
	}
	m.step(ctx, released{})
}

func (m *manager) lose(ctx actor.Context, cause error) {
	ownerships := slices.Collect(maps.Values(m.ownerships))
	if len(ownerships) == 0 {
		return
	}
	for _, o := range ownerships {
		o.assignment.dropped.Store(o.partition, true)
		if o.revoking {
			o.abort(cause)
		}
	}
	partitions := partitionsOf(ownerships)
	if uncommitted := m.drop(ctx, ownerships); uncommitted && m.member.isStopping() {
		m.member.Stop(fmt.Errorf("the partitions were lost before their last commit: %w", cause))
	}
	m.emit(telemetry.Lost{Partitions: partitions, Err: cause})
	m.member.notify("lost", m.member.cfg.Lost, partitions)
}

// reload treats the partitions as lost, and starts those that the member keeps from
// their committed offsets. The group is not told, so there is no rebalance.
func (m *manager) reload(ctx actor.Context, cause error) {
	kept := sorted(m.session.owned)
	m.reloads.add(time.Now())
	m.lose(ctx, cause)
	m.gain(ctx, kept)
}

// reloadStreak counts the reloads that have followed each other closely. A cause that a reload does not mend would
// otherwise have the member ask the brokers in a tight loop.
type reloadStreak struct {
	count int
	last  time.Time
}

func (s *reloadStreak) recent(now time.Time) int {
	if now.Sub(s.last) > 5*actors.RetryBackoff.Max {
		return 0
	}
	return s.count
}

func (s *reloadStreak) add(now time.Time) { s.count, s.last = s.recent(now)+1, now }

// drop ends ownerships, and reports whether any had progress that is not committed.
func (m *manager) drop(ctx actor.Context, ownerships []*ownership) (uncommitted bool) {
	self := supervisor.Self(ctx)
	for _, o := range ownerships {
		delete(m.ownerships, o.partition)
		if o.worker == nil {
			continue
		}
		drained := o.worker.Fence()
		_, queued := m.leaving[o.partition]
		m.leaving[o.partition] = nil
		if queued {
			continue // it never started, since its predecessor is still leaving
		}
		background(ctx, func(ctx context.Context) {
			select {
			case <-drained:
			case <-ctx.Done():
			}
			if ctx.Err() == nil {
				o.worker.Remove(func() { self(removed{o.partition}) })
			}
		})
	}
	m.member.update(func() {
		for _, o := range ownerships {
			delete(m.member.owned, o.partition)
		}
	})
	if shares := m.member.cfg.Shares; shares != nil {
		shares.Close(partitionsOf(ownerships))
	}
	uncommitted = m.member.cfg.Workers.Ledger.Forget(partitionsOf(ownerships))
	for _, o := range ownerships {
		if o.table != nil && o.source == nil {
			o.table.Close()
		}
	}
	return uncommitted
}

func (m *manager) removed(ctx actor.Context, tp kafka.TopicPartition) {
	next := m.leaving[tp]
	delete(m.leaving, tp)
	if next != nil {
		next()
	}
	m.finishIfIdle(ctx)
}
