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

	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/partitionworker"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// lastCommitGrace is the least time that the commit after a drain gets.
const lastCommitGrace = 5 * time.Second

// assignment is partitions that were gained together.
type assignment struct {
	// heard is closed once the listener has been told of them.
	heard <-chan struct{}
	// dropped holds those that have been revoked or lost since.
	dropped sync.Map
}

// holding is one ownership of one partition.
type holding struct {
	partition  kafka.TopicPartition
	assignment *assignment
	worker     *partitionworker.Partition // nil until its start is known
	revoking   bool
	// abort ends the revoke that it is part of.
	abort context.CancelCauseFunc
}

func partitionsOf(holdings []*holding) []kafka.TopicPartition {
	partitions := make([]kafka.TopicPartition, len(holdings))
	for i, h := range holdings {
		partitions[i] = h.partition
	}
	slices.SortFunc(partitions, kafka.TopicPartition.Compare)
	return partitions
}

func (m *manager) assign(ctx actor.Context, partitions []kafka.TopicPartition) {
	a, self := &assignment{}, supervisor.Self(ctx)
	r := &resolver{
		Member:  m.Member,
		pending: make(map[kafka.TopicPartition]bool, len(partitions)),
		wanted:  func(tp kafka.TopicPartition) bool { _, dropped := a.dropped.Load(tp); return !dropped },
		found:   func(starts []start) { self(resolved{a, starts}) },
	}
	m.update(func() {
		for _, tp := range partitions {
			m.holdings[tp], m.owned[tp], r.pending[tp] = &holding{partition: tp, assignment: a}, nil, true
		}
	})
	m.emit(telemetry.Assigned{Partitions: partitions})
	a.heard = m.notify("assigned", m.cfg.Assigned, partitions)
	background(ctx, r.run)
}

// background runs work that has no result, for as long as the incarnation lives.
func background(ctx actor.Context, work func(context.Context)) {
	supervisor.Go(ctx, func(ctx context.Context) input {
		work(ctx)
		return nil
	})
}

func (m *manager) startWorkers(ctx actor.Context, msg resolved) {
	ledger := m.cfg.Workers.Ledger
	committed := make(chan struct{})
	var fresh []kafka.TopicPartition
	started := map[kafka.TopicPartition]*partitionworker.Partition{}
	for _, s := range msg.starts {
		h := m.holdings[s.partition]
		if h == nil || h.assignment != msg.assignment || h.revoking {
			continue
		}
		ready := msg.assignment.heard
		if s.why != nil {
			m.emit(s.why)
			ready, fresh = committed, append(fresh, s.partition)
		}
		progress := committer.NewProgress(s.at, s.topicID)
		if _, recreated := s.why.(telemetry.TopicRecreated); recreated {
			progress.Move(s.at, s.topicID) // a rewind, as far as the store is concerned
		}
		ledger.Track(s.partition, progress, s.original, s.why == nil)
		h.worker = partitionworker.New(m.cfg.Workers, s.partition, progress, ready)
		started[s.partition] = h.worker
	}
	m.update(func() {
		for tp, p := range started {
			p.SetPaused(m.paused(tp))
			m.owned[tp] = p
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
		if <-msg.assignment.heard; err == nil {
			close(committed)
		}
	})
}

func (m *manager) revoke(ctx actor.Context, partitions []kafka.TopicPartition) {
	reason := partitionworker.Revoked
	if m.session.stopping {
		reason = partitionworker.Shutdown
	}
	aborted, abort := context.WithCancelCause(context.Background())
	var holdings []*holding
	drains := map[*partitionworker.Partition]<-chan struct{}{}
	for _, tp := range partitions {
		h := m.holdings[tp]
		h.revoking, h.abort = true, abort
		h.assignment.dropped.Store(tp, true)
		if holdings = append(holdings, h); h.worker != nil {
			drains[h.worker] = h.worker.Drain(reason)
		}
	}
	supervisor.Go(ctx, func(context.Context) letGo {
		defer abort(nil)
		return letGo{holdings, m.handOver(aborted, partitions, drains)}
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
	if err := m.cfg.Workers.Ledger.FinalCommit(committing, partitions); err != nil {
		return errors.Join(unfinished, fmt.Errorf("the last commit failed: %w", err))
	}
	return unfinished
}

func (m *manager) letGo(ctx actor.Context, msg letGo) {
	// Those that were lost meanwhile have been dealt with.
	holdings := slices.DeleteFunc(msg.holdings, func(h *holding) bool { return m.holdings[h.partition] != h })
	if len(holdings) > 0 {
		m.drop(ctx, holdings)
		m.emit(telemetry.Revoked{Partitions: partitionsOf(holdings), Err: msg.err})
		if msg.err != nil && m.isStopping() {
			m.Stop(msg.err)
		}
	}
	m.step(ctx, released{})
}

func (m *manager) lose(ctx actor.Context, cause error) {
	holdings := slices.Collect(maps.Values(m.holdings))
	if len(holdings) == 0 {
		return
	}
	for _, h := range holdings {
		if h.assignment.dropped.Store(h.partition, true); h.revoking {
			h.abort(cause)
		}
	}
	partitions := partitionsOf(holdings)
	if uncommitted := m.drop(ctx, holdings); uncommitted && m.isStopping() {
		m.Stop(fmt.Errorf("the partitions were lost before their last commit: %w", cause))
	}
	m.emit(telemetry.Lost{Partitions: partitions, Err: cause})
	m.notify("lost", m.cfg.Lost, partitions)
}

// reload treats the partitions as lost, and starts those that the member keeps from
// their committed offsets. The group is not told, so there is no rebalance.
func (m *manager) reload(ctx actor.Context, cause error) {
	kept := sorted(m.session.owned)
	m.lose(ctx, cause)
	if len(kept) > 0 {
		m.assign(ctx, kept)
	}
}

// drop ends holdings, and reports whether any had progress that is not committed.
func (m *manager) drop(ctx actor.Context, holdings []*holding) (uncommitted bool) {
	self := supervisor.Self(ctx)
	for _, h := range holdings {
		delete(m.holdings, h.partition)
		if h.worker == nil {
			continue
		}
		drained := h.worker.Fence()
		_, queued := m.leaving[h.partition]
		if m.leaving[h.partition] = nil; queued {
			continue // it never started, since its predecessor is still leaving
		}
		background(ctx, func(ctx context.Context) {
			select {
			case <-drained:
			case <-ctx.Done():
			}
			if ctx.Err() == nil {
				h.worker.Remove(func() { self(removed{h.partition}) })
			}
		})
	}
	m.update(func() {
		for _, h := range holdings {
			delete(m.owned, h.partition)
		}
	})
	return m.cfg.Workers.Ledger.Forget(partitionsOf(holdings))
}

func (m *manager) removed(ctx actor.Context, tp kafka.TopicPartition) {
	next := m.leaving[tp]
	delete(m.leaving, tp)
	if next != nil {
		next()
	}
	m.finishIfIdle(ctx)
}
