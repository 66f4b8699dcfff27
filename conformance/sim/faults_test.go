package sim_test

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/conformance/history"
	"github.com/troupe-go/troupe/conformance/internal/treepath"
)

var (
	groupKeys       = []kmsg.Key{kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.ConsumerGroupHeartbeat, kmsg.LeaveGroup, kmsg.ShareGroupHeartbeat}
	offsetKeys      = []kmsg.Key{kmsg.OffsetCommit, kmsg.OffsetFetch, kmsg.TxnOffsetCommit, kmsg.DescribeShareGroupOffsets}
	logKeys         = []kmsg.Key{kmsg.Fetch, kmsg.Produce, kmsg.ListOffsets, kmsg.OffsetForLeaderEpoch, kmsg.ShareFetch, kmsg.ShareAcknowledge}
	transactionKeys = []kmsg.Key{kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.EndTxn}
)

// refusals are errors that a healthy broker may answer with. It has carried out a request that it says timed out.
var refusals = []kfake.Fault{
	{Keys: groupKeys, Err: kerr.NotCoordinator},
	{Keys: groupKeys, Err: kerr.CoordinatorLoadInProgress},
	{Keys: offsetKeys, Err: kerr.CoordinatorLoadInProgress},
	{Keys: offsetKeys, Err: kerr.NotCoordinator},
	{Keys: []kmsg.Key{kmsg.OffsetCommit, kmsg.Produce}, Err: kerr.RequestTimedOut},
	{Keys: []kmsg.Key{kmsg.FindCoordinator}, Err: kerr.CoordinatorNotAvailable},
	{Keys: logKeys, Err: kerr.NotLeaderForPartition},
	{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicasAfterAppend},
	{Keys: transactionKeys, Err: kerr.ConcurrentTransactions},
	{Keys: transactionKeys, Err: kerr.CoordinatorNotAvailable},
}

// disturb does one thing to the run.
func (w *world) disturb(d *dice) {
	slot := d.n(slots)
	m := w.members[slot].Load()
	if !m.running() {
		w.join(slot)
		return
	}
	acts := []func(){m.leave}
	if w.Crashes {
		acts = append(acts, m.crash)
	}
	if w.Kills {
		acts = append(acts, slices.Repeat([]func(){func() { w.kill(d, m) }}, 3)...)
	}
	if w.Network {
		spoil := func() { w.spoil(d, m.link) }
		acts = append(acts, spoil, spoil, spoil, func() { w.spoil(d, w.feeder.link) })
	}
	if w.Moves {
		acts = append(acts, func() { w.move(d) }, func() { w.move(d) }, func() { w.refuse(d) })
	}
	pick(d, acts...)()
}

// spell returns a time at which a fault ends, within the storm.
func (w *world) spell(d *dice) time.Time {
	end, _ := w.storming.Deadline()
	return time.Now().Add(min(d.upTo(pick(d, time.Second, 2*sessionTimeout)), time.Until(end)))
}

// kill crashes any actor or supervisor of a member. Those whose end is the consumer's are chosen less often.
func (w *world) kill(d *dice, m *member) {
	tree := m.Snapshot().Tree
	paths := treepath.Restartable(tree)
	if d.oneIn(5) || len(paths) == 0 {
		paths = treepath.All(tree)
	}
	// The parts that decide what is committed get a double share.
	for _, p := range paths {
		if strings.Contains(p, "member/") || strings.HasSuffix(p, "committer") || strings.HasSuffix(p, "producer") {
			paths = append(paths, p)
		}
	}
	victim := pick(d, paths...)
	if treepath.Fatal(victim) {
		m.doomed.Store(true)
	}
	w.write(history.Event{Kind: history.Fault, Member: m.name, Note: "kill " + victim})
	if m.Kill(victim) {
		w.count("killed: " + strings.TrimRight(path.Base(victim), "-0123456789"))
	}
}

// spoil brings bad weather on a link.
func (w *world) spoil(d *dice, l *link) {
	all := []mishap{cutRequest, cutReply, stallRequest, stallReply, swallow}
	spell := &weather{
		mishaps: pick(d, all, all, []mishap{pick(d, all...)}),
		keys:    pick(d, nil, nil, groupKeys, offsetKeys, logKeys, slices.Concat(transactionKeys, offsetKeys)),
		oneIn:   pick(d, 1, 2, 4),
		until:   w.spell(d),
	}
	e := history.Event{Kind: history.Fault, Member: l.name, Until: spell.until.UnixNano(), Note: fmt.Sprintf("%q for 1 in %d of %v", spell.mishaps, spell.oneIn, spell.keys)}
	// Joins share a socket with commits, so a stalled commit keeps a member from its coordinator too.
	if spell.keys == nil || slices.Contains(spell.keys, kmsg.JoinGroup) || slices.Contains(spell.keys, kmsg.OffsetCommit) {
		e.Kind = history.CutOff
	}
	w.write(e)
	w.count("spells of network faults")
	l.weather.Store(spell)
}

func (w *world) move(d *dice) {
	what := pick(d, "leaders", "coordinators")
	w.write(history.Event{Kind: history.Fault, Note: "move " + what})
	w.count("moves of " + what)
	if what == "leaders" {
		w.Fake.ShufflePartitionLeaders()
	} else {
		w.Fake.RehashCoordinators()
	}
}

// refuse has the brokers answer a few requests with an error.
func (w *world) refuse(d *dice) {
	fault, until := pick(d, refusals...), w.spell(d)
	fault.Count = 1 + d.n(3)
	w.write(history.Event{Kind: history.Fault, Until: until.UnixNano(), Note: fmt.Sprintf("%s for %d of %v", fault.Err.Message, fault.Count, fault.Keys)})
	w.count("spells of broker errors")
	time.AfterFunc(time.Until(until), w.Fake.Fault(fault).Remove)
}
