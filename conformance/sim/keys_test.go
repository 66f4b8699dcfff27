package sim_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/conformance/history"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/telemetry"
)

var parkedTopic = envelope.ParkedTopic(group, input)

// inputKeys are the keys that the feeder draws from.
const inputKeys = "klmn"

// keyTwists are the twists about keys and gates.
type keyTwists struct {
	// BrokenKeys has all calls of a key fail for a while. Parks is failure.then: park, and Unordered is ordering: none.
	BrokenKeys, Parks, Unordered bool
	// Outages has all calls fail for a while: with Outage, or under a Breaker with plain errors too.
	Outages bool
	Breaker int
	// PerSecond is the rate_limit, unless zero.
	PerSecond int
}

// twistKeys leaves a siege as it is: there a gate would excuse the healthy partitions.
func (p *plan) twistKeys(d *dice) {
	if p.besieged() {
		return
	}
	p.Parks = d.oneIn(3)
	p.BrokenKeys = p.Parks || d.oneIn(4) && !p.stops()
	p.Unordered = d.oneIn(6) && (p.Handler == "each" || p.Handler == "batches")
	p.Outages, p.Breaker, p.PerSecond = d.oneIn(5), pick(d, 0, 0, 0, 0, 2, 3), pick(d, 0, 0, 0, 0, 20, 100)
	if p.Parks {
		p.Then, p.RetryTopic = troupe.Park, false
	}
	if p.Unordered {
		p.Concurrency = 3
	}
}

// acksOverlap reports whether a key's next record may be called while the ack of the one before it is outstanding.
func (p plan) acksOverlap() bool {
	return p.Deferred && p.Concurrency == 1 && (!p.Parks || p.Handler == "collect")
}

// inOrder reports whether a partition's calls begin in the order of their offsets.
func (p plan) inOrder() bool {
	return p.Concurrency == 1 && !p.keyed() && (!p.Parks || p.Handler == "batches")
}

// keepsKeyOrder reports whether the run promises that rule. No order is kept across a seek or a retry topic, nor by
// an ack that fails when it has held no record back.
func (p plan) keepsKeyOrder() bool {
	if p.shares() || p.acksOverlap() && p.Handlers {
		return false
	}
	return (p.Parks || p.BrokenKeys && p.Concurrency > 1) && !p.Seeks && !p.Truncations && !p.RetryTopic
}

// orderingKey returns what the checker is to take for a record's key.
func (p plan) orderingKey(r *kgo.Record) []byte {
	if p.Unordered {
		return placeOf(r).encode()
	}
	return r.Key
}

// breakDownstream begins one spell of a broken key, or of an outage, after another.
func (w *world) breakDownstream() {
	for d := newDice(w.seed, downstreamStream); ; {
		if w.BrokenKeys {
			w.brokenUntil[d.n(len(inputKeys))].Store(w.spell(d).UnixNano())
		}
		if w.Outages && d.oneIn(3) {
			w.downUntil.Store(min(w.spell(d).UnixNano(), time.Now().Add(2*time.Second).UnixNano()))
		}
		if !sleep(w.storming, d.upTo(2*time.Second)) {
			return
		}
	}
}

func (w *world) broken(r troupe.Record) bool {
	return time.Now().UnixNano() < w.brokenUntil[r.Key[0]-inputKeys[0]].Load()
}

// meetOutage returns the error of a call that finds the downstream down. Outage blames no record, so none may be set aside for it.
func (c *call) meetOutage() error {
	if c.w.Breaker > 0 && c.twistDice.oneIn(2) {
		c.blame(c.open, "calls failed in an outage")
		return errPlanned
	}
	c.w.count("calls reported an outage")
	return troupe.Outage(pick(c.twistDice, 0, c.twistDice.upTo(time.Second)), errPlanned)
}

// checkRate is for the start of a call. Collect and an Actor's tries are given records some time after their admission.
func (m *member) checkRate(records int) {
	w := m.w
	if w.PerSecond == 0 || w.Handler == "collect" || w.Handler == "actors" && w.Parks || w.RetryTopic {
		return
	}
	// It is half a second's worth, which is more than the limit gives at once.
	const mostAhead = 500 * time.Millisecond
	m.pacing.Lock()
	defer m.pacing.Unlock()
	ahead := max(time.Until(m.paidAt), 0) + time.Duration(records)*time.Second/time.Duration(w.PerSecond)
	m.paidAt = time.Now().Add(ahead)
	if ahead > mostAhead {
		w.complain("%s is %v ahead of its rate limit", m.name, ahead)
	}
}

// observeOutage notes when the first probe is due.
func (m *member) observeOutage(e telemetry.OutageBegan) {
	m.w.count("outages")
	m.pacing.Lock()
	defer m.pacing.Unlock()
	m.outageAt, m.probeAt = time.Now(), time.Now().Add(e.Wait)
}

// checkNoOutage is for the start of a call. It leaves out the same handlers as checkRate, and a keyed actor,
// whose call may wait for its key or its timers once it is admitted.
func (m *member) checkNoOutage() {
	w := m.w
	m.pacing.Lock()
	defer m.pacing.Unlock()
	if now := time.Now(); now.After(m.outageAt) && now.Before(m.probeAt) && w.Handler != "collect" && w.Handler != "actors" && !w.keyed() {
		w.complain("%s began a call %v before the first probe of an outage", m.name, m.probeAt.Sub(now))
	}
}

// orderParked tries a parked key, or sets its oldest record or all of them aside.
func (m *member) orderParked(d *dice, _ telemetry.Partition) {
	keys := m.Parked()
	if len(keys) == 0 {
		return
	}
	key := pick(d, keys...)
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	action, how := m.w.releaseAction(d), pick(d, "try", "release", "release all")
	m.w.remark(m.name, func() string { return fmt.Sprintf("is to %s %v@%d", how, key.TopicPartition, key.Offset) })
	m.w.count("orders for parked keys")
	var err error
	switch how {
	case "try":
		err = m.TryParked(ctx, key.TopicPartition, key.Offset)
	case "release":
		m.w.mark(origin{key.TopicPartition, key.Offset}, blamed)
		err = m.Release(ctx, key.TopicPartition, key.Offset, action)
	default:
		m.w.mark(origin{key.TopicPartition, key.Offset}, blamed|condemned)
		err = m.ReleaseParked(ctx, key.TopicPartition, key.Offset, action)
	}
	// An order waits for its commit, which a fault may hold up or fail.
	if ctx.Err() == nil && m.w.faultless() && !errors.Is(err, troupe.ErrNotParked) {
		m.refused(how, err)
	}
}

// readParked returns the records that the parked topic has ever had, and how many of its keys have no tombstone.
func (w *world) readParked() (ever []origin, left int) {
	live := map[string]bool{}
	for _, r := range w.read(parkedTopic) {
		if r.Value == nil {
			delete(live, string(r.Key))
			continue
		}
		live[string(r.Key)] = true
		ever = append(ever, w.entryOf(r))
	}
	return ever, len(live)
}

// nothingParked asks the members first, which costs less than reading the topic.
func (w *world) nothingParked() bool {
	if slices.ContainsFunc(w.running(), func(m *member) bool { return len(m.Parked()) > 0 }) {
		return false
	}
	_, left := w.readParked()
	return left == 0
}

// noteParked tells the log of the parked records.
func (w *world) noteParked(log *history.Log) {
	ever, _ := w.readParked()
	for _, o := range ever {
		log.AddParked(o.Topic, o.Partition, o.offset)
	}
	w.counts["entries and statuses in parked topics"] += int64(len(ever))
}
