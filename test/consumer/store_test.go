package consumer_test

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

// table is an OffsetStore, whose first calls fail.
type table struct {
	mu      sync.Mutex
	offsets map[troupe.TopicPartition]troupe.StoredOffset
	outages int
}

func (s *table) transact(work func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.outages--; s.outages >= 0 {
		return errBoom
	}
	work()
	return nil
}

func (s *table) Load(context.Context, []troupe.TopicPartition) (offsets map[troupe.TopicPartition]troupe.StoredOffset, err error) {
	err = s.transact(func() { offsets = maps.Clone(s.offsets) })
	return offsets, err
}

func (s *table) Save(_ context.Context, offsets map[troupe.TopicPartition]troupe.StoredOffset) error {
	return s.transact(func() {
		for tp, offset := range offsets {
			if old, ok := s.offsets[tp]; !ok || offset.Rewind || offset.Next > old.Next {
				s.offsets[tp] = offset
			}
		}
	})
}

func TestAnOffsetStoreReplacesKafkasCommits(t *testing.T) {
	r := fed(t, 2, 10)
	s := &table{offsets: map[troupe.TopicPartition]troupe.StoredOffset{r.TP(0): {Next: 6}}, outages: 2}
	cfg := r.Config()
	cfg.Commit.Store = s
	var sink rig.Sink
	m := r.Start(cfg, sink.Handler())
	m.CatchUp()
	equal(t, "handled", [][]int64{sink.Offsets(0), sink.Offsets(1)}, [][]int64{rig.Range(6, 10), rig.Range(0, 10)})
	is(t, m.Commit(t.Context()), nil)
	m.Pause()
	is(t, m.Seek(t.Context(), map[troupe.TopicPartition]int64{r.TP(1): 2}), nil)
	m.Close()
	equal(t, "stored", []int64{s.offsets[r.TP(0)].Next, s.offsets[r.TP(1)].Next}, []int64{10, 2})
	equal(t, "committed to Kafka", len(r.Offsets()), 0)
}

// slowTable is a table whose first Save is already on its way, so that its context cannot call it back.
type slowTable struct {
	table
	saves              atomic.Int32
	sent, land, landed chan struct{}
}

func (s *slowTable) Save(ctx context.Context, offsets map[troupe.TopicPartition]troupe.StoredOffset) error {
	if s.saves.Add(1) == 1 {
		defer close(s.landed)
		close(s.sent)
		<-s.land
	}
	return s.table.Save(ctx, offsets)
}

func TestASaveThatOutlivesItsCommitterDoesNotUndoASeek(t *testing.T) {
	r := fed(t, 1, 10)
	s := &slowTable{sent: make(chan struct{}), land: make(chan struct{}), landed: make(chan struct{})}
	s.offsets = map[troupe.TopicPartition]troupe.StoredOffset{r.TP(0): {Next: 6}}
	cfg := r.Config()
	cfg.Commit.Store, cfg.RequestTimeout = s, time.Second
	m := r.Start(cfg, new(rig.Sink).Handler())
	m.CatchUp()
	<-s.sent
	m.Pause()
	is(t, m.Seek(t.Context(), map[troupe.TopicPartition]int64{r.TP(0): 2}), nil)
	equal(t, "killed", m.Kill("consumer/committer"), true)
	m.Events.Wait(t, "the next commit's outcome", func([]telemetry.Event) bool {
		return len(rig.Events[telemetry.Committed](m))+len(rig.Events[telemetry.CommitFailed](m)) > 0
	})
	close(s.land)
	<-s.landed
	m.Close()
	equal(t, "stored", s.offsets[r.TP(0)].Next, 2)
}

func TestLastProcessedAdaptsAStoreOfLastOffsets(t *testing.T) {
	r := fed(t, 1, 10)
	s := &table{offsets: map[troupe.TopicPartition]troupe.StoredOffset{r.TP(0): {Next: 6}}}
	cfg := r.Config()
	cfg.Commit.Store = troupe.LastProcessed(s)
	var sink rig.Sink
	m := r.Start(cfg, sink.Handler())
	m.CatchUp()
	m.Close()
	equal(t, "handled", sink.Offsets(0), rig.Range(7, 10))
	equal(t, "stored", s.offsets[r.TP(0)].Next, 9)
}
