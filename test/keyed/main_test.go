// Package keyed_test tests keyed actors.
package keyed_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/keyed"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/telemetry"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errBroken = errors.New("the key is broken")

// total is a key's state. Seen is there to be changed in place by a call that then fails.
type total struct {
	Count int
	Seen  map[string]int
}

type (
	key    = keyed.Key[total]
	actor  = keyed.Actor[total]
	totals = keyed.Actors[total]
)

// scene is a topic whose records count up within each key, and an actor that counts them.
type scene struct {
	*rig.Rig
	cfg troupe.Config
	// out is a topic for output.
	out string

	mu     sync.Mutex
	sent   map[string]int
	broken map[string]bool
}

func sceneOn(t testing.TB, c *testcluster.Cluster, partitions int) *scene {
	s := &scene{Rig: rig.New(t, c, partitions), out: c.Topic(1), sent: map[string]int{}, broken: map[string]bool{}}
	s.cfg = s.Config()
	return s
}

// virtual runs a test in virtual time, with the default intervals and backoffs.
func virtual(t *testing.T, partitions int, test func(*testing.T, *scene)) {
	synctest.Test(t, func(t *testing.T) {
		s := sceneOn(t, testcluster.Virtual(t), partitions)
		s.cfg.Failure.Backoff, s.cfg.Commit, s.cfg.Restart = troupe.Backoff{}, troupe.CommitConfig{}, troupe.RestartConfig{}
		s.cfg.MetadataInterval, s.cfg.Membership.HeartbeatInterval = 0, 0
		test(t, s)
	})
}

func name(n int) string { return "customer-" + strconv.Itoa(n) }

func (s *scene) stateTopic() string { return envelope.StateTopic(s.Group, "totals") }

func (s *scene) record(topic, key string, value []byte) *kgo.Record {
	return &kgo.Record{Topic: topic, Partition: troupe.PartitionFor([]byte(key), int32(s.Partitions)), Key: []byte(key), Value: value}
}

// feed sends each of so many keys some more records, in turns.
func (s *scene) feed(keys, each int) { s.feedTo(s.Topic, keys, each) }

func (s *scene) feedTo(topic string, keys, each int) {
	var records []*kgo.Record
	s.mu.Lock()
	for range each {
		for n := range keys {
			records = append(records, s.record(topic, name(n), fmt.Append(nil, s.sent[name(n)])))
			s.sent[name(n)]++
		}
	}
	s.mu.Unlock()
	s.Produce(records...)
}

func (s *scene) setBroken(n int, broken bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broken[name(n)] = broken
}

func (s *scene) isBroken(key []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.broken[string(key)]
}

// count changes the key and emits, and only then fails if the key is broken.
func (s *scene) count(_ context.Context, k *key, r troupe.Record) error {
	if k.State.Seen == nil {
		k.State.Seen = map[string]int{}
	}
	k.State.Count++
	k.State.Seen[r.Topic]++
	if err := k.Emit(troupe.To(s.out), troupe.Message{Key: k.Key, Value: r.Value}); err != nil {
		return err
	}
	if s.isBroken(k.Key) {
		return errBroken
	}
	return nil
}

func newTotals(a actor, options ...keyed.Option) *totals {
	return keyed.New("totals", serde.JSON[total](), a, options...)
}

// start runs a member with actors of its own, as another process would have.
func (s *scene) start(a actor, options ...keyed.Option) (*totals, *rig.Member) {
	s.T.Helper()
	actors := newTotals(a, options...)
	return actors, s.Start(s.cfg, actors.Handler())
}

func (s *scene) counter(options ...keyed.Option) (*totals, *rig.Member) {
	s.T.Helper()
	return s.start(actor{Record: s.count}, options...)
}

func (s *scene) counts(all ...*totals) map[string]int {
	s.T.Helper()
	counts := map[string]int{}
	for _, actors := range all {
		for e, err := range actors.Scan(s.T.Context()) {
			if _, twice := counts[string(e.Key)]; err != nil || twice {
				s.T.Fatalf("scanning %q: %v, or it was there twice", e.Key, err)
			}
			counts[string(e.Key)] = e.State.Count
			seen := 0
			for _, n := range e.State.Seen {
				seen += n
			}
			rig.Equal(s.T, "the records that "+string(e.Key)+" has seen", seen, e.State.Count)
		}
	}
	return counts
}

// exact checks that the state and the output have each record once.
func (s *scene) exact(all ...*totals) {
	s.T.Helper()
	rig.Equal(s.T, "the totals", s.counts(all...), s.sent)
	outputs, once := map[string]int{}, map[string]bool{}
	for _, r := range s.ReadAll(s.out) {
		outputs[string(r.Key)]++
		once[string(r.Key)+"/"+string(r.Value)] = true
	}
	rig.Equal(s.T, "the outputs", outputs, s.sent)
	records := 0
	for _, n := range s.sent {
		records += n
	}
	rig.Equal(s.T, "the different outputs", len(once), records)
}

// inOrder checks that each key's output counts up.
func (s *scene) inOrder() {
	s.T.Helper()
	next := map[string]int{}
	for _, r := range s.ReadAll(s.out) {
		rig.Equal(s.T, "the next output of "+string(r.Key), string(r.Value), strconv.Itoa(next[string(r.Key)]))
		next[string(r.Key)]++
	}
}

// passTime lets virtual time pass.
func passTime(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func restored(m *rig.Member) (records int64) {
	for _, e := range rig.Events[telemetry.StateRestored](m) {
		records += e.Records
	}
	return records
}

// awaitHold returns the error of the member's first hold, once the snapshot shows it.
func awaitHold(t *testing.T, m *rig.Member) string {
	t.Helper()
	e := rig.Await[telemetry.PartitionHeld](m, 1)
	for _, p := range m.Snapshot().Partitions {
		if p.TopicPartition == e.TopicPartition && (p.State != telemetry.Held || p.Failure.Error != e.Err.Error()) {
			t.Fatalf("the snapshot has %+v for the hold %v", p, e.Err)
		}
	}
	return e.Err.Error()
}
