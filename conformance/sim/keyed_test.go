package sim_test

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/conformance/history"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/keyed"
	"github.com/troupe-go/troupe/keyed/store"
	"github.com/troupe-go/troupe/serde"
)

const (
	actorName = "actor"
	// joined is the actor's second topic, and timerOutput where its timers emit.
	joined      = "joined"
	timerOutput = "timers"
	// timerDelay is how long after its record's timestamp a timer is due.
	timerDelay = 1200 * time.Millisecond
)

var stateTopic = envelope.StateTopic(group, actorName)

// keyedTwists are the twists of a run whose handler is a keyed actor. Compaction is not among them: kfake lets an
// open transaction supersede committed records, and removes the markers of aborted ones.
type keyedTwists struct {
	Joined bool
	// KeptStores has a store outlive its process, as a disk does. A store may also lag, and be found corrupt.
	KeptStores, SlowStores, CorruptStores bool
}

func (p plan) keyed() bool { return p.Handler == "keyed" }

// makeKeyed replaces a plan's handler with a keyed actor, and adds the twists that go with one.
func (p *plan) makeKeyed(d *dice) {
	p.Handler, p.Output, p.Deferred, p.RetryTopic = "keyed", "exactly once", false, d.oneIn(5)
	if p.Then == troupe.Skip {
		p.Then = troupe.DeadLetter
	}
	p.stir(d)
	p.twistKeys(d)
	// A keyed actor refuses seeks. A pretended truncation would bring the same records back as new ones, and under a
	// tight limit kfake would hide the state topic's aborted transactions.
	p.Seeks, p.Truncations, p.Tight = false, false, false
	p.keyedTwists = keyedTwists{Joined: d.oneIn(3), KeptStores: d.oneIn(2), SlowStores: d.oneIn(3), CorruptStores: d.oneIn(5) && !p.faultless()}
}

// topics returns those that the handler reads.
func (p plan) topics() []string {
	if p.Joined {
		return []string{input, joined}
	}
	return []string{input}
}

// A keyed actor's key is one of inputKeys, and then the digit of its partition.
func placeByDigit(_ string, m troupe.Message, _ int32) int32 { return int32(m.Key[1] - '0') }

// keepsSessions tells the two kinds of key apart. One has a single timer, which each record renews, and which emits
// the state and deletes it. The other keeps its state, and has a timer for each record.
func keepsSessions(key []byte) bool { return key[0] < inputKeys[2] }

// counted is one record in a key's state.
type counted struct {
	Origin  string
	Stamped time.Time
	// Call is unique, so that a call which was not committed can be told from the one that was.
	Call int64
}

// firing is a timer's output.
type firing struct {
	Name    string
	At      time.Time
	Session []counted
}

type key = keyed.Key[[]counted]

// keyedState is what a run knows of its keyed actors.
type keyedState struct {
	calls  atomic.Int64
	stores map[string]store.Store

	// reads has what Get has returned for each key.
	reads map[string][][]counted
}

func (m *member) keyedHandler() troupe.Handler {
	w, slot := m.w, m.name[:1]
	if w.stores[slot] == nil || !w.KeptStores || m.dice.oneIn(5) {
		w.stores[slot] = store.Memory(store.DefaultMemoryLimit)
	}
	m.actors = keyed.New(actorName, serde.JSON[[]counted](), keyed.Actor[[]counted]{Record: m.countRecord, Timer: m.fire},
		keyed.WithStore(shakyStore{w.stores[slot], m}), keyed.WithPartitioner(placeByDigit))
	return m.actors.Handler()
}

// countRecord changes the key first, so that a call which goes wrong has something to undo.
func (m *member) countRecord(ctx context.Context, k *key, r troupe.Record) error {
	name := string(originOf(r).encode())
	k.State = append(k.State, counted{name, r.Timestamp, m.w.calls.Add(1)})
	if keepsSessions(k.Key) {
		name = "idle"
	}
	k.SetTimer(name, r.Timestamp.Add(timerDelay))
	if r.Topic == input {
		return m.handle(ctx, []troupe.Record{r})
	}
	return m.stumble(ctx, r, "calls for the joined topic")
}

func (m *member) fire(ctx context.Context, k *key, name string) error {
	f := firing{Name: name, At: time.Now()}
	if keepsSessions(k.Key) {
		f.Session = k.State
		k.Delete()
	}
	m.w.remark(m.name, func() string { return fmt.Sprintf("fires timer %s of %s", name, m.w.encode(f)) })
	if err := k.Emit(troupe.To(timerOutput), troupe.Message{Key: k.Key, Value: m.w.encode(f)}); err != nil {
		return err
	}
	return m.stumble(ctx, troupe.Record{Key: k.Key}, "calls of timers")
}

// stumble is the body of the calls that the history does not follow. A timer's record has only a key.
func (m *member) stumble(ctx context.Context, r troupe.Record, what string) error {
	w := m.w
	w.count(what)
	if !sleep(ctx, m.dice.upTo(pick(m.dice, time.Millisecond, 60*time.Millisecond))) {
		return ctx.Err()
	}
	if time.Now().UnixNano() < w.downUntil.Load() {
		return troupe.Outage(0, errPlanned)
	}
	if !w.broken(r) && !m.misbehaves(12) {
		return nil
	}
	w.count(what + " that went wrong")
	w.mark(originOf(r), blamed)
	if !w.Handlers {
		return errPlanned
	}
	switch m.dice.n(10) {
	case 0:
		m.crashes()
		panic(errPlanned)
	case 1:
		m.crashes()
		runtime.Goexit()
	case 2:
		w.write(history.Event{Kind: history.Fault, Member: m.name, Note: "a call hangs"})
		time.Sleep(m.dice.upTo(longestHang))
		return nil
	case 3:
		return troupe.RetryAfter(m.dice.upTo(1500*time.Millisecond), errPlanned)
	}
	return errPlanned
}

// shakyStore lags, and reports corruption, as the twists allow.
type shakyStore struct {
	store.Store
	m *member
}

type shakyPartition struct {
	store.Partition
	m *member
}

func (s shakyStore) Open(topic string, partition int32) (store.Partition, error) {
	p, err := s.Store.Open(topic, partition)
	if err == nil && p.Mark() != nil {
		s.m.w.count("stores that only had to catch up")
	}
	return shakyPartition{p, s.m}, err
}

func (p shakyPartition) Apply(changes []store.Change, mark []byte) error {
	if p.m.strays(p.m.w.SlowStores, 3) {
		time.Sleep(p.m.twistDice.upTo(900 * time.Millisecond))
	}
	return p.Partition.Apply(changes, mark)
}

func (p shakyPartition) Get(key []byte) ([]byte, error) {
	if p.m.strays(p.m.w.CorruptStores, 30) {
		p.m.w.count("stores found corrupt")
		p.m.w.write(history.Event{Kind: history.Fault, Member: p.m.name, Note: "a store is corrupt"})
		return nil, store.ErrCorrupt
	}
	return p.Partition.Get(key)
}

// getKeys asks members for keys, until the calm.
func (w *world) getKeys() {
	for d := newDice(w.seed, readerStream); sleep(w.storming, d.upTo(400*time.Millisecond)); {
		m, key := w.members[d.n(slots)].Load(), []byte{inputKeys[d.n(len(inputKeys))], byte('0' + d.n(w.Partitions))}
		if !m.running() {
			continue
		}
		ctx, cancel := context.WithTimeout(context.Background(), 300*time.Millisecond)
		state, found, err := m.actors.Get(ctx, key)
		cancel()
		if found && err == nil {
			w.count("reads of state")
			w.reads[string(key)] = append(w.reads[string(key)], state)
		}
	}
}
