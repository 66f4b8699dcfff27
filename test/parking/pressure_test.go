package parking_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
)

var pressureSeeds = flag.Uint64("pressure.seeds", 20, "how many seeds the test of memory pressure runs")

// stallEnds is when the brokers take writes again.
const stallEnds = 8 * time.Second

// pressure is a load of several times the memory limit, and the ways in which its keys fail at first.
type pressure struct {
	Partitions, BatchBytes, RecordBytes, Keys, Concurrency, OutputBytes, BufferKiB int
	// BrokenEvery chooses the keys that fail.
	BrokenEvery, Attempts int
	Handler               string
	// Release, unless empty, is what an operator does with the parked keys, while Obstacle keeps them from their tries.
	Release  troupe.Action
	Obstacle string
	// JoinAfter, unless zero, is when a second member starts.
	Wait, AckAfter, JoinAfter time.Duration
	// RetryTopic takes the place of parking. Restarts replaces a member once the broken keys are set aside.
	Snappy, RetryTopic, OutputStalls, ExactlyOnce, Restarts, Pauses, Slow bool
}

func oneOf[T comparable](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func drawPressure(seed uint64) pressure {
	rng := rand.New(rand.NewPCG(seed, 0))
	coin := func() bool { return rng.IntN(2) == 0 }
	rarely := func() bool { return rng.IntN(2) == 0 && coin() }
	p := pressure{
		Partitions: oneOf(rng, 1, 1, 3, 6), BatchBytes: (50 + rng.IntN(850)) << 10, RecordBytes: oneOf(rng, 4<<10, 20<<10, 100<<10, 300<<10),
		Keys: oneOf(rng, 2, 4, 40, 200), Concurrency: oneOf(rng, 1, 4), OutputBytes: oneOf(rng, 0, 1<<10, 8<<10),
		BrokenEvery: oneOf(rng, 1, 2, 1<<20), Attempts: oneOf(rng, 1, 1, 2), Handler: oneOf(rng, "each", "acks", "batches", "actors", "collect"),
		Wait: oneOf(rng, 500*time.Millisecond, 3*time.Second), AckAfter: oneOf(rng, time.Millisecond, 50*time.Millisecond),
		JoinAfter: oneOf(rng, 0, 0, 2*time.Second, stallEnds+500*time.Millisecond),
		Snappy:    coin(), RetryTopic: rarely(), OutputStalls: rarely(), ExactlyOnce: coin(), Restarts: coin(),
		Release: oneOf(rng, "", "", troupe.Skip, troupe.DeadLetter), Obstacle: oneOf(rng, "", "pause", "rate"),
		Pauses: coin(), Slow: coin(), BufferKiB: oneOf(rng, 256, 1024, 8192),
	}
	if p.RetryTopic || p.Keys > 4 {
		p.Attempts = 1 // or the partition may wait for each record
	}
	p.BufferKiB = max(p.BufferKiB, 2*p.RecordBytes>>10)
	if p.Handler == "collect" {
		p.Keys, p.Wait = min(p.Keys, 8), 500*time.Millisecond // a failed flush is followed by a backoff
		p.RecordBytes = max(p.RecordBytes, 100<<10)
		p.BufferKiB = max(p.BufferKiB, 256)
		p.OutputBytes = 0
	}
	if p.Handler == "collect" || p.Handler == "actors" {
		p.Concurrency = 1
	}
	return p
}

// fill gives each partition three batches, and returns its number of records.
func (p pressure) fill(s *scene) (records int) {
	codec := kgo.NoCompression()
	if p.Snappy {
		codec = kgo.SnappyCompression()
	}
	client := s.Client(kgo.ManualFlushing(), kgo.ProducerBatchCompression(codec))
	defer client.Close()
	value := make([]byte, p.RecordBytes)
	if !p.Snappy {
		_, _ = rand.NewChaCha8([32]byte{}).Read(value) // so that Troupe's own topics are large too
	}
	for range 3 {
		for range max(1, p.BatchBytes/p.RecordBytes) {
			for partition := range int32(p.Partitions) {
				client.Produce(s.T.Context(), &kgo.Record{Topic: s.Topic, Partition: partition, Key: []byte(strconv.Itoa(records % p.Keys)), Value: value}, nil)
			}
			records++
		}
		rig.Is(s.T, client.Flush(s.T.Context()), nil)
	}
	return records
}

type place struct {
	partition int32
	offset    int64
}

// downstream refuses the broken keys of a pressure until it is mended, and checks the order of what it takes.
type downstream struct {
	pressure
	t      *testing.T
	out    string
	mended atomic.Bool
	calls  atomic.Int64

	mu    sync.Mutex
	taken map[place]bool
}

func (d *downstream) refuses(r troupe.Record) bool {
	d.calls.Add(1)
	return !d.mended.Load() && d.breaks(int(r.Offset))
}

func (p pressure) breaks(offset int) bool { return offset%p.Keys%p.BrokenEvery == 0 }

func (d *downstream) take(ctx context.Context, r troupe.Record) error {
	if d.Slow && r.Offset%64 < 2 && troupe.Retries(ctx) < 2 {
		time.Sleep(450 * time.Millisecond) // long enough to lose its memory
	}
	if d.refuses(r) {
		return errBroken
	}
	d.mu.Lock()
	if before := r.Offset - int64(d.Keys); before >= 0 && !d.RetryTopic && !d.taken[place{r.Partition, before}] {
		d.t.Errorf("in partition %d, record %d has overtaken %d", r.Partition, r.Offset, before)
	}
	d.taken[place{r.Partition, r.Offset}] = true
	d.mu.Unlock()
	if d.OutputBytes == 0 {
		return nil
	}
	return troupe.Emit(ctx, r, troupe.To(d.out), troupe.Message{Value: make([]byte, d.OutputBytes)})
}

func (d *downstream) takeAll(ctx context.Context, b troupe.Batch) error {
	for r := range b.All() {
		if err := d.take(ctx, r); err != nil {
			return troupe.FailedAt(r.Offset, err)
		}
	}
	return nil
}

func (d *downstream) count() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.taken)
}

func (d *downstream) handler() troupe.Handler {
	switch d.Handler {
	case "acks":
		return troupe.Each(func(ctx context.Context, r troupe.Record) error {
			err := d.take(ctx, r)
			if r.Offset%16 == 0 {
				ack := troupe.Defer(ctx)
				time.AfterFunc(d.AckAfter, func() { ack.Done(err) })
				return nil
			}
			return err
		})
	case "batches":
		return troupe.Batches(d.takeAll)
	case "actors":
		return troupe.Actors(func(troupe.Partition) troupe.Actor { return troupe.Actor{Record: d.take} })
	case "collect":
		return troupe.Collect(troupe.Limits{Records: 100, Wait: d.AckAfter}, func(ctx context.Context, c troupe.Collection) error {
			for _, b := range c {
				if err := d.takeAll(ctx, b); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return troupe.Each(d.take)
}

// refuseLoops fails the test if fetch follows fetch with no call between, while no time passes.
func refuseLoops(s *scene, calls *atomic.Int64) {
	var last time.Time
	var lastCalls, repeats int64
	s.Fake.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		s.Fake.KeepControl()
		if now, n := time.Now(), calls.Load(); now.After(last) || n > lastCalls {
			last, lastCalls, repeats = now, n, 0
		}
		if repeats++; repeats >= 200 {
			s.T.Error("the same records are fetched again and again")
			s.Fake.SleepControl(func() { time.Sleep(10 * time.Second) })
		}
		return nil, nil, false
	})
}

func TestBrokenKeysUnderMemoryPressureNeitherStallNorLoop(t *testing.T) {
	for seed := range *pressureSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			p := drawPressure(seed)
			t.Logf("%+v", p)
			virtual(t, p.Partitions, p.run)
		})
	}
}

func (p pressure) run(t *testing.T, s *scene) {
	each := p.fill(s)
	records, healthy := each*p.Partitions, 0
	for offset := range each {
		if !p.breaks(offset) {
			healthy += p.Partitions
		}
	}
	d := &downstream{pressure: p, t: t, out: s.Cluster.Topic(1), taken: map[place]bool{}}
	cfg := s.cfg
	cfg.Concurrency, cfg.Logger, cfg.MemoryLimit, cfg.Producer.BufferLimit = p.Concurrency, zap.NewNop(), troupe.MiB, troupe.Size(p.BufferKiB)*troupe.KiB
	cfg.Failure.Attempts, cfg.Failure.Backoff = p.Attempts, troupe.Backoff{Min: p.Wait, Max: p.Wait}
	if p.RetryTopic {
		cfg.Failure.Then, cfg.Failure.RetryDelays = troupe.Hold, []time.Duration{p.Wait, 2 * p.Wait}
	}
	if p.OutputStalls {
		stall := s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicas, Count: -1})
		time.AfterFunc(stallEnds, stall.Remove)
	}
	refuseLoops(s, &d.calls)
	var members []*rig.Member
	join := func() {
		if p.ExactlyOnce {
			cfg.Producer.TransactionalID = s.Name("txn")
		}
		members = append(members, s.Start(cfg, d.handler()))
	}
	join()
	for i := 0; p.Pauses && i < 3; i++ {
		time.Sleep(p.Wait / 2)
		members[0].Pause()
		time.Sleep(p.Wait / 2)
		members[0].Resume()
	}
	if p.JoinAfter > 0 {
		time.Sleep(p.JoinAfter)
		join()
	}
	defer func() {
		if t.Failed() {
			t.Logf("%d of %d records were taken", d.count(), records)
			for _, m := range members {
				state, _ := json.Marshal(m.Snapshot().Partitions)
				t.Logf("%s", state)
			}
		}
	}()
	ends := s.Ends(s.Topic)
	rig.Eventually(t, "the healthy keys are done", func() bool { return d.count() == healthy })
	rig.Eventually(t, "all is committed", func() bool { return maps.Equal(s.Offsets(), ends) })
	time.Sleep(p.Wait)
	if p.Restarts {
		members[0].Close()
		members = members[1:]
		join()
		time.Sleep(p.Wait)
	}
	if p.Release == "" || p.RetryTopic {
		d.mended.Store(true)
	} else {
		records = healthy
		d.release(members)
	}
	rig.Eventually(t, "every record is taken", func() bool { return d.count() == records })
	for _, m := range members {
		awaitParked(t, m, 0, 0)
	}
	for _, m := range members {
		m.Close()
	}
	if p.ExactlyOnce && p.OutputBytes > 0 {
		rig.Equal(t, "outputs", len(s.ReadAll(d.out)), records)
	}
}

// release gives up on every parked key, the newest first.
func (d *downstream) release(members []*rig.Member) {
	t, p := d.t, d.pressure
	for _, m := range members {
		switch p.Obstacle {
		case "pause":
			m.Pause()
		case "rate":
			rig.Is(t, m.SetRateLimit("1/h"), nil)
		}
	}
	time.Sleep(2 * p.Wait)
	for _, m := range members {
		for _, k := range slices.Backward(m.Parked()) {
			ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
			rig.Is(t, m.ReleaseParked(ctx, k.TopicPartition, k.Offset, p.Release), nil)
			cancel()
			d.calls.Add(1) // its fetches were no loop
		}
	}
}
