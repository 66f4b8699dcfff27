// Package parking_test tests failure.then: park.
package parking_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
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
	"github.com/troupe-go/troupe/telemetry"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errBroken = errors.New("the tenant is broken")

// scene is a topic whose records count up within each key, and a downstream that refuses some keys.
type scene struct {
	*rig.Rig
	cfg troupe.Config

	mu      sync.Mutex
	sent    map[string]int
	broken  map[string]bool
	got     map[string][]int
	refused map[string][]int
}

func sceneOn(t testing.TB, c *testcluster.Cluster, partitions int) *scene {
	s := &scene{Rig: rig.New(t, c, partitions), sent: map[string]int{}, broken: map[string]bool{}, got: map[string][]int{}, refused: map[string][]int{}}
	s.cfg = s.Config()
	s.cfg.Failure.Then = troupe.Park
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

func key(n int) string { return "tenant-" + strconv.Itoa(n) }

// feed sends each of so many keys some more records, in turns. Key n is in partition n, modulo their number.
func (s *scene) feed(keys, each int) {
	var records []*kgo.Record
	s.mu.Lock()
	for range each {
		for n := range keys {
			records = append(records, &kgo.Record{Topic: s.Topic, Partition: int32(n % s.Partitions), Key: []byte(key(n)), Value: fmt.Append(nil, s.sent[key(n)])})
			s.sent[key(n)]++
		}
	}
	s.mu.Unlock()
	s.Produce(records...)
}

func (s *scene) setBroken(broken bool, keys ...int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, n := range keys {
		s.broken[key(n)] = broken
	}
}

func (s *scene) deliver(_ context.Context, r troupe.Record) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	n, _ := strconv.Atoi(string(r.Value))
	if s.broken[string(r.Key)] {
		s.refused[string(r.Key)] = append(s.refused[string(r.Key)], n)
		return errBroken
	}
	s.got[string(r.Key)] = append(s.got[string(r.Key)], n)
	return nil
}

// deliverAll names the record that fails.
func (s *scene) deliverAll(ctx context.Context, b troupe.Batch) error {
	for r := range b.All() {
		if err := s.deliver(ctx, r); err != nil {
			return troupe.FailedAt(r.Offset, err)
		}
	}
	return nil
}

// deliverAtomically takes all of the batches, or none.
func (s *scene) deliverAtomically(ctx context.Context, batches ...troupe.Batch) error {
	for _, b := range batches {
		for r := range b.All() {
			s.mu.Lock()
			broken := s.broken[string(r.Key)]
			s.mu.Unlock()
			if broken {
				return errBroken
			}
		}
	}
	for _, b := range batches {
		rig.Is(s.T, s.deliverAll(ctx, b), nil)
	}
	return nil
}

func (s *scene) delivered(n int) []int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.got[key(n)])
}

func upTo(first, end int) (numbers []int) {
	for n := first; n < end; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

// await waits until the keys that are not broken have had their last record.
func (s *scene) await() {
	s.T.Helper()
	rig.Eventually(s.T, "the last record of each healthy key", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		for key, sent := range s.sent {
			if !s.broken[key] && !slices.Contains(s.got[key], sent-1) {
				return false
			}
		}
		return true
	})
}

// exactly checks that the keys that are not broken have had each record once, in order, and the others none.
func (s *scene) exactly() {
	s.T.Helper()
	s.await()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(s.sent)) {
		want := upTo(0, s.sent[key])
		if s.broken[key] {
			want = nil
		}
		rig.Equal(s.T, key, s.got[key], want)
	}
}

func (s *scene) parkedTopic() string { return envelope.ParkedTopic(s.Group, s.Topic) }

// live returns the records of the parked topic that compaction would keep.
func (s *scene) live() map[string][]byte {
	live := map[string][]byte{}
	for _, r := range s.ReadAll(s.parkedTopic()) {
		live[string(r.Key)] = r.Value
		if r.Value == nil {
			delete(live, string(r.Key))
		}
	}
	return live
}

// awaitParked waits until a member has so many keys and records parked, and returns the keys.
func awaitParked(t testing.TB, m *rig.Member, keys, records int) (parked []telemetry.ParkedKey) {
	t.Helper()
	rig.Eventually(t, fmt.Sprintf("%d keys with %d records parked", keys, records), func() bool {
		parked = m.Parked()
		total := 0
		for _, k := range parked {
			total += k.Records
		}
		return len(parked) == keys && total == records
	})
	return parked
}

// later does a handler's work after its call has returned, and then acks.
func later[T troupe.Record | troupe.Batch](work func(context.Context, T) error) func(context.Context, T) error {
	return func(ctx context.Context, v T) error {
		ack := troupe.Defer(ctx)
		time.AfterFunc(time.Millisecond, func() { ack.Done(work(ctx, v)) })
		return nil
	}
}

// kinds has a way to deliver for each kind of handler.
var kinds = map[string]func(*scene) troupe.Handler{
	"each": func(s *scene) troupe.Handler { return troupe.Each(s.deliver) },
	"each by key": func(s *scene) troupe.Handler {
		s.cfg.Concurrency = 8
		return troupe.Each(s.deliver)
	},
	"each with reused buffers": func(s *scene) troupe.Handler {
		s.cfg.ReuseBuffers = true
		return troupe.Each(s.deliver)
	},
	"panics": func(s *scene) troupe.Handler {
		return troupe.Each(func(ctx context.Context, r troupe.Record) error {
			if err := s.deliver(ctx, r); err != nil {
				panic(err)
			}
			return nil
		})
	},
	"deferred acks": func(s *scene) troupe.Handler { return troupe.Each(later(s.deliver)) },
	"deferred acks by key": func(s *scene) troupe.Handler {
		s.cfg.Concurrency = 8
		return troupe.Each(later(s.deliver))
	},
	"deferred acks of batches": func(s *scene) troupe.Handler {
		s.cfg.MaxBatchRecords = 10
		return troupe.Batches(later(s.deliverAll))
	},
	"actors that ack when asked": func(s *scene) troupe.Handler {
		return troupe.Actors(func(p troupe.Partition) troupe.Actor {
			var held []func()
			flush := func(context.Context, bool) {
				for _, finish := range held {
					finish()
				}
				held = nil
			}
			return troupe.Actor{
				Record: func(ctx context.Context, r troupe.Record) error {
					ack := troupe.Defer(ctx)
					held = append(held, func() { ack.Done(s.deliver(ctx, r)) })
					if len(held) == 1 {
						p.After(10*time.Second, nil)
					}
					return nil
				},
				Flush: flush,
				Cast:  func(ctx context.Context, _ any) error { flush(ctx, false); return nil },
			}
		})
	},
	"batches": func(s *scene) troupe.Handler { return troupe.Batches(s.deliverAll) },
	"batches that blame no record, by key": func(s *scene) troupe.Handler {
		s.cfg.Concurrency = 4
		return troupe.Batches(func(ctx context.Context, b troupe.Batch) error { return s.deliverAtomically(ctx, b) })
	},
	"actors": func(s *scene) troupe.Handler {
		return troupe.Actors(func(troupe.Partition) troupe.Actor { return troupe.Actor{Record: s.deliver} })
	},
	"actors of batches": func(s *scene) troupe.Handler {
		return troupe.Actors(func(troupe.Partition) troupe.Actor { return troupe.Actor{Batch: s.deliverAll} })
	},
	"collect": func(s *scene) troupe.Handler {
		return troupe.Collect(troupe.Limits{Records: 100, Wait: time.Second}, func(ctx context.Context, c troupe.Collection) error {
			return s.deliverAtomically(ctx, c...)
		})
	},
}
