package troupe

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/troupe-go/troupe/internal/check"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/internal/stream"
)

// FetchOptions tunes one [Client.Fetch]. A zero field means its default.
type FetchOptions struct {
	// MaxWait is how long the broker may wait for MinBytes. Both default to the config's fetch section.
	MaxWait  time.Duration `yaml:"max_wait"`
	MinBytes Size          `yaml:"min_bytes"`
	// MaxBytes is about the most to return, 1MiB by default. The first batch comes whole, whatever its size.
	MaxBytes Size `yaml:"max_bytes"`
}

// StreamOptions says where a [Client.Stream] starts and ends.
type StreamOptions struct {
	// The start is Offset, unless that is nil or negative; else the Group's
	// committed offset, if it has one; else From, which defaults to Earliest.
	Offset *int64
	From   Origin
	// Group has progress committed, each commit.interval and at the end. A record
	// counts once the loop asks for the next, so one that it breaks at is read again.
	Group string
	// ToEnd stops at the end that the log had at the start, in place of waiting for more. If an open
	// transaction hides committed records, it waits for that, and after request_timeout fails with [ErrOpenTransaction].
	ToEnd bool
}

// Fetched is the answer to one [Client.Fetch].
type Fetched struct {
	Records []Record
	// Next is the offset to fetch next. It can move past markers and aborted records, even with no Records.
	Next int64
	// End is the offset up to which the log can be read.
	End int64
}

// Fetch reads one partition from an offset. If a socket stays silent for MaxWait plus request_timeout, Fetch gives
// that socket up and tries again. It fails after another request_timeout.
func (c *Client) Fetch(ctx context.Context, tp TopicPartition, offset int64, opts FetchOptions) (Fetched, error) {
	var p schema.Problems
	schema.ApplyDefaults(&p, &opts, FetchOptions{MaxWait: c.settings.Fetch.MaxWait, MinBytes: c.settings.Fetch.MinBytes, MaxBytes: MiB})
	p.Check(opts.MaxWait <= check.LongestOnWire, "max_wait", "must be below 596h")
	p.Check(opts.MaxBytes >= 1 && opts.MaxBytes <= GiB, "max_bytes", "must be between 1 and 1GiB")
	if err := errors.Join(p...); err != nil {
		return Fetched{Next: offset}, err
	}
	ctx, cancel := c.withDeadline(ctx, opts.MaxWait+c.settings.RequestTimeout)
	defer cancel()
	fetched, err := c.source.Fetch(ctx, stream.Request{
		TopicPartition: tp, Offset: offset,
		MaxWait: opts.MaxWait, MinBytes: int(min(opts.MinBytes, opts.MaxBytes)), MaxBytes: int(opts.MaxBytes),
	})
	return Fetched(fetched), err
}

// Stream yields one partition's records, in order, fetching ahead of the loop.
// It rides out transient faults. Any other error, and the end of ctx, is
// yielded last, as a [*StreamError].
func (c *Client) Stream(ctx context.Context, tp TopicPartition, opts StreamOptions) iter.Seq2[Record, error] {
	spec := stream.Spec{TopicPartition: tp, Offset: -1, Group: opts.Group, ToEnd: opts.ToEnd}
	if opts.Offset != nil {
		spec.Offset = *opts.Offset
	}
	var err error
	spec.Timestamp, err = cmp.Or(opts.From, Earliest).timestamp()
	if err != nil {
		return func(yield func(Record, error) bool) {
			yield(Record{}, &StreamError{TopicPartition: tp, Resume: -1, Err: err})
		}
	}
	return c.source.Stream(ctx, spec)
}
