package committer

import (
	"context"

	"github.com/troupe-go/troupe/kafka"
)

// Identity is who commits. Outside a group, Generation is -1.
type Identity struct {
	MemberID   string
	InstanceID string
	Generation int32
}

// Offset is what is stored for one partition.
type Offset struct {
	kafka.Position
	Metadata string
	// Rewind is set when the offset comes from a seek or a reset, and so may be below the stored one.
	Rewind bool
}

// Loaded is the outcome of looking one partition's offset up.
type Loaded struct {
	Offset
	Found bool
	Err   error
}

// Store is where offsets are kept.
type Store interface {
	// Load answers for every one of the partitions.
	Load(ctx context.Context, partitions []kafka.TopicPartition) map[kafka.TopicPartition]Loaded
	// Save returns an error for each partition that it may not have stored.
	// Once ctx has ended it sends nothing more.
	Save(ctx context.Context, as Identity, offsets map[kafka.TopicPartition]Offset) map[kafka.TopicPartition]error
}

func failAll(offsets map[kafka.TopicPartition]Offset, err error) map[kafka.TopicPartition]error {
	errs := make(map[kafka.TopicPartition]error, len(offsets))
	for tp := range offsets {
		errs[tp] = err
	}
	return errs
}

func loadAll(partitions []kafka.TopicPartition, outcome Loaded) map[kafka.TopicPartition]Loaded {
	loaded := make(map[kafka.TopicPartition]Loaded, len(partitions))
	for _, tp := range partitions {
		loaded[tp] = outcome
	}
	return loaded
}

// Nowhere is the store of a manual assignment with no group: it keeps nothing.
type Nowhere struct{}

// Load finds no offset.
func (Nowhere) Load(_ context.Context, partitions []kafka.TopicPartition) map[kafka.TopicPartition]Loaded {
	return loadAll(partitions, Loaded{})
}

// Save succeeds.
func (Nowhere) Save(context.Context, Identity, map[kafka.TopicPartition]Offset) map[kafka.TopicPartition]error {
	return nil
}
