// Package deadletter_test tests retry topics, dead letters and their replay.
package deadletter_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/deadletter"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
)

func TestMain(m *testing.M) {
	if orders := os.Getenv(victimVariable); orders != "" {
		victim(orders)
		return
	}
	goleak.VerifyTestMain(m)
}

var errBoom = errors.New("boom")

// scene is a rig whose handler fails on the chosen records until it is fixed.
type scene struct {
	*rig.Rig
	cfg   troupe.Config
	sink  rig.Sink
	fixed atomic.Bool
}

func newScene(t *testing.T, partitions int) *scene {
	s := sceneOn(t, testcluster.New(t), partitions)
	t.Parallel()
	return s
}

func sceneOn(t testing.TB, c *testcluster.Cluster, partitions int) *scene {
	s := &scene{Rig: rig.New(t, c, partitions)}
	s.cfg = s.Config()
	s.cfg.Failure.Attempts, s.cfg.Failure.Then, s.cfg.Fetch.MaxWait = 2, troupe.DeadLetter, 50*time.Millisecond
	if c.Fake == nil {
		t.Cleanup(func() {
			for _, topic := range s.made() {
				c.DeleteTopic(topic)
			}
		})
	}
	return s
}

// made lists the topics that are named after the group.
func (s *scene) made() (topics []string) {
	ctx := context.Background()
	client, err := troupe.Connect(ctx, s.Config())
	rig.Is(s.T, err, nil)
	defer client.Close(ctx)
	view, err := client.Metadata(ctx)
	rig.Is(s.T, err, nil)
	for name := range view.Topics {
		if strings.HasPrefix(name, s.Group) {
			topics = append(topics, name)
		}
	}
	slices.Sort(topics)
	return topics
}

func (s *scene) dlq() string             { return envelope.DeadLetterTopic(s.cfg.Group) }
func (s *scene) retryTopic(n int) string { return envelope.RetryTopic(s.cfg.Group, s.Topic, n) }

func (s *scene) failing(offsets ...int64) troupe.Handler {
	return troupe.Each(func(ctx context.Context, r troupe.Record) error {
		if slices.Contains(offsets, r.Offset) && !s.fixed.Load() {
			return errBoom
		}
		return s.sink.Handle(ctx, r)
	})
}

// failingBatches blames no record.
func (s *scene) failingBatches(offsets ...int64) func(context.Context, troupe.Batch) error {
	return func(_ context.Context, b troupe.Batch) error {
		records := slices.Collect(b.All())
		if !s.fixed.Load() && slices.ContainsFunc(records, func(r troupe.Record) bool { return slices.Contains(offsets, r.Offset) }) {
			return errBoom
		}
		for _, r := range records {
			s.sink.Add(r)
		}
		return nil
	}
}

func (s *scene) store() *deadletter.Store { return s.storeWith(deadletter.Options{}) }

func (s *scene) storeWith(options deadletter.Options) *deadletter.Store {
	store, err := deadletter.Open(context.Background(), s.cfg, options)
	rig.Is(s.T, err, nil)
	s.T.Cleanup(func() { rig.Is(s.T, store.Close(context.Background()), nil) })
	return store
}

func list(t testing.TB, store *deadletter.Store, f deadletter.Filter) (entries []deadletter.Entry) {
	t.Helper()
	for e, err := range store.Entries(t.Context(), f) {
		rig.Is(t, err, nil)
		entries = append(entries, e)
	}
	return entries
}

// open lists the source offsets of the open entries, sorted.
func open(t testing.TB, store *deadletter.Store, f deadletter.Filter) (offsets []int64) {
	t.Helper()
	for _, e := range list(t, store, f) {
		offsets = append(offsets, e.Offset)
	}
	slices.Sort(offsets)
	return offsets
}

func replayAll(t testing.TB, store *deadletter.Store, want int) {
	t.Helper()
	result, err := store.Replay(t.Context(), all)
	rig.Is(t, err, nil)
	rig.Equal(t, "replayed", result, deadletter.Result{Closed: want})
}

var all deadletter.Filter

func sorted(offsets []int64) []int64 { return slices.Sorted(slices.Values(offsets)) }

// sameRecord compares all but the leader epoch, which an entry does not keep.
func sameRecord(t testing.TB, got, want troupe.Record) {
	t.Helper()
	got.LeaderEpoch = want.LeaderEpoch
	rig.Equal(t, "record", got, want)
}
