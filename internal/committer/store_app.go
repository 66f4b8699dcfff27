package committer

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
)

// StoredOffset is one partition's place, as an OffsetStore keeps it.
type StoredOffset struct {
	// Next is the next offset to read.
	Next int64
	// Metadata is Troupe's own short text. A store that keeps it lets Troupe
	// recognise partitions added, and topics recreated, while it was down.
	Metadata string
	// Rewind is set, in Save, when Next comes from a seek or a reset.
	Rewind bool
}

// OffsetStore keeps offsets in the application's own database, in place of
// Kafka. A handler may then store its next offset in the same transaction as
// its results. Calls that fail are tried again.
type OffsetStore interface {
	// Load returns the offsets that it has. It leaves out partitions that have none.
	Load(ctx context.Context, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]StoredOffset, error)
	// Save stores starts, seeks, and progress that no handler saw. A handler may
	// have stored a later offset meanwhile, so keep the higher one unless Rewind is set.
	Save(ctx context.Context, offsets map[kafka.TopicPartition]StoredOffset) error
}

// AppStore is the Store that an OffsetStore backs.
type AppStore struct {
	offsets OffsetStore
	timeout time.Duration
	// saving is held during a Save. One may outlive its committer, and must not be overtaken by the next one's.
	saving *semaphore.Weighted
}

// NewAppStore returns a store that gives each call of offsets so much time.
func NewAppStore(offsets OffsetStore, timeout time.Duration) AppStore {
	return AppStore{offsets, timeout, semaphore.NewWeighted(1)}
}

// Load implements Store.
func (s AppStore) Load(ctx context.Context, partitions []kafka.TopicPartition) map[kafka.TopicPartition]Loaded {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	var stored map[kafka.TopicPartition]StoredOffset
	var err error
	select {
	case err = <-supervisor.Contain(func() (err error) {
		stored, err = s.offsets.Load(ctx, partitions)
		return err
	}):
	case <-ctx.Done():
		// Unlike a Save, which a later one could overtake, a Load is safe to abandon.
		err = context.Cause(ctx)
	}
	if err != nil {
		return loadAll(partitions, Loaded{Err: fmt.Errorf("offset store: %w", err)})
	}
	loaded := loadAll(partitions, Loaded{})
	for tp, offset := range stored {
		loaded[tp] = Loaded{Offset: Offset{Position: kafka.At(offset.Next), Metadata: offset.Metadata}, Found: offset.Next >= 0}
	}
	return loaded
}

// Save implements Store.
func (s AppStore) Save(ctx context.Context, _ Identity, offsets map[kafka.TopicPartition]Offset) map[kafka.TopicPartition]error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	if err := s.saving.Acquire(ctx, 1); err != nil {
		return failAll(offsets, fmt.Errorf("offset store: waiting for an earlier Save: %w", err))
	}
	defer s.saving.Release(1)
	stored := make(map[kafka.TopicPartition]StoredOffset, len(offsets))
	for tp, offset := range offsets {
		stored[tp] = StoredOffset{Next: offset.Offset, Metadata: offset.Metadata, Rewind: offset.Rewind}
	}
	if err := <-supervisor.Contain(func() error { return s.offsets.Save(ctx, stored) }); err != nil {
		return failAll(offsets, fmt.Errorf("offset store: %w", err))
	}
	return nil
}

// LastProcessed adapts a store that holds the last offset processed, as brod's
// applications do, to Troupe's convention of the next offset to read.
func LastProcessed(store OffsetStore) OffsetStore { return lastProcessed{store} }

type lastProcessed struct{ store OffsetStore }

func (s lastProcessed) Load(ctx context.Context, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]StoredOffset, error) {
	offsets, err := s.store.Load(ctx, partitions)
	return shifted(offsets, 1), err
}

func (s lastProcessed) Save(ctx context.Context, offsets map[kafka.TopicPartition]StoredOffset) error {
	return s.store.Save(ctx, shifted(offsets, -1))
}

func shifted(offsets map[kafka.TopicPartition]StoredOffset, by int64) map[kafka.TopicPartition]StoredOffset {
	out := make(map[kafka.TopicPartition]StoredOffset, len(offsets))
	for tp, offset := range offsets {
		offset.Next += by
		out[tp] = offset
	}
	return out
}
