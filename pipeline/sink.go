package pipeline

import (
	"context"
	"errors"
	"sync"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/serde"
)

// Sink says where a stream's values go.
type Sink[T any] struct {
	// Topic is where they go unless Route says otherwise. Its schema is resolved
	// at the start, and that of any other topic when it is first routed to.
	Topic  string
	Values serde.Encoder[T]
	// Route, if set, may change any part of each output. It must not keep out.
	Route func(ctx context.Context, r serde.Record[T], out *Output[T]) error
}

// Output is one record on its way out. It starts with the sink's topic, the
// stream's value, and the source record's key, headers and timestamp. It is a
// Tombstone if the source record is.
type Output[T any] struct {
	To troupe.Target
	serde.Message[[]byte, T]
}

// sink is a Sink in use.
type sink[T any] struct {
	Sink[T]
	writers sync.Map // of *serde.Writer[[]byte, T], by topic
}

func (s *sink[T]) prepare(ctx context.Context) (err error) {
	switch {
	case s.Values == nil:
		return errors.New("pipeline: the sink has no Values encoder; serde.Bytes() leaves values as they are")
	case s.Topic != "":
		_, err = s.writer(ctx, s.Topic)
	case s.Route == nil:
		err = errors.New("pipeline: the sink needs a Topic, or a Route that names one")
	}
	return err
}

func (s *sink[T]) writer(ctx context.Context, topic string) (*serde.Writer[[]byte, T], error) {
	if w, ok := s.writers.Load(topic); ok {
		return w.(*serde.Writer[[]byte, T]), nil
	}
	w, err := serde.NewWriter(ctx, topic, serde.Bytes(), s.Values)
	if err == nil {
		s.writers.Store(topic, w)
	}
	return w, err
}

// step returns the last step of one handler call. It counts what it emits.
func (s *sink[T]) step(emitted *int64) step[T] {
	var (
		usual  = troupe.To(s.Topic)
		out    Output[T]
		topic  string
		writer *serde.Writer[[]byte, T]
	)
	return func(ctx context.Context, r *troupe.Record, v T) (err error) {
		// Field by field, since a literal would be built and then copied.
		out.To, out.Key, out.Value, out.NoKey, out.Tombstone = usual, r.Key, v, false, r.Value == nil
		out.Headers, out.Timestamp = r.Headers, r.Timestamp
		if s.Route != nil {
			if err := s.Route(ctx, serde.Record[T]{Record: *r, Value: v}, &out); err != nil {
				return troupe.InStage("route", err)
			}
		}
		if writer == nil || topic != out.To.Topic() {
			topic = out.To.Topic()
			writer, err = s.writer(ctx, topic)
			if errors.Is(err, serde.ErrUnavailable) {
				return troupe.RetryAfter(0, err)
			} else if err != nil {
				return troupe.InStage("encode", err)
			}
		}
		m, err := writer.Encode(out.Message)
		if err != nil {
			return troupe.InStage("encode", troupe.Poison(err))
		}
		*emitted++
		if err := troupe.Emit(ctx, *r, out.To, m); err != nil {
			return troupe.InStage("sink", err)
		}
		return nil
	}
}
