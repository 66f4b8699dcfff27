// Package deadletter lists, replays and resolves dead letters: the records that a consumer gave up on. It does from
// code what the command "troupe dlq" does. This gives a group all its dead letters again, after you have deployed a
// fix:
//
//	letters, err := deadletter.Open(ctx, cfg, deadletter.Options{})
//	if err != nil {
//		return err
//	}
//	defer letters.Close(ctx)
//	result, err := letters.Replay(ctx, deadletter.Filter{Group: cfg.Group})
//
// [Open] takes the consumer's config, and returns a [Store] for its dead-letter topic. Each dead letter is an
// [Entry], which is open until it is replayed or resolved. [Store.Entries] lists the open entries that a [Filter]
// picks. [Store.Replay] gives them back to their group, and [Store.Resolve] closes them for good.
//
// An entry is closed by a tombstone under its key. A Store keeps nothing between calls: each call reads the topic, in
// bounded memory.
//
// docs/dead-letters.md is the guide.
package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/producer"
)

// Entry is a dead letter: the original Record, with its Group, Stage, Error and
// Attempts. If its Payload is encrypted and the key is not configured, Sealed is set
// in place of Key, Value, Headers and Error.
type Entry = troupe.DeadLetterEntry

// The errors that an [EntryError] may wrap.
var (
	// ErrMalformed means that a record of the topic is not an entry, or is of a later format.
	ErrMalformed = envelope.ErrMalformed
	// ErrWrongKey means that an entry does not decrypt with the key of its id.
	ErrWrongKey = envelope.ErrWrongKey
	// ErrSealed means that a Filter asks for the key or the error of an entry that cannot be decrypted.
	ErrSealed = errors.New("the filter cannot see the key and the error of an encrypted entry")
	// ErrRedacted means that an entry has no record to replay.
	ErrRedacted = envelope.ErrRedacted
	// ErrNoReader means that no group would read an entry's replay: its consumer
	// had none, or the record is itself an entry that could not be opened.
	ErrNoReader = errors.New("no group would read its replay")
)

// ErrNotFound means that no open entry has the id.
var ErrNotFound = errors.New("no open entry has that id")

// EntryError is a fault of one record of the dead-letter topic. The others are not affected.
type EntryError struct {
	troupe.TopicPartition
	Offset int64
	Err    error
}

func (e *EntryError) Error() string {
	return fmt.Sprintf("%v at offset %d: %v", e.TopicPartition, e.Offset, e.Err)
}

// Unwrap returns the cause.
func (e *EntryError) Unwrap() error { return e.Err }

// Options tunes a Store. The zero value will do.
type Options struct {
	// Progress, if set, is called as a scan goes on, on the goroutine that began it.
	Progress func(Progress)
	// SpillDir is where a large scan keeps its index, which holds ids and no
	// contents. It is the system's temporary directory by default.
	SpillDir string
}

// Store is one dead-letter topic. Its methods are safe on any goroutine.
type Store struct {
	client *troupe.Client
	// topic is the usual name, and spelling the one that it was last found under.
	topic    string
	spelling atomic.Pointer[string]
	keys     envelope.Keys
	topics   envelope.Topics
	options  Options
	counters counters
}

// Open connects to the dead-letter topic of a consumer's config: that of
// failure.dead_letter_topic, or else the default for its group.
func Open(ctx context.Context, cfg troupe.Config, options Options) (*Store, error) {
	s := &Store{topic: cfg.Failure.DeadLetterTopic, options: options}
	if s.topic == "" && cfg.Group == "" {
		return nil, &troupe.ConfigError{Key: "failure.dead_letter_topic", Problem: "is required, or else group"}
	}
	s.topic = cmp.Or(s.topic, envelope.DeadLetterTopic(cfg.Group))
	// A tombstone there is no entry, and would hold the partition of the group that reads it.
	if envelope.Reserved(s.topic) && !strings.HasSuffix(s.topic, ".dlq") {
		return nil, &troupe.ConfigError{Key: "failure.dead_letter_topic", Problem: "names a retry or replay topic, which holds no dead letters"}
	}
	// An entry is deleted once its replay is acknowledged, so that ack must come from all replicas.
	// An entry of an aborted transaction is no dead letter, so it must not be read.
	p := &cfg.Producer
	p.Acks, p.TransactionalID, p.Partitioner, p.Middleware, cfg.Isolation = troupe.AcksAll, "", nil, nil, troupe.ReadCommitted
	if !strings.EqualFold(string(p.Idempotent), string(troupe.NotIdempotent)) {
		p.Idempotent = troupe.IdempotentIfGranted
	}
	cfg.MemoryLimit = cmp.Or(cfg.MemoryLimit, 16*troupe.MiB)
	var err error
	s.client, err = troupe.Connect(ctx, cfg)
	if err != nil {
		return nil, err
	}
	s.keys, _ = envelope.ParseKeys(cfg.Failure.DeadLetterKeys) // Connect has checked them
	s.topics = envelope.Topics{Admin: s.client, MaxBytes: int(cmp.Or(p.MaxRecordBytes, producer.DefaultMaxRecordBytes))}
	if err := s.locate(ctx); err != nil {
		return nil, errors.Join(err, s.Close(ctx))
	}
	return s, nil
}

// locate looks for the topic under each name that it may have. It may have been created since the last look.
func (s *Store) locate(ctx context.Context) error {
	name, _, err := s.topics.Locate(ctx, s.topic)
	if err == nil {
		s.spelling.Store(&name)
	}
	return err
}

// Topic returns the dead-letter topic's name.
func (s *Store) Topic() string { return *s.spelling.Load() }

// Close disconnects.
func (s *Store) Close(ctx context.Context) error { return s.client.Close(ctx) }
