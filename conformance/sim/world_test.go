package sim_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/conformance/history"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/testcluster"
)

const (
	// settle is how long after the storm the group may still rebalance: a dead member's session ends, a join that
	// began before that times out, and the next rebalance waits for a drain.
	settle = 20 * time.Second
	// stillness without a rebalance ends a run. It outlasts every timer that could start another.
	stillness = rebalanceTimeout + time.Second
	// patience is how long after the storm the group has to catch up, and a member to stop.
	patience = 45 * time.Second
)

var retries = envelope.RetryTopic(group, input, 1)

// world is one run.
type world struct {
	*testcluster.Cluster
	plan
	journal
	fates
	t       *testing.T
	seed    uint64
	latency time.Duration
	// storming ends when faults do.
	storming context.Context
	feeder   *feeder
	// members holds the latest of each slot. Only the run's own goroutine touches it.
	members [slots]*member
	lives   uint64
	// busy counts the goroutines that a run waits for before it is judged.
	busy    sync.WaitGroup
	sockets atomic.Int64
	// lastJoin is when any member's join last reached the broker.
	lastJoin atomic.Int64

	witnessing sync.Mutex
	committed  map[troupe.TopicPartition]int64
}

func newWorld(t *testing.T, seed uint64) *world {
	d := newDice(seed, 0)
	w := &world{
		plan: newPlan(d), t: t, seed: seed, latency: pick(d, time.Millisecond, 10*time.Millisecond, 40*time.Millisecond),
		journal:   journal{dead: map[string]bool{}},
		fates:     fates{of: map[origin]fate{}, counts: tally{}},
		committed: map[troupe.TopicPartition]int64{},
	}
	w.Cluster = testcluster.Virtual(t, kfake.SeedTopics(int32(w.Partitions), input, output), kfake.BrokerConfigs(map[string]string{
		"group.consumer.heartbeat.interval.ms": fmt.Sprint(heartbeat.Milliseconds()),
		"group.consumer.session.timeout.ms":    fmt.Sprint(sessionTimeout.Milliseconds()),
	}))
	refuseSASL(w.Fake)
	return w
}

func (w *world) run() {
	var calm context.CancelFunc
	w.storming, calm = context.WithTimeout(context.Background(), storm)
	defer calm()
	w.feeder = w.startFeeder()
	w.join(0)
	for d := newDice(w.seed, 1); sleep(w.storming, d.upTo(pick(d, 30*time.Millisecond, time.Second, 1500*time.Millisecond))); {
		w.disturb(d.split())
	}
	w.write(history.Event{Kind: history.Calm})

	for deadline := time.Now().Add(patience); w.quietFor() < stillness || !w.caughtUp(); time.Sleep(500 * time.Millisecond) {
		w.join(0) // as a process manager would, if it has stopped
		if time.Now().After(deadline) {
			w.complain("the group did not catch up and settle within %v", patience)
			w.remarkOnMembers()
			break
		}
	}
	w.write(history.Event{Kind: history.Ended})
	for _, m := range w.members {
		m.leave()
	}
	done := make(chan struct{})
	go func() { w.busy.Wait(); close(done) }()
	select {
	case <-done:
	case <-time.After(patience):
		w.complain("a member did not stop within %v", patience)
		w.remarkOnMembers()
	}
	time.Sleep(longestHang)
	if open := w.sockets.Load(); open > 0 {
		w.complain("%d sockets were left open", open)
	}
}

// caughtUp reports whether the input is complete, and the group has committed the very end of all that it reads.
func (w *world) caughtUp() bool {
	info := w.Fake.GroupInfo(group)
	if info == nil || !w.feeder.done.Load() {
		return false
	}
	for _, topic := range []string{input, retries} {
		for _, p := range w.Fake.PartitionInfos(topic) {
			if info.Commits[topic][p.Partition].Offset != p.HighWatermark {
				return false
			}
		}
	}
	return true
}

func (w *world) remarkOnMembers() {
	for _, m := range w.members {
		if m.running() {
			s := m.Snapshot()
			w.remark(m.name, func() string { return fmt.Sprintf("%+v %+v", s.Member, s.Partitions) })
		}
	}
}
