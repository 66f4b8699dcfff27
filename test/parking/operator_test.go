package parking_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/deadletter"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

// deadLetters lists those that were made just now.
func (s *scene) deadLetters() (values []string) {
	store, err := deadletter.Open(s.T.Context(), s.cfg, deadletter.Options{})
	rig.Is(s.T, err, nil)
	defer store.Close(context.Background())
	for e, err := range store.Entries(s.T.Context(), deadletter.Filter{Since: time.Now().Add(-time.Minute)}) {
		rig.Is(s.T, err, nil)
		values = append(values, string(e.Value)+": "+e.Error)
	}
	return values
}

func TestAnOperatorTriesSkipsAndDeadLetters(t *testing.T) {
	eachSetup(t, func(t *testing.T, s *scene) {
		ctx, tp := t.Context(), s.TP(0)
		s.setBroken(true, 0, 1)
		s.feed(2, 4)
		m := s.Start(s.cfg, troupe.Each(s.deliver))
		awaitParked(t, m, 2, 8)
		time.Sleep(5 * time.Minute)

		m.Pause()
		rig.Is(t, m.Release(ctx, tp, 0, troupe.Skip), nil)
		rig.Is(t, m.Release(ctx, tp, 0, troupe.Skip), troupe.ErrNotHeld)
		m.Resume()
		rig.Eventually(t, "a try of the next record", func() bool {
			return slices.ContainsFunc(m.Parked(), func(k telemetry.ParkedKey) bool { return k.Offset == 2 && k.Attempts > 0 })
		})
		rig.Is(t, m.ReleaseParked(ctx, tp, 0, troupe.DeadLetter), troupe.ErrNotParked)
		rig.Is(t, m.ReleaseParked(ctx, tp, 2, troupe.DeadLetter), nil)
		rig.Equal(t, "dead letters", s.deadLetters(), []string{"1: " + errBroken.Error(), "2" + behind, "3" + behind})

		s.setBroken(false, 1)
		asked := time.Now()
		rig.Is(t, m.TryParked(ctx, tp, 1), nil)
		rig.Await[telemetry.KeyResumed](m, 2)
		rig.Equal(t, "tried at once", time.Since(asked) < time.Second, true)
		rig.Equal(t, "delivered", s.delivered(1), upTo(0, 4))
		rig.Equal(t, "handled", m.Snapshot().Partitions[0].Handled, 4)
		m.Close()
		rig.Equal(t, "records left in the parked topic", len(s.live()), 0)
	})
}

func TestASinkGetsTheParkedRecordsInOrderUntilItFails(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		var sunk rig.Log[int64]
		mendedAt := time.Now().Add(time.Minute)
		s.cfg.Failure.DeadLetterSink = func(_ context.Context, e troupe.DeadLetterEntry) error {
			if e.Offset == 30 && time.Now().Before(mendedAt) {
				return errBroken
			}
			sunk.Add(e.Offset)
			return nil
		}
		s.setBroken(true, 0)
		s.feed(1, 50)
		m := s.Start(s.cfg, troupe.Each(s.deliver))
		awaitParked(t, m, 1, 50)
		rig.Is(t, m.ReleaseParked(t.Context(), s.TP(0), 0, troupe.DeadLetter), nil)
		rig.Equal(t, "dead letters", sunk.All(), rig.Range(0, 50))
		rig.Equal(t, "the failure's offset", rig.Await[telemetry.SetAsideFailed](m, 1).Offset, 30)
	})
}

func (s *scene) encrypt() {
	s.cfg.Failure.DeadLetterKeyID = "k1"
	s.cfg.Failure.DeadLetterKeys = map[string]troupe.Secret{"k1": troupe.NewSecret(base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{7}, 32)))}
}

func TestEncryptedKeysStayOutOfTheTopicAndHoldAPartitionThatCannotReadThem(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		plain := s.cfg
		s.encrypt()
		s.setBroken(true, 0)
		s.feed(2, 3)
		m := s.Start(s.cfg, troupe.Each(s.deliver))
		awaitParked(t, m, 1, 3)
		m.Close()
		for _, r := range s.ReadAll(s.parkedTopic()) {
			rig.Equal(t, "a key or an error in the clear", bytes.Contains(append(r.Key, r.Value...), []byte("tenant")), false)
		}

		s.setBroken(false, 0)
		s.feed(2, 3)
		m = s.Start(plain, troupe.Each(s.deliver))
		_ = rig.ErrorAs[error](t, rig.Await[telemetry.PartitionHeld](m, 3).Err, `key "k1"`, "failure.dead_letter_keys", s.parkedTopic())
		rig.Equal(t, "state", m.Snapshot().Partitions[0].State, telemetry.Held)
		rig.Equal(t, "delivered out of order", s.delivered(0), nil)
		m.Close()

		s.Start(s.cfg, troupe.Each(s.deliver))
		s.exactly()
	})
}

func TestKeysAreShownOnlyWhereTheConfigAllows(t *testing.T) {
	for _, show := range []bool{false, true} {
		virtual(t, 1, func(t *testing.T, s *scene) {
			s.cfg.ShowKeys = show
			s.setBroken(true, upTo(0, 12)...)
			s.feed(12, 2)
			m := s.Start(s.cfg, troupe.Each(s.deliver))
			awaitParked(t, m, 12, 24)
			snapshot := m.Snapshot()
			parked := snapshot.Partitions[0].Parked
			rig.Equal(t, "keys, records, listed", []int{parked.Keys, parked.Records, len(parked.Oldest)}, []int{12, 24, 10})
			first := rig.Await[telemetry.KeyParked](m, 1)
			listed := slices.IndexFunc(parked.Oldest, func(k telemetry.ParkedKey) bool { return k.Offset == first.Offset })
			rig.Equal(t, "the key that was parked first is at the front", listed >= 0 && parked.Oldest[listed].Since.Equal(parked.Oldest[0].Since), true)
			text, err := json.Marshal([]any{snapshot, first})
			rig.Is(t, err, nil)
			rig.Equal(t, "the key is shown", strings.Count(string(text), strconv.Quote(key(int(first.Offset)))) == 2, show)
			rig.Equal(t, "some key is shown", strings.Contains(string(text), "tenant-"), show)
		})
	}
}

func TestAParkedTopicThatCannotBeKeptStopsTheConsumer(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		s.CreateTopic(s.parkedTopic(), 1, "cleanup.policy=delete")
		_ = rig.ErrorAs[error](t, s.Start(s.cfg, troupe.Each(s.deliver)).Result(), s.parkedTopic(), "cleanup.policy")
		s.cfg.Failure.Then, s.cfg.Commit.Manual = troupe.Hold, true
		_ = rig.ErrorAs[error](t, s.Start(s.cfg, troupe.Each(s.deliver)).Result(), s.parkedTopic(), "commit.manual")
	})
}

func TestKeysAreRestoredAgainWhenTheirTopicIsDeleted(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		s.setBroken(true, 0)
		s.feed(2, 3)
		m := s.Start(s.cfg, troupe.Each(s.deliver))
		awaitParked(t, m, 1, 3)
		time.Sleep(time.Minute)
		s.DeleteTopic(s.parkedTopic())
		_ = rig.ErrorAs[error](t, rig.Await[telemetry.Lost](m, 1).Err, "has lost records")
		s.feed(2, 2)
		awaitParked(t, m, 1, 2)
		s.setBroken(false, 0)
		s.await()
		rig.Equal(t, "delivered", s.delivered(0), upTo(3, 5))
	})
}

func (s *scene) skip(m *rig.Member, offset int64) {
	s.T.Helper()
	ctx, cancel := context.WithTimeout(s.T.Context(), rig.Patience)
	defer cancel()
	rig.Is(s.T, m.ReleaseParked(ctx, s.TP(0), offset, troupe.Skip), nil)
}

func TestOneKeyAfterAnotherIsSkippedWhileThePartitionIsPaused(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		s.setBroken(true, 0, 1, 2)
		s.feed(3, 2)
		m := s.Start(s.cfg, troupe.Each(s.deliver))
		awaitParked(t, m, 3, 6)
		m.Pause()
		time.Sleep(5 * time.Minute) // every key is due
		for offset := range int64(3) {
			s.skip(m, offset)
		}
		awaitParked(t, m, 0, 0)
	})
}

// The first key's second record waits for the rate limit, and its third has been read ahead and fills the cache.
func TestAKeyIsSkippedWhileAnotherWaitsWithAllTheMemoryForTries(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		s.cfg.MemoryLimit, s.cfg.Failure.Attempts = troupe.MiB, 1
		for _, size := range []int{1, 1, 300 << 10} {
			s.Produce(&kgo.Record{Topic: s.Topic, Key: []byte("first"), Value: make([]byte, size)})
		}
		s.Produce(&kgo.Record{Topic: s.Topic, Key: []byte("second")})
		var mended atomic.Bool
		m := s.Start(s.cfg, troupe.Each(func(context.Context, troupe.Record) error {
			if mended.Load() {
				return nil
			}
			return errBroken
		}))
		awaitParked(t, m, 2, 4)
		time.Sleep(5 * time.Minute)
		rig.Is(t, m.SetRateLimit("1/h"), nil)
		mended.Store(true)
		rig.Is(t, m.TryParked(t.Context(), s.TP(0), 0), nil)
		awaitParked(t, m, 2, 3)
		time.Sleep(time.Second)
		s.skip(m, 3)
	})
}
