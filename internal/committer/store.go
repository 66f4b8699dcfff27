package committer

import (
	"context"
	"maps"
	"sync"

	"github.com/troupe-go/troupe/kafka"
)

// Identity is who commits. Outside a group, Generation is -1.
type Identity struct {
	MemberID   string
	InstanceID string
	Generation int32
	// Joining says that the member's join is out, and that the commit must not wait behind it.
	Joining bool
}

// Request is offsets to store.
type Request struct {
	Identity
	Offsets map[kafka.TopicPartition]kafka.Offset
	// Rewinds holds the partitions whose offset comes from a seek or a reset, and so may be below the stored one.
	Rewinds map[kafka.TopicPartition]bool
}

// Loaded is the outcome of looking one partition's offset up.
type Loaded struct {
	kafka.Offset
	Found bool
	Err   error
}

// Store is where offsets are kept.
type Store interface {
	// Load answers for every one of the partitions.
	Load(ctx context.Context, partitions []kafka.TopicPartition) map[kafka.TopicPartition]Loaded
	// Save returns an error for each partition that it may not have stored.
	// Once ctx has ended it sends nothing more.
	Save(ctx context.Context, r Request) map[kafka.TopicPartition]error
}

func failAll(offsets map[kafka.TopicPartition]kafka.Offset, err error) map[kafka.TopicPartition]error {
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

// MemoryStore is the store of a manual assignment with no group. It lasts as long
// as the consumer, so that a restarted manager goes on and does not apply start_at again.
type MemoryStore struct {
	mu      sync.Mutex
	offsets map[kafka.TopicPartition]kafka.Offset
}

// Load implements Store.
func (s *MemoryStore) Load(_ context.Context, partitions []kafka.TopicPartition) map[kafka.TopicPartition]Loaded {
	s.mu.Lock()
	defer s.mu.Unlock()
	loaded := make(map[kafka.TopicPartition]Loaded, len(partitions))
	for _, tp := range partitions {
		offset, found := s.offsets[tp]
		loaded[tp] = Loaded{Offset: offset, Found: found}
	}
	return loaded
}

// Save implements Store.
func (s *MemoryStore) Save(_ context.Context, r Request) map[kafka.TopicPartition]error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.offsets == nil {
		s.offsets = map[kafka.TopicPartition]kafka.Offset{}
	}
	maps.Copy(s.offsets, r.Offsets)
	return nil
}
