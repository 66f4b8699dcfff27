package stream

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/admin"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/internal/source"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// usualTransaction is how long a stream waits for an open transaction at its end, before it looks at what lies behind
// that. It also covers the moment between a commit and its markers.
const usualTransaction = time.Second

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
	// stable is where an open transaction hid the rest of the log at the start, if that is before end.
	stable int64
}

// ErrOpenTransaction ends a stream that cannot reach its end.
var ErrOpenTransaction = errors.New("a transaction is still open")

// errBreak unwinds a stream whose loop has been left.
var errBreak = errors.New("the loop was left")

// Stream yields a partition's records, and last of all an [*Error] if it fails or ctx ends.
func (s *Source) Stream(caller context.Context, spec Spec) iter.Seq2[kafka.Record, error] {
	return func(yield func(kafka.Record, error) bool) {
		r := &reading{Source: s, Spec: spec, yield: yield, position: kafka.At(max(spec.Offset, -1)), end: math.MaxInt64, stable: math.MaxInt64}
		ctx, cancel := context.WithCancelCause(caller)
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
			if !errors.Is(err, context.Cause(caller)) && s.Life.Err() == nil {
				s.Fetching.Bus.Emit(telemetry.StreamFailed{TopicPartition: spec.TopicPartition, Offset: r.position.Offset, Err: err})
			}
			yield(kafka.Record{}, &Error{TopicPartition: spec.TopicPartition, Resume: r.position.Offset, Err: err})
		}
	}
}

func (r *reading) start(ctx context.Context) error {
	view, err := admin.Locate(ctx, r.Cluster, r.TopicPartition)
	if err != nil {
		return err
	}
	r.topicID = view.Identity(r.Topic)
	if r.position.Offset < 0 && r.Group != "" {
		offsets, err := admin.Committed(ctx, r.Cluster, r.Group, r.TopicPartition)
		if err != nil {
			return err
		} else if stored, ok := offsets[r.TopicPartition]; ok {
			r.position = stored.Position
		}
	}
	if r.committed = r.position.Offset; r.committed < 0 {
		if r.position.Offset, err = r.offsetAt(ctx, r.Timestamp, r.Fetching.ReadCommitted); err != nil {
			return err
		}
	}
	if r.ToEnd {
		return r.findEnd(ctx)
	}
	return nil
}

// findEnd looks past open transactions, since committed records may lie behind one.
func (r *reading) findEnd(ctx context.Context) (err error) {
	if r.Fetching.ReadCommitted {
		r.stable, err = r.offsetAt(ctx, actors.LatestTimestamp, true)
	}
	if err == nil {
		r.end, err = r.offsetAt(ctx, actors.LatestTimestamp, false)
	}
	return err
}

func (r *reading) offsetAt(ctx context.Context, timestamp int64, readCommitted bool) (int64, error) {
	offsets, err := admin.Offsets(ctx, r.Cluster, timestamp, readCommitted, r.TopicPartition)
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
	arrived := make(chan struct{}, 1)
	log := source.NewLog(source.Config{
		Fetchers: fetchers, Account: cfg.Budget.Open(), Partition: r.TopicPartition, TopicID: r.topicID, End: new(atomic.Int64),
		Wake: func() {
			select {
			case arrived <- struct{}{}:
			default:
			}
		},
	})
	defer log.Drop()
	for r.position.Offset < r.end {
		run, ok, err := log.Next(r.position)
		switch {
		case ok:
			err = r.consume(ctx, run)
		case err == nil:
			err = r.await(ctx, arrived)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// await waits until more may have arrived.
func (r *reading) await(ctx context.Context, arrived <-chan struct{}) error {
	var overdue <-chan time.Time
	if r.position.Offset >= r.stable {
		overdue = time.After(min(usualTransaction, r.RequestTimeout))
	}
	hidden := false
	for {
		select {
		case <-arrived:
			return nil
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
		case <-overdue:
			if hidden {
				return fmt.Errorf("committed records lie behind it, and it did not end within request_timeout: %w", ErrOpenTransaction)
			}
			var err error
			hidden, err = r.hasCommitted(ctx, r.TopicPartition, r.position.Offset, r.end)
			if !hidden {
				r.end = r.position.Offset
				return err
			}
			overdue = time.After(r.RequestTimeout)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (r *reading) consume(ctx context.Context, run source.Run) error {
	defer run.Memory.Release()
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
		r.Fetching.Bus.Emit(telemetry.CommitFailed{Group: r.Group, TopicPartition: r.TopicPartition, Offset: r.position.Offset, Partitions: []kafka.TopicPartition{r.TopicPartition}, Class: class, Err: err})
		return err
	}
	r.committed = r.position.Offset
	return nil
}
