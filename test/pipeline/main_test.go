// Package pipeline_test tests handlers' output, exactly-once and package pipeline, through the public API.
package pipeline_test

import (
	"context"
	"errors"
	"log"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
)

func TestMain(m *testing.M) {
	if spec := os.Getenv(memberVariable); spec != "" {
		log.Fatal(runMember(spec))
	}
	goleak.VerifyTestMain(m)
}

var errBoom = errors.New("boom")

// scene is a source topic, a group and an output topic.
type scene struct {
	*rig.Rig
	out         string
	exactlyOnce bool
}

// newScene is exactly-once, and has n records in each partition.
func newScene(t *testing.T, c *testcluster.Cluster, partitions, n int) *scene {
	s := &scene{Rig: rig.New(t, c, partitions), out: c.Topic(partitions), exactlyOnce: true}
	s.Feed(n)
	return s
}

// bothGuarantees runs a test at-least-once and exactly-once.
func bothGuarantees(t *testing.T, partitions, n int, test func(*testing.T, *scene)) {
	t.Parallel()
	for name, exactlyOnce := range map[string]bool{"at-least-once": false, "exactly-once": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, testcluster.New(t), partitions, n)
			s.exactlyOnce = exactlyOnce
			test(t, s)
		})
	}
}

func bothProtocols(t *testing.T, test func(*testing.T, troupe.Protocol)) {
	t.Parallel()
	for _, protocol := range []troupe.Protocol{troupe.ClassicProtocol, troupe.ConsumerProtocol} {
		t.Run(string(protocol), func(t *testing.T) {
			t.Parallel()
			test(t, protocol)
		})
	}
}

// config has a transactional id of its own, if the scene is exactly-once.
func (s *scene) config() troupe.Config {
	cfg := s.Config()
	if s.exactlyOnce {
		cfg.Producer.TransactionalID = s.Name("txn")
	}
	return cfg
}

// emit copies a record to the output partition of the same number.
func (s *scene) emit(ctx context.Context, r troupe.Record) error {
	return troupe.Emit(ctx, r, troupe.To(s.out).Partition(r.Partition), r.Message())
}

// inBatches makes a batch handler that names the record at which handle fails.
func inBatches(handle func(context.Context, troupe.Record) error) troupe.Handler {
	return troupe.Batches(func(ctx context.Context, b troupe.Batch) error {
		for r := range b.All() {
			if err := handle(ctx, r); err != nil {
				return troupe.FailedAt(r.Offset, err)
			}
		}
		return nil
	})
}

// values returns what is committed to a topic, by partition and then offset.
func (s *scene) values(topic string) (values []string) {
	for _, r := range s.ReadAll(topic) {
		values = append(values, string(r.Value))
	}
	return values
}

// inputs returns the values of each partition's first n records, but for those at some offsets.
func (s *scene) inputs(n int, except ...int64) (values []string) {
	for partition := range int32(s.Partitions) {
		for offset := range int64(n) {
			if !slices.Contains(except, offset) {
				values = append(values, string(testcluster.Value(partition, offset)))
			}
		}
	}
	return values
}

// awaitCommitted waits until the group has committed all of the source.
func (s *scene) awaitCommitted() {
	s.T.Helper()
	ends := s.Ends(s.Topic)
	rig.Eventually(s.T, "all is committed", func() bool { return maps.Equal(s.Offsets(), ends) })
}

// finish waits until all is committed, and stops the members.
func (s *scene) finish(members ...*rig.Member) {
	s.T.Helper()
	s.awaitCommitted()
	for _, m := range members {
		m.Close()
	}
}

// gate stops the first goroutine that passes, until it is opened.
type gate struct {
	once            sync.Once
	reached, opened chan struct{}
	open            func()
}

func newGate(t *testing.T) *gate {
	g := &gate{reached: make(chan struct{}), opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	context.AfterFunc(t.Context(), g.open)
	return g
}

func (g *gate) pass() {
	first := false
	if g.once.Do(func() { first = true }); first {
		close(g.reached)
		<-g.opened
	}
}

// inTransaction has the gate stop a transaction once its first record is in the log.
func (g *gate) inTransaction(cfg *troupe.Config) {
	var sends atomic.Int64
	cfg.Producer.Middleware = []troupe.SendMiddleware{func(next troupe.SendFunc) troupe.SendFunc {
		return func(ctx context.Context, to troupe.Target, m troupe.Message) troupe.Future {
			sent := next(ctx, to, m)
			if sends.Add(1) == 1 {
				_, _ = sent.Wait(ctx)
				g.pass()
			}
			return sent
		}
	}}
}

// deadLetters returns the group's committed dead letters.
func (s *scene) deadLetters() (entries []envelope.Entry) {
	topic := envelope.DeadLetterTopic(s.Group)
	s.T.Cleanup(func() { s.DeleteTopic(topic) })
	for _, r := range s.ReadAll(topic) {
		e, err := envelope.Decode(r.Value)
		rig.Is(s.T, err, nil)
		entries = append(entries, e)
	}
	return entries
}
