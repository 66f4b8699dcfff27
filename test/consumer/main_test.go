// Package consumer_test tests what a consumer does with its handler's answers, through the public API.
package consumer_test

import (
	"context"
	"errors"
	"iter"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errBoom = errors.New("boom")

// fed returns a rig whose partitions hold n records each. The test runs in parallel.
func fed(t *testing.T, partitions, n int) *rig.Rig {
	t.Parallel()
	r := rig.New(t, testcluster.New(t), partitions)
	r.Feed(n)
	return r
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

// keyed returns a rig whose partitions hold n records each. A record's key is its offset modulo keys.
func keyed(t *testing.T, partitions, n, keys int) *rig.Rig {
	t.Parallel()
	r := rig.New(t, testcluster.New(t), partitions)
	feedKeyed(r, n, keys)
	return r
}

func feedKeyed(r *rig.Rig, n, keys int) {
	var records []*kgo.Record
	for partition := range int32(r.Partitions) {
		for offset := range int64(n) {
			key := strconv.AppendInt(nil, offset%int64(keys), 10)
			records = append(records, &kgo.Record{Topic: r.Topic, Partition: partition, Key: key, Value: testcluster.Value(partition, offset)})
		}
	}
	r.Produce(records...)
}

// virtual runs a test on a fake clock, with partitions that hold n records each.
func virtual(t *testing.T, partitions, n int, test func(*testing.T, *rig.Rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, testcluster.Virtual(t), partitions)
		feedKeyed(r, n, n)
		test(t, r)
	})
}

// gate blocks its callers, whatever their context says, until it is opened or the test ends.
type gate struct {
	entered rig.Log[struct{}]
	opened  chan struct{}
	open    func()
}

func newGate(t *testing.T) *gate {
	g := &gate{opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	context.AfterFunc(t.Context(), g.open)
	return g
}

func (g *gate) pass() {
	g.entered.Add(struct{}{})
	<-g.opened
}

// judged hands the sink each record for which judge returns nil.
func judged(sink *rig.Sink, judge func(context.Context, troupe.Record) error) troupe.Handler {
	return troupe.Each(func(ctx context.Context, r troupe.Record) error {
		if err := judge(ctx, r); err != nil {
			return err
		}
		return sink.Handle(ctx, r)
	})
}

// failingAt judges the records at some offsets of partition 0 by fail, and passes all others.
func failingAt(fail func() error, offsets ...int64) func(context.Context, troupe.Record) error {
	return func(_ context.Context, r troupe.Record) error {
		if r.Partition == 0 && slices.Contains(offsets, r.Offset) {
			return fail()
		}
		return nil
	}
}

// allOrNothing is judged for batches: the sink gets only those in which every record passes.
func allOrNothing(sink *rig.Sink, judge func(context.Context, troupe.Record) error) troupe.Handler {
	return troupe.Batches(func(ctx context.Context, b troupe.Batch) error { return store(ctx, sink, b.All(), judge) })
}

func store(ctx context.Context, sink *rig.Sink, records iter.Seq[troupe.Record], judge func(context.Context, troupe.Record) error) error {
	for r := range records {
		if err := judge(ctx, r); err != nil {
			return err
		}
	}
	for r := range records {
		sink.Add(r)
	}
	return nil
}

func boom() error   { return errBoom }
func panics() error { panic(errBoom) }

func without(offsets []int64, left ...int64) []int64 {
	return slices.DeleteFunc(offsets, func(offset int64) bool { return slices.Contains(left, offset) })
}

func distinct(offsets []int64) []int64 { return slices.Compact(slices.Sorted(slices.Values(offsets))) }

func skipped(m *rig.Member) (offsets []int64) {
	for _, e := range rig.Events[telemetry.RecordSkipped](m) {
		offsets = append(offsets, e.Offset)
	}
	slices.Sort(offsets)
	return offsets
}

// stateOf returns the zero value for a partition that is not owned.
func stateOf(m *rig.Member, partition int32) telemetry.Partition {
	for _, p := range m.Snapshot().Partitions {
		if p.Partition == partition {
			return p
		}
	}
	return telemetry.Partition{}
}

func awaitState(t *testing.T, m *rig.Member, partition int32, state telemetry.PartitionState) {
	t.Helper()
	rig.Eventually(t, "the partition is "+string(state), func() bool { return stateOf(m, partition).State == state })
}

func awaitCommit(t *testing.T, m *rig.Member, partition int32, offset int64) {
	t.Helper()
	rig.Eventually(t, "offset "+strconv.FormatInt(offset, 10)+" is committed", func() bool {
		p := stateOf(m, partition)
		return p.State != "" && p.Committed == offset
	})
}

func stoppedAt(t *testing.T, m *rig.Member, offset int64, cause error) {
	t.Helper()
	err := m.Result()
	is(t, err, cause)
	if at, ok := errors.AsType[*troupe.RecordError](err); !ok || at.Offset != offset {
		t.Fatalf("got the error %v, want one at offset %d", err, offset)
	}
}
