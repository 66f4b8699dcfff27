package tracing

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.40.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/troupe-go/troupe/supervisor"
)

// maxWaiting is how many spans may wait for an exporter that is slow.
const maxWaiting = 8192

var errDropped = errors.New("troupe: the span processor is too slow, and spans are being dropped")

// ender ends spans on a goroutine of its own, since End may call an exporter. The goroutine lives only while spans are waiting.
type ender struct {
	mu      sync.Mutex
	waiting []endedSpan
	// idle is nil when there is no goroutine, and is closed when it has finished.
	idle     chan struct{}
	dropping bool
}

type endedSpan struct {
	span  trace.Span
	at    time.Time
	err   error
	about []attribute.KeyValue
}

func (e *ender) end(span trace.Span, err error, about ...attribute.KeyValue) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.waiting) == maxWaiting {
		if !e.dropping {
			e.dropping = true
			go otel.Handle(errDropped)
		}
		return
	}
	e.waiting = append(e.waiting, endedSpan{span, time.Now(), err, about})
	if e.idle == nil {
		e.idle = make(chan struct{})
		go e.run()
	}
}

func (e *ender) run() {
	for batch := e.take(); len(batch) > 0; batch = e.take() {
		for _, s := range batch {
			safely(s.finish)
		}
	}
}

func (e *ender) take() (batch []endedSpan) {
	e.mu.Lock()
	defer e.mu.Unlock()
	batch, e.waiting = e.waiting, nil
	if len(batch) == 0 {
		close(e.idle)
		e.idle, e.dropping = nil, false
	}
	return batch
}

func (s endedSpan) finish() {
	s.span.SetAttributes(s.about...)
	if s.err != nil {
		s.span.SetAttributes(semconv.ErrorType(s.err))
		s.span.SetStatus(codes.Error, s.err.Error())
	}
	s.span.End(trace.WithTimestamp(s.at))
}

func (e *ender) flush(ctx context.Context) error {
	e.mu.Lock()
	idle := e.idle
	e.mu.Unlock()
	if idle == nil {
		return nil
	}
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("spans are still waiting for their processor: %w", context.Cause(ctx))
	}
}

// safely runs OpenTelemetry's code, or the application's behind it, and gives a panic to its error handler.
func safely(f func()) {
	defer func() {
		if value := recover(); value != nil {
			otel.Handle(fmt.Errorf("troupe: tracing failed: %w", supervisor.Recovered(value)))
		}
	}()
	f()
}
