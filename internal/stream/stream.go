package stream

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/admin"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// runBytes is how much a stream decodes at once.
const runBytes = 256 << 10

// Spec says what to stream.
type Spec struct {
	kafka.TopicPartition
	// The start is Offset, unless that is negative; else the Group's offset, if
	// there is one; else Timestamp, in the form that ListOffsets takes.
	Offset, Timestamp int64
	// Group, if set, is where progress is committed.
	Group string
	// ToEnd stops at the end that the log had at the start.
	ToEnd bool
}

// Error is [kafka.StreamError].
type Error = kafka.StreamError

// reading is one run of a stream, on the goroutine that ranges over it.
type reading struct {
	*Source
	Spec
	yield   func(kafka.Record, error) bool
	topicID kafka.TopicID
	// position follows the last record whose loop body ran to its end.
	position kafka.Position
	// committed is the position that needs no commit: the last one stored, or a start that was given.
	committed, end int64
	ticks          <-chan time.Time

	// The feed's credit bounds the queue.
	mu      sync.Mutex
	queue   []actors.Delivery
	arrived chan struct{}
}

// errBreak unwinds a stream whose loop has been left.
var errBreak = errors.New("the loop was left")

// Stream yields a partition's records, and last of all an [*Error] if it fails or ctx ends.
func (s *Source) Stream(ctx context.Context, spec Spec) iter.Seq2[kafka.Record, error] {
	return func(yield func(kafka.Record, error) bool) {
		r := &reading{Source: s, Spec: spec, yield: yield, position: kafka.At(max(spec.Offset, -1)), end: math.MaxInt64, arrived: make(chan struct{}, 1)}
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(s.Life, func() { cancel(context.Cause(s.Life)) })()

		err := r.start(ctx)
		if err == nil {
			err = r.run(ctx, cancel)
			if commitErr := r.commit(context.WithoutCancel(ctx)); err == nil {
				err = commitErr
			}
		}
		if err != nil && !errors.Is(err, errBreak) {
			yield(kafka.Record{}, &Error{TopicPartition: spec.TopicPartition, Resume: r.position.Offset, Err: err})
		}
	}
}

func (r *reading) start(ctx context.Context) error {
	view, err := admin.Locate(ctx, r.Cluster, r.TopicPartition)
	if err != nil {
		return err
	}
	r.topicID = view.Topics[r.Topic].ID
	if r.position.Offset < 0 && r.Group != "" {
		offsets, err := admin.Committed(ctx, r.Cluster, r.Group, r.TopicPartition)
		if err != nil {
			return err
		} else if stored, ok := offsets[r.TopicPartition]; ok {
			r.position = stored.Position
		}
	}
	if r.committed = r.position.Offset; r.committed < 0 {
		if r.position.Offset, err = r.offsetAt(ctx, r.Timestamp); err != nil {
			return err
		}
	}
	if r.ToEnd {
		r.end, err = r.offsetAt(ctx, actors.LatestTimestamp)
	}
	return err
}

func (r *reading) offsetAt(ctx context.Context, timestamp int64) (int64, error) {
	offsets, err := admin.Offsets(ctx, r.Cluster, timestamp, r.Fetching.ReadCommitted, r.TopicPartition)
	if err != nil {
		return -1, err
	}
	return offsets[r.TopicPartition], nil
}

// run has fetchers of its own, so that a slow loop holds up no other stream.
func (r *reading) run(ctx context.Context, fail context.CancelCauseFunc) error {
	// A start at the log's end must be stored before anything arrives, or a restart would skip that.
	if err := r.checkpoint(ctx); err != nil {
		return err
	}
	cfg := r.Fetching
	cfg.Budget, cfg.Pins, cfg.ReuseBuffers = actors.NewBudget(r.MemoryLimit), wire.PinsOf(ctx), false
	fetchers := actors.NewFetchers(r.Cluster, cfg)
	child := fetchers.Supervisor().Child(supervisor.Policy{Type: supervisor.Temporary})
	child.Name, child.GaveUp = fmt.Sprintf("%d %v", r.streams.Add(1), r.TopicPartition), fail
	r.Supervisor.Add(child)
	defer r.Supervisor.Remove(child.Name, nil)

	ticker := time.NewTicker(r.CommitInterval)
	defer ticker.Stop()
	r.ticks = ticker.C
	account := cfg.Budget.Open()
	for {
		if err := r.follow(ctx, fetchers, account); !errors.Is(err, actors.ErrFeedLost) {
			return err
		}
	}
}

// follow reads one feed, until that ends.
func (r *reading) follow(ctx context.Context, fetchers *actors.Fetchers, account *actors.Account) error {
	feed := fetchers.Open(actors.FeedSpec{
		Partition: r.TopicPartition, TopicID: r.topicID, From: r.position,
		Account: account, Deliver: r.deliver, End: new(atomic.Int64),
	})
	defer feed.Close()
	for r.position.Offset < r.end {
		select {
		case <-r.arrived:
			r.mu.Lock()
			queue := r.queue
			r.queue = nil
			r.mu.Unlock()
			for _, d := range queue {
				if err := r.consume(ctx, d); err != nil || r.position.Offset >= r.end {
					return err
				}
			}
		case <-r.ticks:
			if err := r.checkpoint(ctx); err != nil {
				return err
			}
			// A feed would wait for a deleted topic for ever.
			if r.Cluster.View().Has(r.TopicPartition) != nil {
				if _, err := admin.Locate(ctx, r.Cluster, r.TopicPartition); err != nil {
					return err
				}
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (r *reading) deliver(d actors.Delivery) {
	r.mu.Lock()
	r.queue = append(r.queue, d)
	r.mu.Unlock()
	select {
	case r.arrived <- struct{}{}:
	default:
	}
}

func (r *reading) consume(ctx context.Context, d actors.Delivery) error {
	if d.Err != nil {
		return d.Err
	}
	defer d.Release()
	defer d.Chunk.Release()
	decoder := wire.NewDecoder(r.TopicPartition, d.Chunk, d.From, wire.DecodeOptions{ReadCommitted: r.Fetching.ReadCommitted})
	for !decoder.Done() && r.position.Offset < r.end {
		run, err := r.decode(decoder, runBytes)
		if err != nil {
			return err
		}
		for record := range run.Batch.All() {
			if record.Offset >= r.end {
				break
			}
			if err := r.offer(ctx, record); err != nil {
				return err
			}
		}
		// This passes markers and aborted records.
		if run.Next.Offset > r.end {
			r.position = kafka.At(r.end)
		} else if run.Next.Offset > r.position.Offset {
			r.position = run.Next
		}
	}
	return nil
}

func (r *reading) offer(ctx context.Context, record kafka.Record) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if !r.yield(record, nil) {
		return errBreak
	}
	r.position = producer.Next(record).Position
	if r.Group != "" {
		select {
		case <-r.ticks:
			return r.checkpoint(ctx)
		default:
		}
	}
	return nil
}

// checkpoint is a commit that the next can make up for.
func (r *reading) checkpoint(ctx context.Context) error {
	if err := r.commit(ctx); err != nil && !actors.Retriable(err) {
		return err
	}
	return nil
}

func (r *reading) commit(ctx context.Context) error {
	if r.Group == "" || r.position.Offset == r.committed || r.Cluster.View().Replaced(r.Topic, r.topicID) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, r.RequestTimeout)
	defer cancel()
	err := admin.Commit(ctx, r.Cluster, r.Group, map[kafka.TopicPartition]producer.Offset{r.TopicPartition: {Position: r.position}})
	if err != nil {
		class := telemetry.Terminal
		if actors.Retriable(err) {
			class = telemetry.Retryable
		}
		r.Fetching.Bus.Emit(telemetry.CommitFailed{Group: r.Group, TopicPartition: r.TopicPartition, Offset: r.position.Offset, Class: class, Err: err})
		return err
	}
	r.committed = r.position.Offset
	return nil
}
