package coordinator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/partitionworker"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// Member is the manager's stable handle. Any goroutine may call its methods.
type Member struct {
	cfg     Config
	manager supervisor.Handle
	stopped chan struct{}

	mu     sync.Mutex
	status telemetry.Member
	// owned maps a partition to nil until its start is known.
	owned        map[kafka.TopicPartition]*partitionworker.Partition
	subscription Subscription
	version      int // of the subscription
	// original is each topic's partition count when this consumer first looked,
	// and noted the latest version of the subscription that it has looked at.
	original map[string]committer.Stamp
	noted    int
	// queues are the retry and replay topics that the latest poll has found.
	queues []envelope.Queue
	// survey is what that version had when this consumer first looked.
	survey survey
	// missing has the topics that the latest poll did not find, in order.
	missing []string
	// A partition is paused if pausedAll differs from whether it is in exceptions.
	pausedAll  bool
	exceptions map[kafka.TopicPartition]bool
	// groupPaused, unless nil, says which partitions are paused besides, by an order to the whole group.
	groupPaused func(kafka.TopicPartition) bool
	// changed is closed and replaced whenever owned or status changes.
	changed chan struct{}
	// listenersDone is closed when the latest listener call is over.
	listenersDone <-chan struct{}
	stopping      bool
	err           error
}

// NewMember returns a member whose actors are yet to be started.
func NewMember(cfg Config) *Member {
	done := make(chan struct{})
	close(done)
	return &Member{
		cfg: cfg, stopped: make(chan struct{}), changed: make(chan struct{}), listenersDone: done,
		status: telemetry.Member{Generation: -1}, subscription: cfg.Subscription,
		owned:    map[kafka.TopicPartition]*partitionworker.Partition{},
		original: map[string]committer.Stamp{}, noted: -1, exceptions: map[kafka.TopicPartition]bool{},
	}
}

// Supervisor returns the subtree to run. It is one_for_all, so that no
// partition is ever assigned and unread.
func (m *Member) Supervisor() *supervisor.Supervisor {
	return supervisor.New("member", supervisor.OneForAll,
		m.cfg.Workers.Supervisor.Child(m.cfg.Restart),
		supervisor.Child{Name: "manager", New: func() actor.Actor { return &manager{member: m} }, Policy: m.cfg.Restart, Handle: &m.manager},
	)
}

// Stop begins a clean stop, without waiting. The first cause that is not nil becomes Err.
func (m *Member) Stop(cause error) {
	m.mu.Lock()
	first := !m.stopping
	m.stopping = true
	if m.err == nil {
		m.err = cause
	}
	m.mu.Unlock()
	if first && !m.manager.Send(wake{}) {
		m.Finish() // between incarnations nothing is owned
	}
}

// Finish marks the stop as complete. It is for when the tree has ended by itself, too.
func (m *Member) Finish() {
	m.mu.Lock()
	defer m.mu.Unlock()
	select {
	case <-m.stopped:
	default:
		close(m.stopped)
	}
}

// Stopped is closed once the member has drained, committed and left.
func (m *Member) Stopped() <-chan struct{} { return m.stopped }

// Err returns why the member stopped, or what its stop left undone.
func (m *Member) Err() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.err
}

// RejoinRequired passes on a stale commit.
func (m *Member) RejoinRequired(r committer.RejoinRequired) { m.manager.Send(stale(r)) }

// Reload has every partition start again from its committed offset, with its uncommitted work dropped.
func (m *Member) Reload(cause error) { m.manager.Send(reload{cause}) }

// Subscribe replaces the subscription.
func (m *Member) Subscribe(s Subscription) error {
	if (s.Assign == nil) != (m.cfg.Subscription.Assign == nil) {
		return errors.New("a running consumer cannot change between a manual assignment and a group's")
	}
	m.update(func() {
		m.subscription, m.status.Settled = s, false
		m.version++
	})
	m.manager.Send(wake{})
	return nil
}

func (m *Member) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	close(m.changed)
	m.changed = make(chan struct{})
}

// await blocks until done, which runs under the lock, reports true.
func (m *Member) await(ctx context.Context, done func() bool) error {
	for {
		m.mu.Lock()
		ok, changed := done(), m.changed
		m.mu.Unlock()
		select {
		case <-m.stopped:
			return ErrStopped
		default:
		}
		if ok {
			return nil
		}
		select {
		case <-changed:
		case <-m.stopped:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Partition returns an owned partition. If its start is still being looked up, it waits for that.
func (m *Member) Partition(ctx context.Context, tp kafka.TopicPartition) (*partitionworker.Partition, error) {
	var p *partitionworker.Partition
	owned := false
	err := m.await(ctx, func() bool {
		p, owned = m.owned[tp]
		return p != nil || !owned
	})
	if err == nil && !owned {
		err = fmt.Errorf("%v: %w", tp, committer.ErrNotOwned)
	}
	return p, err
}

// Owned lists the partitions that are assigned, in order.
func (m *Member) Owned() []kafka.TopicPartition {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.SortedFunc(maps.Keys(m.owned), kafka.TopicPartition.Compare)
}

// Started lists those of them whose start is known, in order.
func (m *Member) Started() []*partitionworker.Partition {
	m.mu.Lock()
	defer m.mu.Unlock()
	started := slices.DeleteFunc(slices.Collect(maps.Values(m.owned)), func(p *partitionworker.Partition) bool { return p == nil })
	slices.SortFunc(started, func(a, b *partitionworker.Partition) int { return a.Compare(b.TopicPartition) })
	return started
}

// Settled waits until no rebalance is under way and every start is known, and returns what is owned then.
func (m *Member) Settled(ctx context.Context) (owned map[kafka.TopicPartition]*partitionworker.Partition, err error) {
	err = m.await(ctx, func() bool {
		owned = maps.Clone(m.owned)
		return m.status.Settled && !slices.Contains(slices.Collect(maps.Values(owned)), nil)
	})
	return owned, err
}

// SetPaused pauses or resumes the partitions, or with none given, all. The choice
// is the consumer's and not the ownership's: it holds for partitions assigned later.
func (m *Member) SetPaused(paused bool, partitions []kafka.TopicPartition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(partitions) == 0 {
		m.pausedAll, partitions = paused, slices.Collect(maps.Keys(m.owned))
		clear(m.exceptions)
	}
	for _, tp := range partitions {
		m.exceptions[tp] = true
		if paused == m.pausedAll {
			delete(m.exceptions, tp)
		}
		if p := m.owned[tp]; p != nil {
			p.SetPaused(m.paused(tp))
		}
	}
}

// SetGroupPaused replaces the group's pauses. They and the consumer's own do not lift each other.
func (m *Member) SetGroupPaused(paused func(kafka.TopicPartition) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.groupPaused = paused
	for tp, p := range m.owned {
		if p != nil {
			p.SetPaused(m.paused(tp))
		}
	}
}

// CopyPauses gives a member that has not started the pauses of one that has stopped.
func (m *Member) CopyPauses(from *Member) {
	from.mu.Lock()
	defer from.mu.Unlock()
	m.pausedAll, m.exceptions, m.groupPaused = from.pausedAll, maps.Clone(from.exceptions), from.groupPaused
}

// paused needs the lock.
func (m *Member) paused(tp kafka.TopicPartition) bool {
	return m.pausedAll != m.exceptions[tp] || m.groupPaused != nil && m.groupPaused(tp)
}

// Snapshot returns the member's status, and its partitions in order.
func (m *Member) Snapshot() (telemetry.Member, []telemetry.Partition) {
	m.mu.Lock()
	status, owned := m.status, maps.Clone(m.owned)
	m.mu.Unlock()
	view, down := m.cfg.Workers.Cluster.View(), m.cfg.Workers.Cluster.BrokersDown()
	partitions := make([]telemetry.Partition, 0, len(owned))
	for _, tp := range slices.SortedFunc(maps.Keys(owned), kafka.TopicPartition.Compare) {
		s := telemetry.Partition{TopicPartition: tp, State: telemetry.Starting, Position: -1, Committed: -1, End: -1, Lag: -1}
		if p := owned[tp]; p != nil {
			s = p.Snapshot()
		}
		m.cfg.Workers.Tables.Describe(&s)
		if leader, _, err := view.Leader(tp); errors.Is(err, kafka.LeaderNotAvailable) || slices.Contains(down, leader.Addr) {
			s.Unreachable, s.Lag = true, -1
		}
		partitions = append(partitions, s)
	}
	return status, partitions
}

// MissingTopics lists the subscribed topics that do not exist.
func (m *Member) MissingTopics() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.missing)
}
