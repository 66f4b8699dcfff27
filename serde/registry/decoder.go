package registry

import (
	"context"
	"fmt"
	"hash/maphash"
	"sync"
	"sync/atomic"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/serde/internal/frame"
)

// ErrNotFramed is the error of a key or a value that names no schema, by prefix or by header.
var ErrNotFramed = frame.ErrNoID

// Reader decodes what follows the id in a value of one schema. For Protobuf, that
// begins with the message indexes. It is called concurrently.
type Reader[T any] func(body []byte, v *T) error

// Compiler makes the Reader for a writer's schema. It is called once for each.
type Compiler[T any] func(kind Type, writer Schema) (Reader[T], error)

// Decoder is a [serde.Decoder] that reads each value with the schema that the value names.
type Decoder[T any] struct {
	client  *Client
	compile Compiler[T]
	// subject is where a topic's ids are looked up first.
	subject func(serde.Target) (string, error)
	// recent spares a record the lock and the map. Ids that share a slot only displace each other.
	recent [64]atomic.Pointer[compiled[T]]

	mu  sync.Mutex
	all map[origin]*compiled[T]
}

// origin is an id and where it was read. In two topics, one id may name two schemas.
type origin struct {
	id frame.ID
	serde.Target
}

var slotSeed = maphash.MakeSeed()

type compiled[T any] struct {
	origin
	kind Type
	read Reader[T]
}

// NewDecoder is for packages that implement a format.
func NewDecoder[T any](c *Client, compile Compiler[T]) *Decoder[T] {
	subject := func(from serde.Target) (string, error) { return TopicName(from, "") }
	return &Decoder[T]{client: c, compile: compile, subject: subject, all: map[origin]*compiled[T]{}}
}

// Decode implements [serde.Decoder].
func (d *Decoder[T]) Decode(ctx context.Context, r troupe.Record, v *T) error {
	prefix, inHeader := r.Value, false
	if r.Headers.Len() > 0 {
		if header, _ := r.Headers.Get(frame.ValueHeader); header != nil {
			prefix, inHeader = header, true
		}
	}
	id, body, err := frame.CutID(prefix)
	if err != nil {
		return err
	}
	from := origin{id, serde.Target{Topic: r.Topic, Key: holdsKey(&r)}}
	slot := &d.recent[(id.Low+maphash.String(slotSeed, r.Topic))%uint64(len(d.recent))]
	schema := slot.Load()
	if schema == nil || schema.origin != from {
		schema, err = d.load(ctx, from)
		if err != nil {
			return err
		}
		slot.Store(schema)
	}
	if inHeader {
		if schema.kind == Protobuf {
			// The indexes are in the header too.
			body = append(body[:len(body):len(body)], r.Value...)
		} else {
			body = r.Value
		}
	}
	if err := schema.read(body, v); err != nil {
		return fmt.Errorf("schema %v: %w", id, err)
	}
	return nil
}

// holdsKey reports whether r's value is its key, as [serde.DecodeKey] arranges.
func holdsKey(r *troupe.Record) bool {
	return len(r.Key) > 0 && len(r.Key) == len(r.Value) && &r.Key[0] == &r.Value[0]
}

func (d *Decoder[T]) load(ctx context.Context, from origin) (*compiled[T], error) {
	d.mu.Lock()
	schema := d.all[from]
	d.mu.Unlock()
	if schema != nil {
		return schema, nil
	}
	subject, err := d.subject(from.Target)
	if err != nil {
		subject = "" // the strategy needs a record's name, so the registry's default context is searched
	}
	found, err := d.client.find(ctx, scopedID{from.id, subject})
	switch {
	case err != nil && from.id.IsGUID:
		// Until the registry knows them, the 16 bytes may be the contents of a value that has no prefix.
		return nil, fmt.Errorf("its first byte announces a schema's GUID: %w", err)
	case err != nil:
		return nil, fmt.Errorf("schema %v: %w", from.id, err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.all[from] == nil {
		read, err := d.compile(found.kind, found.schema)
		if err != nil {
			read = func([]byte, *T) error { return err }
		}
		d.all[from] = &compiled[T]{from, found.kind, read}
	}
	return d.all[from], nil
}
