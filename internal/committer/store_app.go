package committer

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
)

// StoredOffset is [kafka.StoredOffset].
type StoredOffset = kafka.StoredOffset

// OffsetStore is the application's own store. troupe.OffsetStore states its rules.
type OffsetStore interface {
	Load(ctx context.Context, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]StoredOffset, error)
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
		loaded[tp] = Loaded{Offset: kafka.Offset{Position: kafka.At(offset.Next), Metadata: offset.Metadata}, Found: offset.Next >= 0}
	}
	return loaded
}

// Save implements Store.
func (s AppStore) Save(ctx context.Context, r Request) map[kafka.TopicPartition]error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	if err := s.saving.Acquire(ctx, 1); err != nil {
		return failAll(r.Offsets, fmt.Errorf("offset store: waiting for an earlier Save: %w", err))
	}
	defer s.saving.Release(1)
	stored := make(map[kafka.TopicPartition]StoredOffset, len(r.Offsets))
	for tp, offset := range r.Offsets {
		stored[tp] = StoredOffset{Next: offset.Offset, Metadata: offset.Metadata, Rewind: r.Rewinds[tp]}
	}
	if err := <-supervisor.Contain(func() error { return s.offsets.Save(ctx, stored) }); err != nil {
		return failAll(r.Offsets, fmt.Errorf("offset store: %w", err))
	}
	return nil
}
