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
	"github.com/troupe-go/troupe/keyed/store"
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
	keyedState
	t       *testing.T
	seed    uint64
	latency time.Duration
	// storming ends when faults do.
	storming context.Context
	// besieging ends when stuck partitions are cured.
	besieging context.Context
	feeder    *feeder
	// members holds the latest of each slot. Only the run's own goroutine starts one.
	members [slots]atomic.Pointer[member]
	lives   uint64
	// busy counts the goroutines that a run waits for before it is judged.
	busy    sync.WaitGroup
	sockets atomic.Int64
	// lastJoin is when any member's join last reached the broker.
	lastJoin atomic.Int64
	// brokenUntil is when each key is mended, and downUntil when the latest outage ends.
	brokenUntil [len(inputKeys)]atomic.Int64
	downUntil   atomic.Int64

	witnessing sync.Mutex
	committed  map[troupe.TopicPartition]int64
}

func newWorld(t *testing.T, seed uint64, form form) *world {
	d := newDice(seed, 0)
	w := &world{
		plan: newPlan(d), t: t, seed: seed, latency: pick(d, time.Millisecond, 10*time.Millisecond, 40*time.Millisecond),
		journal:   journal{dead: map[string]bool{}},
		fates:     fates{of: map[origin]fate{}, counts: tally{}},
		committed: map[troupe.TopicPartition]int64{},
	}
	if form == keyedForm {
		w.makeKeyed(newDice(seed, keyedStream))
		w.stores, w.reads = map[string]store.Store{}, map[string][][]counted{}
		return w
	}
	if form == shareForm {
		w.makeShared(newDice(seed, shareStream))
		return w
	}
	if form != plainForm {
		w.twist(newDice(seed, twistStream))
	}
	if form == fullForm {
		w.twistKeys(newDice(seed, keyTwistStream))
	}
	return w
}

func (w *world) startCluster() {
	topics := []kfake.Opt{kfake.SeedTopics(int32(w.allPartitions()), input), kfake.SeedTopics(int32(w.Partitions), output, stalledOutput)}
	if w.keyed() {
		topics = append(topics, kfake.SeedTopics(int32(w.Partitions), joined), kfake.SeedTopics(1, timerOutput))
	}
	if w.shares() {
		topics = append(topics, kfake.BrokerConfigs(shareBrokerConfigs))
	}
	w.Cluster = testcluster.Virtual(w.t, append(topics, kfake.BrokerConfigs(map[string]string{
		"group.consumer.heartbeat.interval.ms": fmt.Sprint(heartbeat.Milliseconds()),
		"group.consumer.session.timeout.ms":    fmt.Sprint(sessionTimeout.Milliseconds()),
	}))...)
	refuseSASL(w.Fake)
	if w.Tight && w.Parks { // the parked topic may have aborted transactions
		listAborts(w.Fake)
	}
	if w.shares() {
		w.SetGroupConfig(group, "share.delivery.count.limit", fmt.Sprint(deliveryLimit))
	}
}

func (w *world) run() {
	w.startCluster()
	var calm, cure context.CancelFunc
	w.storming, calm = context.WithTimeout(context.Background(), w.duration())
	defer calm()
	cureAfter := w.duration()
	if w.Siege.Released {
		cureAfter = time.Hour
	}
	w.besieging, cure = context.WithTimeout(context.Background(), cureAfter)
	defer cure()
	w.feeder = w.startFeeder()
	w.busy.Go(w.operate)
	w.busy.Go(w.breakDownstream)
	if w.keyed() {
		w.busy.Go(w.getKeys)
	}
	d := newDice(w.seed, 1)
	if w.besieged() {
		w.laySiege(d)
	} else {
		w.join(0)
		for sleep(w.storming, d.upTo(pick(d, 30*time.Millisecond, time.Second, 1500*time.Millisecond))) {
			w.disturb(d.split())
		}
	}
	w.write(history.Event{Kind: history.Calm})

	for deadline := time.Now().Add(patience); w.quietFor() < stillness || !w.caughtUp(); time.Sleep(500 * time.Millisecond) {
		w.join(0) // as a process manager would, if it has stopped
		if w.Siege.Released {
			for _, m := range w.running() {
				m.releaseCulprits(d)
			}
		}
		if time.Now().After(deadline) {
			w.remarkOnMembers()
			w.complain("the group did not catch up and settle within %v", patience)
			break
		}
	}
	w.write(history.Event{Kind: history.Ended})
	cure()
	for _, m := range w.running() {
		m.leave()
	}
	done := make(chan struct{})
	go func() { w.busy.Wait(); close(done) }()
	select {
	case <-done:
	case <-time.After(patience):
		w.remarkOnMembers()
		w.complain("a member did not stop within %v", patience)
	}
	time.Sleep(longestHang)
	if open := w.sockets.Load(); open > 0 {
		w.complain("%d sockets were left open", open)
	}
}

// caughtUp reports whether the input is complete, and the group has committed the very end of all that it reads,
// with nothing left parked.
func (w *world) caughtUp() bool {
	if w.shares() {
		return w.feeder.done.Load() && w.ShareGroupIsDone(group, input, w.Partitions)
	}
	info := w.Fake.GroupInfo(group)
	if info == nil || !w.feeder.done.Load() {
		return false
	}
	for _, topic := range append(w.topics(), retries, envelope.RetryTopic(group, joined, 1)) {
		for _, p := range w.Fake.PartitionInfos(topic) {
			if info.Commits[topic][p.Partition].Offset != p.HighWatermark {
				return false
			}
		}
	}
	return w.nothingParked() && (!w.keyed() || w.stateSettled())
}

func (w *world) running() (members []*member) {
	for slot := range slots {
		if m := w.members[slot].Load(); m.running() {
			members = append(members, m)
		}
	}
	return members
}

func (w *world) remarkOnMembers() {
	for _, m := range w.running() {
		s := m.Snapshot()
		w.remark(m.name, func() string {
			return fmt.Sprintf("%+v, with %d of %d bytes in use", s.Member, s.Memory, s.MemoryLimit)
		})
		for _, p := range s.Partitions {
			if p.Committed != p.End || p.Lag != 0 || p.Parked != nil {
				w.remark(m.name, func() string { return fieldsOf(p) })
			}
		}
	}
}
