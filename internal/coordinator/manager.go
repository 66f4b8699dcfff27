package coordinator

import (
	"context"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// manager carries out what the session decides.
type manager struct {
	member  *Member
	session *session
	alarm   supervisor.Timer
	topicWatch
	ownerships map[kafka.TopicPartition]*ownership
	companions companions
	// leaving holds the partitions whose worker is still in the tree, each with what to start after it.
	leaving map[kafka.TopicPartition]func()
	reloads reloadStreak
	hasLeft bool
}

func (m *manager) Receive(ctx actor.Context) {
	switch msg := ctx.Message().(type) {
	case *actor.Started:
		m.ownerships, m.leaving = map[kafka.TopicPartition]*ownership{}, map[kafka.TopicPartition]func(){}
		status, _ := m.member.Snapshot()
		if shares := m.member.cfg.Shares; shares != nil {
			status.ID = shares.MemberID
		}
		m.session = newSession(m.member.cfg.Group, status.ID, m.member.cfg.Subscription.Assign != nil)
		background(ctx, m.member.watchEnds)
		if m.member.cfg.Shares != nil {
			background(ctx, backstop{&m.member.cfg, map[kafka.TopicPartition]int64{}}.watch)
		} else if m.member.cfg.Subscription.Assign == nil {
			background(ctx, m.member.watchUnowned)
		}
		m.wake(ctx)
	case wake:
		m.wake(ctx)
	case input:
		m.step(ctx, msg)
	case poll:
		m.poll(ctx)
	case polled:
		m.polled(ctx, msg)
	case resolved:
		m.startWorkers(ctx, msg)
	case reload:
		m.reload(ctx, msg.cause)
	case handedOver:
		m.handedOver(ctx, msg)
	case removed:
		m.removed(ctx, msg.partition)
	case finished:
		m.member.Finish()
	case *actor.Stopping:
		m.member.cfg.Workers.Ledger.Suspend()
		m.lose(ctx, errManagerStopped)
		if m.member.isStopping() {
			m.member.Finish()
		}
	}
}

func (m *Member) isStopping() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.stopping
}

func (m *manager) wake(ctx actor.Context) {
	if m.member.isStopping() {
		m.step(ctx, stop{})
	} else {
		m.poll(ctx)
	}
}

func (m *manager) emit(e telemetry.Event) { m.member.cfg.Workers.Bus.Emit(e) }

func (m *manager) step(ctx actor.Context, in input) {
	s := m.session
	for _, a := range s.step(time.Now(), in) {
		m.do(ctx, a)
	}
	m.alarm.Stop()
	if !s.alarm.IsZero() {
		m.alarm.Set(ctx, time.Until(s.alarm), tick{})
	}
	m.member.update(func() {
		m.member.status = telemetry.Member{ID: s.memberID, Generation: s.generation, Settled: s.protocol.settled() && m.polledVersion == m.member.version}
	})
}

func (m *manager) do(ctx actor.Context, a action) {
	switch a := a.(type) {
	case send:
		supervisor.Go(ctx, func(ctx context.Context) answered { return m.member.ask(ctx, a) })
	case plan:
		supervisor.Go(ctx, func(ctx context.Context) planned { return m.member.plan(ctx, a) })
	case watch:
		m.watch(ctx, a.topics)
	case refresh:
		m.poll(ctx)
	case assign:
		m.gain(ctx, a.partitions)
	case revoke:
		m.revoke(ctx, m.withCompanions(a.partitions))
	case lose:
		m.lose(ctx, a.cause)
	case resume:
		m.member.cfg.Workers.Ledger.Resume(a.Identity)
	case suspend:
		m.member.cfg.Workers.Ledger.Suspend()
	case report:
		m.emit(a.Event)
	case fail:
		m.member.Stop(a.err)
	case left:
		m.hasLeft = true
		m.finishIfIdle(ctx)
	}
}

// finishIfIdle ends a stop once every handler has terminated and every listener has been told.
func (m *manager) finishIfIdle(ctx actor.Context) {
	if m.hasLeft && len(m.leaving) == 0 {
		done := m.member.notify("", nil, nil)
		supervisor.Go(ctx, func(context.Context) finished {
			<-done
			return finished{}
		})
	}
}
