package deadletter_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/deadletter"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

func key(fill byte) troupe.Secret {
	return troupe.NewSecret(base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{fill}, 32)))
}

func TestAHeldRecordIsReleasedListedAndReplayedToItsGroupAlone(t *testing.T) {
	s := newScene(t, 1)
	s.cfg.Failure.Then = troupe.Hold
	s.Feed(3)
	var bystander rig.Sink
	other := s.Config()
	other.Group = s.Name("other")
	m, o := s.Start(s.cfg, s.failing(1)), s.Start(other, bystander.Handler())
	held := rig.Await[telemetry.PartitionHeld](m, 1)
	rig.Equal(t, "topics made", s.made(), nil)

	rig.Is(t, m.Release(t.Context(), held.TopicPartition, held.Offset, troupe.DeadLetter), nil)
	id, store := rig.Await[telemetry.DeadLettered](m, 1).ID, s.store()
	rig.Equal(t, "open", open(t, store, all), []int64{1})
	s.fixed.Store(true)
	replayAll(t, store, 1)
	s.sink.WaitLen(t, 3)
	rig.Equal(t, "handled", s.sink.Offsets(0), []int64{0, 2, 1})
	_, err := store.Get(t.Context(), id)
	rig.Is(t, err, deadletter.ErrNotFound)
	o.CatchUp()
	bystander.Exactly(t, 1, 3)
	rig.Equal(t, "the topic ends in a tombstone", s.ReadAll(s.dlq())[1].Value, nil)
}

func TestARedeliveryMakesNoSecondEntryButAFailedReplayDoes(t *testing.T) {
	s := newScene(t, 1)
	s.Feed(1)
	m, store := s.Start(s.cfg, s.failing(0)), s.store()
	first := rig.Await[telemetry.DeadLettered](m, 1)
	rig.Is(t, m.SeekTo(t.Context(), troupe.Earliest), nil)
	rig.Await[telemetry.DeadLettered](m, 2)
	replayAll(t, store, 1)
	rig.Await[telemetry.DeadLettered](m, 3)
	// The replay's tombstone may come after the new entry.
	s.Produce(&kgo.Record{Topic: s.dlq(), Key: []byte(first.ID)})
	entries := list(t, store, all)
	rig.Equal(t, "entries, replays and attempts", []int{len(entries), entries[0].Replays, entries[0].Attempts}, []int{1, 1, 4})
}

// stock writes entries of offsets from 0, for which edit may change each.
func (s *scene) stock(n int, edit func(*envelope.Entry)) (ids []string) {
	records := make([]*kgo.Record, n)
	for i := range records {
		e := envelope.Entry{Group: s.Group, Stage: "handler", Payload: kafka.Raw, Record: troupe.Record{Topic: s.Topic, Offset: int64(i), Value: make([]byte, 100)}}
		edit(&e)
		ids = append(ids, e.ID())
		records[i] = &kgo.Record{Topic: s.dlq(), Key: []byte(e.ID()), Value: envelope.Encode(e)}
	}
	s.Produce(records...)
	return ids
}

func TestFiltersPickEntriesToListAndToResolve(t *testing.T) {
	s := newScene(t, 1)
	s.CreateTopic(s.dlq(), 2)
	ids := s.stock(6, func(e *envelope.Entry) {
		e.Group, e.Stage = []string{"a", "b"}[e.Offset%2], []string{"map", "sink"}[e.Offset/3]
	})
	store := s.store()
	rig.Equal(t, "by group", open(t, store, deadletter.Filter{Group: "b"}), []int64{1, 3, 5})
	rig.Equal(t, "by stage, limited", open(t, store, deadletter.Filter{Stage: "sink", Limit: 2}), []int64{3, 4})
	rig.Equal(t, "by id", open(t, store, deadletter.Filter{IDs: ids[4:]}), []int64{4, 5})
	rig.Equal(t, "by topic", open(t, store, deadletter.Filter{Topic: "another"}), nil)
	result, err := store.Resolve(t.Context(), deadletter.Filter{Group: "a", Limit: 2})
	rig.Is(t, err, nil)
	rig.Equal(t, "resolved", result.Closed, 2)
	rig.Equal(t, "open", open(t, store, all), []int64{1, 3, 4, 5})
	stats := store.Stats()
	rig.Equal(t, "resolved and open", []int64{stats.Resolved, stats.Open}, []int64{2, 4})
}

func TestAnEmptyListOfIDsPicksNothing(t *testing.T) {
	s := newScene(t, 1)
	s.CreateTopic(s.dlq(), 1)
	ids, store := s.stock(2, func(*envelope.Entry) {}), s.store()
	result, err := store.Resolve(t.Context(), deadletter.Filter{IDs: ids[:0]})
	rig.Is(t, err, nil)
	rig.Equal(t, "result", result, deadletter.Result{})
	rig.Equal(t, "open", open(t, store, all), []int64{0, 1})
	rig.Equal(t, "picked", open(t, store, deadletter.Filter{IDs: ids[:0]}), nil)
	rig.Equal(t, "counted as open", store.Stats().Open, 2)
}

func TestARetryOrReplayTopicIsNotOpenedAsAStore(t *testing.T) {
	s := newScene(t, 1)
	for _, topic := range []string{s.retryTopic(1), envelope.ReplayTopic(s.Group, s.Topic)} {
		s.cfg.Failure.DeadLetterTopic = topic
		store, err := deadletter.Open(t.Context(), s.cfg, deadletter.Options{})
		if err == nil {
			rig.Is(t, store.Close(t.Context()), nil)
		}
		_ = rig.ErrorAs[*troupe.ConfigError](t, err, "retry or replay topic")
	}
}

func TestARecordThatIsNoEntryIsReportedAndStopsNoOther(t *testing.T) {
	s := newScene(t, 1)
	s.CreateTopic(s.dlq(), 1)
	s.Produce(&kgo.Record{Topic: s.dlq(), Key: []byte("junk"), Value: []byte("{}")})
	s.stock(2, func(*envelope.Entry) {})
	store := s.store()
	result, err := store.Replay(t.Context(), all)
	rig.Is(t, err, deadletter.ErrMalformed)
	rig.Equal(t, "result", result, deadletter.Result{Closed: 2, Left: 1})
	_, err = store.Resolve(t.Context(), deadletter.Filter{IDs: []string{"junk"}})
	rig.Is(t, err, nil)
	rig.Equal(t, "open", open(t, store, all), nil)
}

func TestAnEntryWhoseReplayIsRefusedStaysOpen(t *testing.T) {
	s := sceneOn(t, testcluster.Fake(t), 1)
	s.CreateTopic(s.dlq(), 1)
	s.stock(2, func(*envelope.Entry) {})
	s.refuse(kmsg.Produce, envelope.ReplayTopic(s.Group, s.Topic), kerr.TopicAuthorizationFailed)
	store := s.store()
	_, err := store.Replay(t.Context(), all)
	rig.Is(t, err, kafka.TopicAuthorizationFailed)
	rig.Equal(t, "open", open(t, store, all), []int64{0, 1})
}

// failSecretly dead-letters a record, by way of a retry, and checks that the topics keep none of its secrets.
func (s *scene) failSecretly(topics ...string) {
	secret := []byte("s3cret")
	s.cfg.Failure.RetryDelays = []time.Duration{soon}
	s.Produce(&kgo.Record{Topic: s.Topic, Key: secret, Value: secret, Headers: []kgo.RecordHeader{{Key: string(secret), Value: secret}}})
	m := s.Start(s.cfg, troupe.Each(func(context.Context, troupe.Record) error { return errors.New(string(secret)) }))
	rig.Await[telemetry.DeadLettered](m, 1)
	m.Close()
	for _, topic := range topics {
		r := s.ReadAll(topic)[0]
		rig.Equal(s.T, "secrets in "+topic, bytes.Count(r.Key, secret)+bytes.Count(r.Value, secret)+len(r.Headers), 0)
	}
}

func TestARedactedEntryKeepsNoContentsAndIsNotReplayed(t *testing.T) {
	s := newScene(t, 1)
	s.cfg.Failure.DeadLetterPayload = troupe.Redacted
	s.failSecretly(s.dlq())
	store := s.store()
	_, err := store.Replay(t.Context(), all)
	rig.Is(t, err, deadletter.ErrRedacted)
	rig.Equal(t, "open", open(t, store, all), []int64{0})
}

func TestAnEncryptedEntryIsReplayedWithNoKeyAndReadAfterARotation(t *testing.T) {
	s := newScene(t, 1)
	keyless := s.store()
	s.cfg.Failure.DeadLetterKeyID, s.cfg.Failure.DeadLetterKeys = "old", map[string]troupe.Secret{"old": key(1)}
	s.failSecretly(s.dlq(), s.retryTopic(1))
	sealed := list(t, keyless, all)[0]
	rig.Equal(t, "key id and contents", []string{sealed.KeyID, string(sealed.Value), sealed.Error}, []string{"old", "", ""})

	s.cfg.Failure.DeadLetterKeyID, s.cfg.Failure.DeadLetterKeys = "new", map[string]troupe.Secret{"new": key(2)}
	forgetful := s.cfg
	s.cfg.Failure.DeadLetterKeys = map[string]troupe.Secret{"old": key(1), "new": key(2)}
	rig.Equal(t, "error", list(t, s.store(), all)[0].Error, "s3cret")
	replayAll(t, keyless, 1)
	m := s.Start(forgetful, s.failing())
	_ = rig.ErrorAs[error](t, rig.Await[telemetry.PartitionHeld](m, 1).Err, `"old"`, "dead_letter_keys")
	m.Close()
	s.Start(s.cfg, s.failing())
	rig.Equal(t, "value", string(s.sink.WaitLen(t, 1)[0].Value), "s3cret")
}

func TestAnIndexThatSpillsGivesTheSameOpenSetAndIsRemoved(t *testing.T) {
	const n = 70_000
	s, dir := newScene(t, 1), t.TempDir()
	s.CreateTopic(s.dlq(), 1)
	ids := s.stock(n, func(e *envelope.Entry) { e.Value = nil })
	s.Produce(&kgo.Record{Topic: s.dlq(), Key: []byte(ids[1])}, &kgo.Record{Topic: s.dlq(), Key: []byte(ids[n-1])})
	s.stock(1, func(*envelope.Entry) {})
	var last deadletter.Progress
	store := s.storeWith(deadletter.Options{SpillDir: dir, Progress: func(p deadletter.Progress) { last = p }})
	rig.Equal(t, "open", open(t, store, all), append([]int64{0}, rig.Range(2, n-1)...))
	rig.Equal(t, "progress", last, deadletter.Progress{Done: 2 * (n + 3), Total: 2 * (n + 3), Found: n - 2})
	files, err := os.ReadDir(dir)
	rig.Is(t, err, nil)
	rig.Equal(t, "spilled, and files left", []int{int(store.Stats().Spilled), len(files)}, []int{1 << 16, 0})
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}

// BenchmarkScan reports the live heap that a scan adds, which is the same at both sizes.
func BenchmarkScan(b *testing.B) {
	for name, n := range map[string]int{"250k": 250_000, "1M": 1_000_000} {
		b.Run(name, func(b *testing.B) {
			s := sceneOn(b, testcluster.New(b), 1)
			s.CreateTopic(s.dlq(), 1)
			s.stock(n, func(*envelope.Entry) {})
			var peak float64
			reports := 0
			store := s.storeWith(deadletter.Options{SpillDir: b.TempDir(), Progress: func(deadletter.Progress) {
				if reports++; reports%15 == 0 {
					b.StopTimer()
					peak = max(peak, liveHeap())
					b.StartTimer()
				}
			}})
			liveHeap() // a pool takes two collections to empty
			before := liveHeap()
			for b.Loop() {
				for _, err := range store.Entries(b.Context(), all) {
					rig.Is(b, err, nil)
				}
			}
			rig.Equal(b, "open", store.Stats().Open, int64(n))
			b.ReportMetric(peak-before, "peak-heap-MiB")
		})
	}
}
