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
	*Member
	session *session
	alarm   supervisor.Timer
	topicWatch
	holdings map[kafka.TopicPartition]*holding
	// leaving holds the partitions whose worker is still in the tree, each with what to start after it.
	leaving map[kafka.TopicPartition]func()
	hasLeft bool
}

func (m *manager) Receive(ctx actor.Context) {
	switch msg := ctx.Message().(type) {
	case *actor.Started:
		m.holdings, m.leaving = map[kafka.TopicPartition]*holding{}, map[kafka.TopicPartition]func(){}
		standing, _ := m.Snapshot()
		m.session = newSession(m.cfg.Group, standing.ID, m.cfg.Subscription.Assign != nil)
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
	case letGo:
		m.letGo(ctx, msg)
	case removed:
		m.removed(ctx, msg.partition)
	case finished:
		m.Finish()
	case *actor.Stopping:
		m.cfg.Workers.Ledger.Suspend()
		m.lose(ctx, errManagerStopped)
		if m.isStopping() {
			m.Finish()
		}
	}
}

func (m *Member) isStopping() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.stopping
}

func (m *manager) wake(ctx actor.Context) {
	if m.isStopping() {
		m.step(ctx, stop{})
	} else {
		m.poll(ctx)
	}
}

func (m *manager) emit(e telemetry.Event) { m.cfg.Workers.Bus.Emit(e) }

func (m *manager) step(ctx actor.Context, in input) {
	s := m.session
	for _, a := range s.step(time.Now(), in) {
		m.do(ctx, a)
	}
	if m.alarm.Stop(); !s.alarm.IsZero() {
		m.alarm.Set(ctx, time.Until(s.alarm), tick{})
	}
	m.update(func() {
		m.standing = telemetry.Member{ID: s.memberID, Generation: s.generation, Settled: s.protocol.settled() && m.polledVersion == m.version}
	})
}

func (m *manager) do(ctx actor.Context, a action) {
	switch a := a.(type) {
	case send:
		supervisor.Go(ctx, func(ctx context.Context) answered { return m.ask(ctx, a) })
	case plan:
		supervisor.Go(ctx, func(ctx context.Context) planned { return m.plan(ctx, a) })
	case watch:
		m.watch(ctx, a.topics)
	case refresh:
		m.poll(ctx)
	case assign:
		m.assign(ctx, a.partitions)
	case revoke:
		m.revoke(ctx, a.partitions)
	case lose:
		m.lose(ctx, a.cause)
	case resume:
		m.cfg.Workers.Ledger.Resume(a.Identity)
	case suspend:
		m.cfg.Workers.Ledger.Suspend()
	case report:
		m.emit(a.Event)
	case fail:
		m.Stop(a.err)
	case left:
		m.hasLeft = true
		m.finishIfIdle(ctx)
	}
}

// finishIfIdle ends a stop once every handler has terminated and every listener has been told.
func (m *manager) finishIfIdle(ctx actor.Context) {
	if m.hasLeft && len(m.leaving) == 0 {
		heard := m.notify("", nil, nil)
		supervisor.Go(ctx, func(context.Context) finished {
			<-heard
			return finished{}
		})
	}
}
