// Package client_test tests the producer, transactions, reading without a group and admin, through the public API.
package client_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errBoom = errors.New("boom")

// stage is a topic, and a context that ends when the test has run out of patience.
type stage struct {
	*rig.Rig
	ctx    context.Context
	to     troupe.Target
	events rig.Log[telemetry.Event]
}

// anywhere returns a stage on kfake or on real Kafka. The test runs in parallel.
func anywhere(t *testing.T, partitions int) *stage {
	t.Parallel()
	return on(t, testcluster.New(t), partitions)
}

func on(t *testing.T, c *testcluster.Cluster, partitions int) *stage {
	s := &stage{Rig: rig.New(t, c, partitions)}
	ctx, cancel := context.WithTimeout(context.Background(), 5*rig.Patience)
	t.Cleanup(cancel)
	s.ctx, s.to = ctx, troupe.To(s.Topic)
	return s
}

// connect returns a client that is closed when the test ends.
func (s *stage) connect(edits ...func(*troupe.Config)) *troupe.Client {
	s.T.Helper()
	cfg := s.Config()
	cfg.Subscribers = append(cfg.Subscribers, s.events.Add)
	for _, edit := range edits {
		edit(&cfg)
	}
	client, err := troupe.Connect(s.ctx, cfg)
	is(s.T, err, nil)
	s.T.Cleanup(func() {
		ended, cancel := context.WithCancel(s.ctx)
		cancel()
		_ = client.Close(ended)
	})
	return client
}

func producing(p troupe.ProducerConfig) func(*troupe.Config) {
	return func(cfg *troupe.Config) { cfg.Producer = p }
}

func text(value string) troupe.Message { return troupe.Message{Value: []byte(value)} }

// numbered is a message whose value is i, padded to size.
func numbered(i, size int) troupe.Message { return text(fmt.Sprintf("%0*d", size, i)) }

// write sends values one after another, and waits for them all.
func (s *stage) write(client *troupe.Client, to troupe.Target, values ...string) {
	s.T.Helper()
	messages := make([]troupe.Message, len(values))
	for i, value := range values {
		messages[i] = text(value)
	}
	_, err := client.SendSync(s.ctx, to, messages...)
	is(s.T, err, nil)
}

func (s *stage) failure(f troupe.Future) error {
	_, err := f.Wait(s.ctx)
	return err
}

// values returns the topic's committed values, as another client reads them.
func (s *stage) values() (values []string) {
	for _, r := range s.ReadAll(s.Topic) {
		values = append(values, string(r.Value))
	}
	return values
}

// inLogOnceAndInOrder checks that the log holds the numbered message of each future, where that says, and nothing else.
func (s *stage) inLogOnceAndInOrder(futures []troupe.Future) {
	s.T.Helper()
	metas, err := troupe.WaitAll(s.ctx, futures...)
	is(s.T, err, nil)
	log := s.ReadAll(s.Topic)
	equal(s.T, "records in the log", len(log), len(futures))
	last := map[int32]int{}
	for _, r := range log {
		i, err := strconv.Atoi(string(r.Value))
		is(s.T, err, nil)
		if before, ok := last[r.Partition]; ok && i <= before {
			s.T.Fatalf("partition %d has record %d after record %d", r.Partition, i, before)
		}
		last[r.Partition] = i
		equal(s.T, "metadata", metas[i], troupe.Metadata{
			Topic: s.Topic, Partition: r.Partition, Offset: r.Offset, Timestamp: time.UnixMilli(r.Timestamp.UnixMilli()), KeySize: -1, ValueSize: len(r.Value),
		})
	}
}

func await[E telemetry.Event](s *stage) (found E) {
	s.T.Helper()
	s.events.Wait(s.T, fmt.Sprintf("%T", found), func(all []telemetry.Event) (ok bool) {
		for _, e := range all {
			if found, ok = e.(E); ok {
				break
			}
		}
		return ok
	})
	return found
}

// count closes the client, which delivers its last events, and counts those of one type.
func count[E telemetry.Event](s *stage, client *troupe.Client) (n int) {
	s.T.Helper()
	is(s.T, client.Close(s.ctx), nil)
	for _, e := range s.events.All() {
		if _, ok := e.(E); ok {
			n++
		}
	}
	return n
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// is checks the error, and that its text has each of the words.
func is(t testing.TB, err, want error, words ...string) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
	says(t, err, words...)
}

func says(t testing.TB, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Fatalf("the error %q does not say %q", err, word)
		}
	}
}

func as[E error](t testing.TB, err error) E {
	t.Helper()
	typed, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("got the error %v, want a %T", err, typed)
	}
	return typed
}
