package pipeline

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/telemetry"
)

// Pipeline is a stream with its sink. It may be run any number of times, also concurrently.
type Pipeline struct {
	open func(context.Context) (chain, error)
}

// chain returns the steps of one handler call, which count what they emit.
type chain func(emitted *int64) entry

// To ends a stream in a sink.
func To[T any](s Stream[T], to Sink[T]) Pipeline {
	return Pipeline{func(ctx context.Context) (chain, error) {
		end := &sink[T]{Sink: to}
		return func(emitted *int64) entry { return s.into(end.step(emitted)) }, end.prepare(ctx)
	}}
}

// Summary is what one run did. Work that a fault caused to be repeated is counted again.
type Summary struct {
	// Processed counts the source records that passed through every step, and
	// Dropped those of them that gave no output.
	Processed, Dropped int64
	// Emitted counts their output.
	Emitted int64
	// SetAside counts the source records that a failure policy skipped or dead-lettered.
	SetAside int64
	Elapsed  time.Duration
}

// Handler returns the pipeline as a handler, for [troupe.Start] or
// [troupe.PerTopic]. ctx bounds the resolving of the sink's schema.
func (p Pipeline) Handler(ctx context.Context) (troupe.Handler, error) {
	steps, err := p.open(ctx)
	if err != nil {
		return troupe.Handler{}, err
	}
	return troupe.Batches((&run{steps: steps}).handle), nil
}

// Run is [troupe.Run] with the pipeline as its handler. The summary is valid with an error too.
func (p Pipeline) Run(ctx context.Context, cfg troupe.Config) (Summary, error) {
	return p.run(ctx, cfg, nil)
}

// RunFor is Run for a number of source records. It takes exactly that many,
// whatever becomes of them, and stops once they are finished. So that the next
// run begins right after them, it makes one call at a time for each partition.
func (p Pipeline) RunFor(ctx context.Context, cfg troupe.Config, records int64) (Summary, error) {
	if records < 1 {
		return Summary{}, fmt.Errorf("pipeline: RunFor needs at least one record, not %d", records)
	}
	cfg.Concurrency, cfg.Ordering = 1, troupe.ByKey
	return p.run(ctx, cfg, newQuota(records))
}

func (p Pipeline) run(ctx context.Context, cfg troupe.Config, limit *quota) (Summary, error) {
	began := time.Now()
	steps, err := p.open(ctx)
	if err != nil {
		return Summary{}, err
	}
	r := &run{steps: steps, quota: limit}
	cfg.Subscribers = append(slices.Clip(cfg.Subscribers), r.observe)
	consumer, err := troupe.Start(ctx, cfg, troupe.Batches(r.handle))
	if err != nil {
		return Summary{}, err
	}
	if limit != nil {
		limit.await(consumer)
		consumer.Stop()
	}
	err = consumer.Wait()
	return r.add(Summary{Elapsed: time.Since(began)}), err
}

// run is one use of a pipeline.
type run struct {
	steps chain
	quota *quota // nil for no limit

	mu      sync.Mutex
	summary Summary
}

func (r *run) handle(ctx context.Context, b troupe.Batch) error {
	var (
		done    Summary
		emitted int64
		record  troupe.Record
	)
	defer func() { r.add(done) }()
	take, end := r.steps(&emitted), r.quota.admit(ctx, b)
	for record = range b.All() {
		if record.Offset >= end {
			return troupe.Postpone(record.Offset, untilStopped)
		}
		if err := take(ctx, &record); err != nil {
			return troupe.FailedAt(record.Offset, err)
		}
		done.Processed++
		if emitted == done.Emitted {
			done.Dropped++
		}
		done.Emitted = emitted
	}
	return nil
}

func (r *run) observe(e telemetry.Event) {
	switch e.(type) {
	case telemetry.RecordSkipped, telemetry.DeadLettered:
		r.add(Summary{SetAside: 1})
	}
}

// add returns the new totals.
func (r *run) add(more Summary) Summary {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := &r.summary
	s.Processed += more.Processed
	s.Dropped += more.Dropped
	s.Emitted += more.Emitted
	s.SetAside += more.SetAside
	s.Elapsed += more.Elapsed
	return *s
}
