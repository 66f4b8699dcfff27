// Package share_test tests share groups through the public API: on virtual time where kfake can show the behaviour, and
// on real Kafka where only that can.
package share_test

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// lock is how long a lock lasts in these tests.
const lock = 3 * time.Second

var errBroken = errors.New("the job failed")

// queue is a topic and a share group, with a record of the handler's calls.
type queue struct {
	*rig.Rig
	t     *testing.T
	calls rig.Log[call]
	done  rig.Log[call]
}

type call struct {
	troupe.TopicPartition
	offset  int64
	retries int
	member  *troupe.Consumer
	at      time.Time
}

// virtual runs a test on kfake, in virtual time. kfake has Kafka's default limits of 5 deliveries and 2,000 locks.
func virtual(t *testing.T, partitions int, test func(*testing.T, *queue)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		cluster := testcluster.Virtual(t, kfake.BrokerConfigs(map[string]string{
			"group.share.record.lock.duration.ms": strconv.FormatInt(lock.Milliseconds(), 10), "share.record.lock.sweep.interval.ms": "100",
		}))
		test(t, &queue{Rig: rig.New(t, cluster, partitions), t: t})
	})
}

// onKafka returns a queue on the real cluster.
func onKafka(t *testing.T, partitions int) *queue {
	cluster := testcluster.Real(t)
	if cluster.FeatureLevel("share.version") < 2 {
		t.Skip("the brokers lack share groups with dead-letter topics")
	}
	t.Parallel()
	q := &queue{Rig: rig.New(t, cluster, partitions), t: t}
	q.setGroupConfig("share.record.lock.duration.ms", strconv.FormatInt(lock.Milliseconds(), 10))
	return q
}

func (q *queue) setGroupConfig(name, value string) { q.SetGroupConfig(q.Group, name, value) }

// config has the defaults, but that kfake has no backstop topic.
func (q *queue) config() troupe.Config {
	return troupe.Config{
		Brokers: q.Brokers(), Dialer: q.Dial, Group: q.Group, Topics: []string{q.Topic},
		Membership: troupe.MembershipConfig{Protocol: troupe.ShareProtocol}, Share: troupe.ShareConfig{AllowDrops: q.Fake != nil},
		Logger: zaptest.NewLogger(q.t, zaptest.Level(zap.WarnLevel)),
	}
}

// job wraps a handler's work, and records its calls.
func (q *queue) job(work func(context.Context, troupe.Record) error) func(context.Context, troupe.Record) error {
	return func(ctx context.Context, r troupe.Record) error {
		c := call{troupe.TopicPartition{Topic: r.Topic, Partition: r.Partition}, r.Offset, troupe.Retries(ctx), troupe.ConsumerOf(ctx), time.Now()}
		q.calls.Add(c)
		err := work(ctx, r)
		if err == nil {
			c.at = time.Now()
			q.done.Add(c)
		}
		return err
	}
}

func (q *queue) start(cfg troupe.Config, work func(context.Context, troupe.Record) error) *rig.Member {
	return q.Start(cfg, troupe.Each(q.job(work)))
}

func atOnce(context.Context, troupe.Record) error { return nil }

// taking is a job that lasts so long, unless it is cancelled.
func taking(d time.Duration) func(context.Context, troupe.Record) error {
	return func(ctx context.Context, _ troupe.Record) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// ranOnce fails the test unless so many records have had one call each, at their first delivery.
func (q *queue) ranOnce(want int) {
	q.t.Helper()
	rig.Equal(q.t, "records finished", len(distinct(q.done.All())), want)
	rig.Equal(q.t, "calls", len(q.calls.All()), want)
	for _, c := range q.calls.All() {
		rig.Equal(q.t, "retries of offset "+strconv.FormatInt(c.offset, 10), c.retries, 0)
	}
}

func distinct(calls []call) []call {
	seen := map[call]bool{}
	for _, c := range calls {
		seen[call{TopicPartition: c.TopicPartition, offset: c.offset}] = true
	}
	return slices.Collect(maps.Keys(seen))
}

func (q *queue) retriesOf(offset int64) (retries []int) {
	for _, c := range q.calls.All() {
		if c.offset == offset {
			retries = append(retries, c.retries)
		}
	}
	return retries
}

func (q *queue) deadLetters() (entries []troupe.DeadLetterEntry) {
	for _, r := range q.ReadAll(envelope.DeadLetterTopic(q.Group)) {
		e, err := envelope.Decode(r.Value)
		rig.Is(q.t, err, nil)
		entries = append(entries, e)
	}
	return entries
}

// source returns a member's snapshot of the topic's first partition.
func (q *queue) source(m *rig.Member) (found telemetry.Partition) {
	for _, p := range m.Snapshot().Partitions {
		if p.TopicPartition == q.TP(0) {
			found = p
		}
	}
	return found
}

func handedBack(m *rig.Member) (records int) {
	for _, e := range rig.Events[telemetry.RecordsHandedBack](m) {
		records += e.Records
	}
	return records
}

func atMost[T int | time.Duration](t *testing.T, what string, got, most T) {
	t.Helper()
	if got > most {
		t.Fatalf("%s: got %v, want at most %v", what, got, most)
	}
}

func mentions(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one that mentions %q", err, part)
		}
	}
}

// plug carries one member's connections.
type plug struct {
	dial   func(ctx context.Context, network, addr string) (net.Conn, error)
	mu     sync.Mutex
	conns  []net.Conn
	pulled bool
}

func (p *plug) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := p.dial(ctx, network, addr)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil && p.pulled {
		return nil, errors.Join(errors.New("the plug is pulled"), conn.Close())
	} else if err == nil {
		p.conns = append(p.conns, conn)
	}
	return conn, err
}

// cut closes the connections. With forGood no other can be made, which to a broker is the death of the process.
func (p *plug) cut(forGood bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		_ = conn.Close()
	}
	p.conns, p.pulled = nil, p.pulled || forGood
}

func (p *plug) dead() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.pulled
}

// outlivePoison starts a member again each time that the record at an offset has killed it, until the queue is done.
// It returns the number of deaths.
func (q *queue) outlivePoison(concurrency int, poison int64) (deaths int) {
	for ; ; deaths++ {
		cfg, p := q.config(), &plug{dial: q.Dial}
		cfg.Dialer, cfg.Concurrency, cfg.Logger = p.Dial, concurrency, zap.NewNop()
		alive, die := context.WithTimeout(q.t.Context(), rig.Patience)
		m := q.start(cfg, func(ctx context.Context, r troupe.Record) error {
			if r.Offset == poison {
				p.cut(true)
				die()
			}
			if err := taking(20*time.Millisecond)(ctx, r); err != nil || p.dead() {
				return troupe.RetryAfter(time.Hour, errBroken)
			}
			return nil
		})
		err := m.WaitCaughtUp(alive)
		die()
		m.Stop()
		if !p.dead() {
			rig.Is(q.t, err, nil)
			return deaths
		}
	}
}

// onlyPoisonIsDead fails the test unless one of so many records is a whole dead letter, and the others are finished.
func (q *queue) onlyPoisonIsDead(records int, poison int64) {
	q.t.Helper()
	dead := q.deadLetters()
	rig.Equal(q.t, "dead letters", len(dead), 1)
	rig.Equal(q.t, "its value", dead[0].Value, testcluster.Value(0, poison))
	mentions(q.t, errors.New(dead[0].Error), troupe.ErrDeliveriesSpent.Error())
	rig.Equal(q.t, "records finished", len(distinct(q.done.All())), records-1)
}
