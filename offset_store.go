package troupe

import (
	"context"

	"github.com/troupe-go/troupe/kafka"
)

// OffsetStore keeps offsets in the application's own database, in place of
// Kafka. A handler may then store its next offset in the same transaction as
// its results. Calls that fail are tried again.
type OffsetStore interface {
	// Load returns the offsets that it has. It leaves out partitions that have none.
	Load(ctx context.Context, partitions []TopicPartition) (map[TopicPartition]StoredOffset, error)
	// Save stores starts, seeks, and progress that no handler saw. A handler may
	// have stored a later offset meanwhile, so keep the higher one unless Rewind is set.
	Save(ctx context.Context, offsets map[TopicPartition]StoredOffset) error
}

// StoredOffset is one partition's entry in an [OffsetStore]: the Next offset to
// read, Troupe's own Metadata, and Rewind, which a seek or a reset sets.
type StoredOffset = kafka.StoredOffset

// LastProcessed adapts a store that holds the last offset processed, as brod's
// applications do, to Troupe's convention of the next offset to read.
func LastProcessed(store OffsetStore) OffsetStore { return lastProcessed{store} }

type lastProcessed struct{ store OffsetStore }

func (s lastProcessed) Load(ctx context.Context, partitions []TopicPartition) (map[TopicPartition]StoredOffset, error) {
	offsets, err := s.store.Load(ctx, partitions)
	return shifted(offsets, 1), err
}

func (s lastProcessed) Save(ctx context.Context, offsets map[TopicPartition]StoredOffset) error {
	return s.store.Save(ctx, shifted(offsets, -1))
}

func shifted(offsets map[TopicPartition]StoredOffset, by int64) map[TopicPartition]StoredOffset {
	out := make(map[TopicPartition]StoredOffset, len(offsets))
	for tp, offset := range offsets {
		offset.Next += by
		out[tp] = offset
	}
	return out
}
