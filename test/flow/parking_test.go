package flow_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/troupetest"
)

var errBroken = errors.New("the key is broken")

// answers is what a downstream says to each key, which a test may change as it goes.
type answers struct {
	current atomic.Pointer[func(key byte) error]
}

func (a *answers) set(answer func(key byte) error) { a.current.Store(&answer) }
func (a *answers) of(r troupe.Record) error        { return (*a.current.Load())(r.Key[0]) }

// refuse answers these keys with err, and takes the others.
func (a *answers) refuse(keys string, err error) {
	a.set(func(key byte) error {
		if slices.Contains([]byte(keys), key) {
			return err
		}
		return nil
	})
}

func (a *answers) refuseAll(err error) { a.set(func(byte) error { return err }) }

// refusing has d refuse keys as broken.
func refusing(d *downstream, keys string) *answers {
	a := new(answers)
	a.refuse(keys, errBroken)
	d.answer = a.of
	return a
}

// send gives a partition a record for each letter of keys, so many times over.
func send(k *troupetest.Cluster, partition int32, keys string, times int) {
	var messages []troupe.Message
	for _, key := range slices.Repeat([]byte(keys), times) {
		messages = append(messages, troupe.Message{Key: []byte{key}})
	}
	k.Send(troupe.To(topic).Partition(partition), messages...)
}

// parking parks a key at its first failure, and tries it again after so long.
func parking(backoff time.Duration) troupe.FailureConfig {
	return troupe.FailureConfig{Then: troupe.Park, Attempts: 1, Backoff: troupe.Backoff{Min: backoff, Max: backoff}}
}

// park has keys parked, one after the other.
func park(t *testing.T, k *troupetest.Cluster, c *troupetest.Consumer, keys string) {
	t.Helper()
	for i := range keys {
		send(k, 0, keys[i:i+1], 1)
		c.WaitHandled()
	}
	rig.Equal(t, "parked keys", len(c.Parked()), len(keys))
}

func outages(c *troupetest.Consumer) int { return len(troupetest.Events[telemetry.OutageBegan](c)) }

func TestRecordsThatFollowAParkedKeySpendNoneOfTheRate(t *testing.T) {
	forEachKind(t, func(t *testing.T, k *troupetest.Cluster, d *downstream, start func(troupe.Config) *troupetest.Consumer) {
		k.CreateTopic(topic, 2)
		refusing(d, "x")
		failure := parking(time.Second)
		c := start(troupe.Config{RateLimit: "10/s", Failure: failure})
		park(t, k, c, "x")
		began := time.Now()
		send(k, 0, "xxxxxxxxxa", 50)
		send(k, 1, "b", 50)
		time.Sleep(6 * time.Second)
		given := map[string]int{}
		for _, r := range d.between(began, time.Now()) {
			given[string(r.records[0].Key)] += len(r.records)
		}
		within(t, "records given", given["a"]+given["b"]+given["x"], 58, 61)
		within(t, "the share of the parked key's partition", given["a"], 24, 31)
		c.WaitHandled()
		d.tookOnceInOrder(t, 100)
	})
}

func TestAKeyThatDrainsKeepsToTheRateAndTheSnapshotSaysSo(t *testing.T) {
	run(t, func(t *testing.T, k *troupetest.Cluster) {
		d := &downstream{latency: time.Second}
		a := refusing(d, "stuvwxyz")
		c := start(k, troupe.Config{RateLimit: "40/s", Concurrency: 32, Failure: parking(5 * time.Second)}, troupe.Batches(d.batch))
		park(t, k, c, "stuvwxyz")
		send(k, 0, "stuvwxyz", 49)
		c.WaitHandled()
		a.refuse("", nil)
		rig.Eventually(t, "tries wait for the rate", func() bool { return c.Snapshot().Partitions[0].Gate == telemetry.RateGate })
		time.Sleep(time.Minute)
		d.tookOnceInOrder(t, 400)
		for _, r := range d.all() {
			within(t, "records in a tenth of a second", count(d.between(r.at, r.at.Add(100*time.Millisecond))), 1, 8)
		}
	})
}

func TestRecordsThatFollowAParkedKeyAreNoProbes(t *testing.T) {
	blaming := kind{1, func(_ *testing.T, _ *troupetest.Cluster, d *downstream) troupe.Handler {
		return troupe.Batches(func(ctx context.Context, b troupe.Batch) error {
			for r := range b.All() {
				if err := d.record(ctx, r); err != nil {
					return troupe.FailedAt(r.Offset, err)
				}
			}
			return nil
		})
	}}
	test := func(t *testing.T, k *troupetest.Cluster, d *downstream, start func(troupe.Config) *troupetest.Consumer) {
		a := refusing(d, "x")
		failure := parking(2 * time.Second)
		failure.Breaker, failure.Attempts = 3, 2
		c := start(troupe.Config{Failure: failure, MaxBatchRecords: 2})
		park(t, k, c, "x")
		a.refuseAll(errDown)
		send(k, 0, "xaxbxcxdxexfxgxh", 3)
		time.Sleep(time.Minute)
		rig.Equal(t, "outages", outages(c), 1)
		rig.Equal(t, "outages that ended", len(troupetest.Events[telemetry.OutageEnded](c)), 0)
		within(t, "parked keys", len(c.Parked()), 1, 3)
		a.refuse("x", errBroken)
		time.Sleep(20 * time.Second)
		d.tookOnceInOrder(t, 24)
	}
	forEachKind(t, test)
	t.Run("FailedAt", func(t *testing.T) { blaming.run(t, test) })
}

func TestFailuresOfParkedRecordsNeverOpenTheBreaker(t *testing.T) {
	forEachKind(t, func(t *testing.T, k *troupetest.Cluster, d *downstream, start func(troupe.Config) *troupetest.Consumer) {
		refusing(d, "wxyz")
		failure := parking(time.Second)
		failure.Breaker = 2
		c := start(troupe.Config{Failure: failure})
		for _, key := range "wxyz" {
			send(k, 0, string(key), 1)
			c.WaitHandled()
			send(k, 0, "a", 1)
			c.WaitHandled()
		}
		began := time.Now()
		send(k, 0, "wxyz", 5)
		time.Sleep(20 * time.Second)
		within(t, "tries", len(d.between(began, time.Now())), 60, 200)
		rig.Equal(t, "outages", outages(c), 0)
	})
}

func TestAnOutageFromAParkedKeySpendsNothingAndItsKeysCanBeReleased(t *testing.T) {
	forEachKind(t, func(t *testing.T, k *troupetest.Cluster, d *downstream, start func(troupe.Config) *troupetest.Consumer) {
		a := refusing(d, "xyz")
		c := start(troupe.Config{Failure: parking(10 * time.Second)})
		park(t, k, c, "xyz")
		attempts := func() (n int) {
			for _, key := range c.Parked() {
				n += key.Attempts
			}
			return n
		}
		before, began := attempts(), time.Now()
		a.refuseAll(troupe.Outage(20*time.Second, errDown))
		time.Sleep(145 * time.Second)
		rig.Equal(t, "attempts", attempts(), before)
		probes := map[string]int{}
		for _, r := range d.between(began.Add(20*time.Second), time.Now()) {
			probes[string(r.records[0].Key)]++
		}
		for _, key := range "xyz" {
			within(t, "probes with "+string(key), probes[string(key)], 2, 3)
		}
		began = time.Now()
		for _, key := range c.Parked()[:2] {
			rig.Is(t, c.Release(t.Context(), key.TopicPartition, key.Offset, troupe.Skip), nil)
		}
		within(t, "releasing", time.Since(began), 0, time.Second)
		a.refuse("", nil)
		time.Sleep(21 * time.Second)
		rig.Equal(t, "parked keys", len(c.Parked()), 0)
		rig.Equal(t, "outages", outages(c), 1)
		d.tookOnceInOrder(t, 1)
	})
}

func TestKeysParkedAsAnOutageBeganAreTriedAtOnceWhenItEnds(t *testing.T) {
	for _, name := range []string{"Each", "Batches", "Actors"} {
		t.Run(name, func(t *testing.T) {
			kinds[name].run(t, func(t *testing.T, k *troupetest.Cluster, d *downstream, start func(troupe.Config) *troupetest.Consumer) {
				a := refusing(d, "x")
				failure := parking(10 * time.Minute)
				failure.Breaker = 4
				c := start(troupe.Config{Failure: failure})
				park(t, k, c, "x")
				send(k, 0, "a", 1)
				c.WaitHandled()
				time.Sleep(time.Second)
				a.refuseAll(errDown)
				for _, key := range "ab" {
					send(k, 0, string(key), 1)
					c.WaitHandled()
				}
				rig.Equal(t, "parked keys", len(c.Parked()), 3)
				a.refuseAll(troupe.Outage(5*time.Second, errDown))
				send(k, 0, "cab", 2)
				time.Sleep(4 * time.Second)
				a.refuse("", nil)
				time.Sleep(2 * time.Second)
				d.tookOnceInOrder(t, 9)
				rig.Equal(t, "keys that were parked earlier, and wait on", len(c.Parked()), 1)
			})
		})
	}
}

func TestParkedKeysProbeTooSoOneBadRecordDoesNotProlongAnOutage(t *testing.T) {
	run(t, func(t *testing.T, k *troupetest.Cluster) {
		d := new(downstream)
		a := refusing(d, "abx")
		c := start(k, troupe.Config{Failure: troupe.FailureConfig{Then: troupe.Park, Breaker: 3}}, troupe.Each(d.record))
		park(t, k, c, "ab")
		send(k, 0, "x", 2)
		time.Sleep(time.Minute)
		rig.Equal(t, "the only live probe", c.Snapshot().Flow.Outage.OnlyProbe.Offset, 2)
		a.refuse("x", errBroken)
		time.Sleep(time.Minute)
		d.tookOnceInOrder(t, 2)
		rig.Equal(t, "parked keys", len(c.Parked()), 1)
	})
}

func TestATryThatAnOutageTurnsBackFromABusyActorCanBeReleased(t *testing.T) {
	run(t, func(t *testing.T, k *troupetest.Cluster) {
		d := &downstream{latency: 20 * time.Second}
		a := refusing(d, "x")
		c := start(k, troupe.Config{Failure: parking(10 * time.Second)}, kinds["Actors"].handler(t, k, d))
		park(t, k, c, "x")
		a.refuseAll(troupe.Outage(time.Hour, errDown))
		send(k, 0, "a", 1)
		troupetest.WaitEvent[telemetry.OutageBegan](c)
		time.Sleep(time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		rig.Is(t, c.Release(ctx, troupe.TopicPartition{Topic: topic}, 0, troupe.Skip), nil)
		rig.Equal(t, "calls", len(d.all()), 2)
	})
}

func TestTriesThatARestartTurnsBackInAnOutageCanBeReleased(t *testing.T) {
	run(t, func(t *testing.T, k *troupetest.Cluster) {
		var hang atomic.Bool
		cfg := troupe.Config{Concurrency: 4, HandlerTimeout: 30 * time.Second, Failure: parking(10 * time.Second)}
		c := start(k, cfg, troupe.Each(func(ctx context.Context, r troupe.Record) error {
			if r.Key[0] == 'a' {
				return troupe.Outage(time.Hour, errDown)
			}
			if hang.Load() {
				<-ctx.Done()
			}
			return errBroken
		}))
		park(t, k, c, "xyz")
		hang.Store(true)
		time.Sleep(15 * time.Second)
		send(k, 0, "a", 1)
		time.Sleep(time.Minute)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		for offset := range int64(3) {
			rig.Is(t, c.Release(ctx, troupe.TopicPartition{Topic: topic}, offset, troupe.Skip), nil)
		}
	})
}

func TestNoGateDelaysADrainOrRepeatsARecordWhileKeysAreParked(t *testing.T) {
	for name, outage := range map[string]error{"rate": nil, "outage": troupe.Outage(time.Hour, errDown)} {
		t.Run(name, func(t *testing.T) {
			forEachKind(t, func(t *testing.T, k *troupetest.Cluster, d *downstream, start func(troupe.Config) *troupetest.Consumer) {
				a := refusing(d, "xy")
				cfg := troupe.Config{RateLimit: "10/s", Failure: parking(time.Second)}
				c := start(cfg)
				park(t, k, c, "xy")
				send(k, 0, "axbyc", 30)
				time.Sleep(3 * time.Second)
				a.refuseAll(outage)
				time.Sleep(2 * time.Second)
				rig.Is(t, c.SetRateLimit("1/h"), nil)
				time.Sleep(time.Second)
				began := time.Now()
				c.Close()
				within(t, "the drain", time.Since(began), 0, time.Second)
				a.refuseAll(nil)
				c = start(cfg)
				c.WaitHandled()
				time.Sleep(10 * time.Second)
				d.tookOnceInOrder(t, 152)
			})
		})
	}
}

// This runs on real time, and on real Kafka if there is one.
func TestExactlyOnceHoldsThroughParkingAnOutageAndAHandOver(t *testing.T) {
	r := rig.New(t, testcluster.New(t), 2)
	const keys, each = "abcdefgx", 20
	var records []*kgo.Record
	for i := range each {
		for n := range keys {
			records = append(records, &kgo.Record{Topic: r.Topic, Partition: int32(n % 2), Key: []byte(keys[n : n+1]), Value: []byte(strconv.Itoa(i))})
		}
	}
	d, out := new(downstream), r.Cluster.Topic(1)
	a := refusing(d, "x")
	handler := troupe.Each(func(ctx context.Context, record troupe.Record) error {
		return errors.Join(troupe.Emit(ctx, record, troupe.To(out), troupe.Message{Key: record.Key, Value: record.Value}), d.record(ctx, record))
	})
	cfg := r.Config()
	cfg.Concurrency, cfg.RateLimit, cfg.Producer.TransactionalID = 4, "400/s", r.Group
	cfg.Failure.Then, cfg.Failure.Breaker = troupe.Park, 4
	first := r.Start(cfg, handler)
	r.Produce(records[:len(records)/2]...)
	rig.Await[telemetry.KeyParked](first, 1)
	first.CatchUp()

	a.refuseAll(errDown)
	r.Produce(records[len(records)/2:]...)
	rig.Eventually(t, "probes have failed", func() bool {
		outage := first.Snapshot().Flow.Outage
		return outage != nil && outage.Probes >= 3
	})
	first.Close()

	second := r.Start(cfg, handler)
	rig.Await[telemetry.OutageBegan](second, 1)
	a.refuse("", nil)
	second.CatchUp()
	rig.Eventually(t, "no key is parked", func() bool { return len(second.Parked()) == 0 })
	second.Close()

	client, err := troupe.Connect(t.Context(), troupe.Config{Brokers: cfg.Brokers, Dialer: cfg.Dialer, Logger: cfg.Logger})
	rig.Is(t, err, nil)
	defer client.Close(t.Context())
	next, read := map[string]int{}, 0
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	for record, err := range client.Stream(ctx, troupe.TopicPartition{Topic: out}, troupe.StreamOptions{}) {
		rig.Is(t, err, nil)
		rig.Equal(t, "the next of "+string(record.Key), string(record.Value), strconv.Itoa(next[string(record.Key)]))
		next[string(record.Key)]++
		read++
		if read == len(records) {
			break
		}
	}
}
