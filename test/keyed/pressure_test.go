package keyed_test

import (
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/keyed"
	"github.com/troupe-go/troupe/serde"
)

var pressureSeeds = flag.Uint64("pressure.seeds", 12, "how many seeds the test of memory pressure runs")

// mendedAfter is when the faults of a pressure end.
const mendedAfter = 15 * time.Second

// pressure is a load of several times the limits on memory, and what goes wrong at first.
type pressure struct {
	Partitions, Topics, BatchBytes, RecordBytes, Keys, Concurrency, StateBytes, OutputBytes int
	// FailEvery chooses records by their offset. Zero chooses none.
	FailEvery                                                                 int64
	Then                                                                      troupe.Action
	Backoff, TimerAfter, StoreTakes                                           time.Duration
	Snappy, AbortedInput, Retries, TimersFail, OutputStalls, HandOver, Panics bool
}

// ledger is a key's state under pressure.
type ledger struct {
	Records, Timers int
	Padding         string
}

func oneOf[T int | int64 | time.Duration | troupe.Action](rng *rand.Rand, choices ...T) T {
	return choices[rng.IntN(len(choices))]
}

func drawPressure(seed uint64) pressure {
	rng := rand.New(rand.NewPCG(seed, 0))
	oneIn := func(n int) bool { return rng.IntN(n) == 0 }
	p := pressure{
		Partitions: oneOf(rng, 1, 2, 3), Topics: oneOf(rng, 1, 2), BatchBytes: (50 + rng.IntN(450)) << 10, RecordBytes: oneOf(rng, 2<<10, 16<<10, 100<<10),
		Keys: oneOf(rng, 6, 1<<20), Concurrency: oneOf(rng, 1, 4), StateBytes: oneOf(rng, 0, 1<<10, 200<<10), OutputBytes: oneOf(rng, 0, 4<<10),
		FailEvery: oneOf[int64](rng, 0, 1, 7, 1<<20), Then: oneOf(rng, troupe.Hold, troupe.DeadLetter, troupe.Park),
		Backoff: oneOf(rng, 500*time.Millisecond, 3*time.Second), TimerAfter: oneOf(rng, 0, 2*time.Second), StoreTakes: oneOf(rng, 0, 0, 300*time.Millisecond),
		Snappy: oneIn(2), AbortedInput: oneIn(3), Retries: oneIn(4), TimersFail: oneIn(3), OutputStalls: oneIn(3), HandOver: oneIn(2), Panics: oneIn(3),
	}
	p.StateBytes = min(p.StateBytes, p.RecordBytes*2)
	p.Retries = p.Retries && p.Then == troupe.DeadLetter
	return p
}

// fill gives each partition of a topic about three batches, and returns their number of records.
func (p pressure) fill(s *scene, topic string) (records int) {
	codec := kgo.NoCompression()
	if p.Snappy {
		codec = kgo.SnappyCompression()
	}
	client := s.Client(kgo.ManualFlushing(), kgo.ProducerBatchCompression(codec), kgo.TransactionalID(s.Name("input")))
	defer client.Close()
	write := func(end kgo.TransactionEndTry) int {
		count := p.Partitions * max(1, p.BatchBytes/p.RecordBytes)
		rig.Is(s.T, client.BeginTransaction(), nil)
		for n := range count {
			client.Produce(s.T.Context(), s.record(topic, name((records+n)%p.Keys), make([]byte, p.RecordBytes)), nil)
		}
		rig.Is(s.T, client.Flush(s.T.Context()), nil)
		rig.Is(s.T, client.EndTransaction(s.T.Context(), end), nil)
		return count
	}
	for range 3 {
		records += write(kgo.TryCommit)
		if p.AbortedInput {
			write(kgo.TryAbort)
		}
		passTime(time.Second)
	}
	return records
}

// actor sets a timer for each record. Each call emits a message whose key no other call has.
func (p pressure) actor(out string, calls *atomic.Int64) keyed.Actor[ledger] {
	began, padding := time.Now(), strings.Repeat("x", p.StateBytes)
	end := func(k *keyed.Key[ledger], id string, fails bool) error {
		calls.Add(1)
		k.State.Padding = padding
		if fails && time.Since(began) < mendedAfter {
			if p.Panics {
				panic(errBroken)
			}
			return errBroken
		}
		return k.Emit(troupe.To(out), troupe.Message{Key: []byte(id), Value: make([]byte, p.OutputBytes)})
	}
	return keyed.Actor[ledger]{
		Record: func(_ context.Context, k *keyed.Key[ledger], r troupe.Record) error {
			id := fmt.Sprint(r.Topic, "/", r.Partition, "/", r.Offset)
			k.State.Records++
			k.SetTimer(id, r.Timestamp.Add(p.TimerAfter))
			return end(k, id, p.FailEvery > 0 && r.Offset%p.FailEvery == 0)
		},
		Timer: func(_ context.Context, k *keyed.Key[ledger], id string) error {
			k.State.Timers++
			return end(k, "timer of "+id, p.TimersFail && strings.HasSuffix(id, "1"))
		},
	}
}

// refuseLoops fails the test if fetch follows fetch with no call between, while no time passes.
func refuseLoops(s *scene, calls *atomic.Int64) {
	var last time.Time
	var lastCalls, repeats int64
	s.Fake.ControlKey(kmsg.Fetch.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		s.Fake.KeepControl()
		// When kfake cuts a response at its max_bytes, it leaves out the last partition's aborted transactions.
		req.(*kmsg.FetchRequest).MaxBytes = math.MaxInt32
		if now, n := time.Now(), calls.Load(); now.After(last) || n > lastCalls {
			last, lastCalls, repeats = now, n, 0
		}
		if repeats++; repeats >= 1000 {
			s.T.Error("the same records are fetched again and again")
			s.Fake.SleepControl(func() { time.Sleep(10 * time.Second) })
		}
		return nil, nil, false
	})
}

func TestStateAndTimersAreExactUnderMemoryPressure(t *testing.T) {
	for seed := range *pressureSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			p := drawPressure(seed)
			t.Logf("%+v", p)
			virtual(t, p.Partitions, p.run)
		})
	}
}

func (p pressure) run(t *testing.T, s *scene) {
	records := p.fill(s, s.Topic)
	if p.Topics > 1 {
		s.cfg.Topics = append(s.cfg.Topics, s.Cluster.Topic(p.Partitions))
		records += p.fill(s, s.cfg.Topics[1])
	}
	s.cfg.Concurrency, s.cfg.Logger, s.cfg.MemoryLimit, s.cfg.Producer.BufferLimit = p.Concurrency, zap.NewNop(), troupe.MiB, troupe.MiB
	s.cfg.Failure.Then, s.cfg.Failure.Backoff = p.Then, troupe.Backoff{Min: p.Backoff, Max: p.Backoff}
	s.cfg.Restart.Partition.MaxRestarts = 1000
	if p.Retries {
		s.cfg.Failure.RetryDelays = []time.Duration{5 * time.Second}
	}
	if p.OutputStalls {
		stall := s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: s.out, Err: kerr.NotEnoughReplicas, Count: -1})
		time.AfterFunc(mendedAfter, stall.Remove)
	}
	var calls atomic.Int64
	refuseLoops(s, &calls)
	actor := p.actor(s.out, &calls)
	start := func() (*keyed.Actors[ledger], *rig.Member) {
		actors := keyed.New("totals", serde.JSON[ledger](), actor, slowed(func() { time.Sleep(p.StoreTakes) }))
		return actors, s.Start(s.cfg, actors.Handler())
	}
	actors, m := start()
	if p.HandOver {
		first := m
		passTime(4 * time.Second)
		actors, m = start()
		passTime(8 * time.Second)
		first.Stop()
		_ = first.Result() // its last commit fails while the output stalls
	}
	passTime(time.Minute)
	for before := int64(-1); before != calls.Load(); passTime(20 * time.Second) {
		before = calls.Load()
	}
	m.CatchUp()

	if p.Then == troupe.DeadLetter {
		records -= len(s.ReadAll(envelope.DeadLetterTopic(s.Group)))
	}
	var sum ledger
	for e, err := range actors.Scan(t.Context()) {
		rig.Is(t, err, nil)
		sum.Records, sum.Timers = sum.Records+e.State.Records, sum.Timers+e.State.Timers
	}
	rig.Equal(t, "the state", sum, ledger{Records: records, Timers: records})
	outputs, different := s.ReadAll(s.out), map[string]bool{}
	for _, r := range outputs {
		different[string(r.Key)] = true
	}
	rig.Equal(t, "the outputs, and the different ones", []int{len(outputs), len(different)}, []int{2 * records, 2 * records})
	m.Close()
}
