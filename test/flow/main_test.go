// Package flow_test tests rate limits, outages and changes of concurrency, through the public API and on virtual time.
package flow_test

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/pipeline"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/troupetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const topic = troupetest.DefaultTopic

var errDown = errors.New("the downstream is down")

func run(t *testing.T, test func(*testing.T, *troupetest.Cluster)) {
	t.Parallel()
	troupetest.Run(t, test)
}

// feed gives each partition n records, which take so many keys of its own in turn.
func feed(k *troupetest.Cluster, partitions, n, keys int) {
	k.CreateTopic(topic, int32(partitions))
	for p := range partitions {
		messages := make([]troupe.Message, n)
		for i := range messages {
			messages[i] = troupe.Message{Key: []byte(strconv.Itoa(p*keys + i%keys)), Value: []byte("v")}
		}
		k.Send(troupe.To(topic).Partition(int32(p)), messages...)
	}
}

func start(k *troupetest.Cluster, cfg troupe.Config, h troupe.Handler) *troupetest.Consumer {
	cfg.Logger = zap.NewNop()
	return k.Start(cfg, h)
}

// request is one use of the downstream.
type request struct {
	at      time.Time
	records []troupe.Record
	err     error
}

// downstream answers each request with the first error that answer has for its records.
type downstream struct {
	answer  func(troupe.Record) error
	latency time.Duration

	mu                   sync.Mutex
	requests             []request
	running, mostRunning int
}

func (d *downstream) send(records iter.Seq[troupe.Record]) error {
	r := request{at: time.Now(), records: slices.Collect(records)}
	for _, record := range r.records {
		if d.answer != nil && r.err == nil {
			r.err = d.answer(record)
		}
	}
	d.mu.Lock()
	d.requests = append(d.requests, r)
	d.running++
	d.mostRunning = max(d.mostRunning, d.running)
	d.mu.Unlock()
	time.Sleep(d.latency)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.running--
	return r.err
}

func (d *downstream) record(_ context.Context, r troupe.Record) error {
	return d.send(slices.Values([]troupe.Record{r}))
}

func (d *downstream) batch(_ context.Context, b troupe.Batch) error { return d.send(b.All()) }

func (d *downstream) all() []request {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.requests)
}

// between returns the requests from one time until before another.
func (d *downstream) between(from, to time.Time) []request {
	return slices.DeleteFunc(d.all(), func(r request) bool { return r.at.Before(from) || !r.at.Before(to) })
}

// peak returns the most requests that have run at once since its last call.
func (d *downstream) peak() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	most := d.mostRunning
	d.mostRunning = 0
	return most
}

// tookOnceInOrder fails the test unless so many records have succeeded, each once and after the earlier ones of its key.
func (d *downstream) tookOnceInOrder(t *testing.T, want int) {
	t.Helper()
	next, took := map[string]int64{}, 0
	for _, r := range d.all() {
		for _, record := range r.records {
			if r.err != nil {
				continue
			}
			if key := string(record.Key); record.Offset < next[key] {
				t.Fatalf("key %s had offset %d after %d", key, record.Offset, next[key]-1)
			}
			next[string(record.Key)] = record.Offset + 1
			took++
		}
	}
	rig.Equal(t, "records taken", took, want)
}

func count(requests []request) (records int) {
	for _, r := range requests {
		records += len(r.records)
	}
	return records
}

func within[T int | time.Duration](t *testing.T, what string, got, least, most T) {
	t.Helper()
	if got < least || got > most {
		t.Fatalf("%s: got %v, want from %v to %v", what, got, least, most)
	}
}

// downFor answers with err, for so long from now.
func downFor(while time.Duration, err error) func(troupe.Record) error {
	began := time.Now()
	return func(troupe.Record) error {
		if time.Since(began) < while {
			return err
		}
		return nil
	}
}

// kind is one way to put a handler in front of a downstream.
type kind struct {
	concurrency int
	handler     func(*testing.T, *troupetest.Cluster, *downstream) troupe.Handler
}

func each(_ *testing.T, _ *troupetest.Cluster, d *downstream) troupe.Handler {
	return troupe.Each(d.record)
}

func batches(_ *testing.T, _ *troupetest.Cluster, d *downstream) troupe.Handler {
	return troupe.Batches(d.batch)
}

var kinds = map[string]kind{
	"Each": {1, each}, "Each by key": {8, each}, "Batches": {1, batches}, "Batches by key": {4, batches},
	"Actors": {1, func(_ *testing.T, _ *troupetest.Cluster, d *downstream) troupe.Handler {
		return troupe.Actors(func(troupe.Partition) troupe.Actor { return troupe.Actor{Record: d.record} })
	}},
	"Collect": {1, func(_ *testing.T, _ *troupetest.Cluster, d *downstream) troupe.Handler {
		return troupe.Collect(troupe.Limits{Records: 4, Wait: 10 * time.Millisecond}, func(_ context.Context, c troupe.Collection) error {
			return d.send(c.All())
		})
	}},
	"Defer": {8, func(t *testing.T, _ *troupetest.Cluster, d *downstream) troupe.Handler {
		var sending sync.WaitGroup
		t.Cleanup(sending.Wait)
		return troupe.Each(func(ctx context.Context, r troupe.Record) error {
			ack := troupe.Defer(ctx)
			sending.Go(func() { ack.Done(d.record(ctx, r)) })
			return nil
		})
	}},
	"a pipeline": {1, func(t *testing.T, k *troupetest.Cluster, d *downstream) troupe.Handler {
		k.Feed("out") // which creates it, unless an earlier consumer has
		sink := pipeline.Sink[[]byte]{Topic: "out", Values: serde.Bytes()}
		sink.Route = func(ctx context.Context, r serde.Record[[]byte], _ *pipeline.Output[[]byte]) error {
			return d.record(ctx, r.Record)
		}
		h, err := pipeline.To(pipeline.From(serde.Bytes()), sink).Handler(t.Context())
		rig.Is(t, err, nil)
		return h
	}},
}

// kindTest is a test that starts a consumer with the rest of its config.
type kindTest func(t *testing.T, k *troupetest.Cluster, d *downstream, start func(troupe.Config) *troupetest.Consumer)

func (h kind) run(t *testing.T, test kindTest) {
	run(t, func(t *testing.T, k *troupetest.Cluster) {
		d := new(downstream)
		test(t, k, d, func(cfg troupe.Config) *troupetest.Consumer {
			cfg.Concurrency = h.concurrency
			return start(k, cfg, h.handler(t, k, d))
		})
	})
}

func forEachKind(t *testing.T, test kindTest) {
	for name, kind := range kinds {
		t.Run(name, func(t *testing.T) { kind.run(t, test) })
	}
}
