package child

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"time"
)

// Sending is the part of a job that concerns a producer.
type Sending struct {
	Records int64
	Codec   string
	Linger  time.Duration
	// Samples are sent round and round.
	Samples []Sample
}

// MaxBytes returns the limit on a record that the samples need, or 0 if a client's default will do.
func (s Sending) MaxBytes() int {
	if len(s.Samples) == 0 || len(s.Samples[0].Value) < 900_000 {
		return 0
	}
	return len(s.Samples[0].Value) + 1024
}

// Sample is the content of one record. It has three headers, or none.
type Sample struct {
	Key, Value []byte
	Headers    []Header
}

// Header is one header of a sample.
type Header struct {
	Key   string
	Value []byte
}

// Meter counts what a producer writes and what it hears back.
type Meter struct {
	job                 Job
	written, unanswered atomic.Int64
	failure             atomic.Pointer[error]
	answered            chan struct{}
}

// Dial opens a connection whose writes are counted.
func (m *Meter) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := m.job.Dial(ctx, network, addr)
	return meteredConn{conn, m}, err
}

type meteredConn struct {
	net.Conn
	meter *Meter
}

func (c meteredConn) Write(p []byte) (int, error) {
	c.meter.written.Add(int64(len(p)))
	return c.Conn.Write(p)
}

// Answer counts the outcome of one record.
func (m *Meter) Answer(err error) {
	if err != nil {
		m.failure.Store(new(err))
	}
	if m.unanswered.Add(-1) == 0 {
		close(m.answered)
	}
}

// Connector makes a client that dials through the meter, and tells it the outcome of each send. Finish flushes and closes.
type Connector func(Job, *Meter) (send func(*Sample), finish func() error, err error)

// Producer makes a task that sends the job's records from one goroutine, as fast as the client takes them.
func Producer(connect Connector) Task {
	return func(job Job) (Result, error) {
		meter := &Meter{job: job, answered: make(chan struct{})}
		meter.unanswered.Store(job.Sending.Records)
		began, cpuBefore := time.Now(), CPUTime()
		send, finish, err := connect(job, meter)
		if err != nil {
			return Result{}, err
		}
		samples := job.Sending.Samples
		for left := job.Sending.Records; left > 0; left -= int64(len(samples)) {
			for i := range min(left, int64(len(samples))) {
				send(&samples[i])
			}
		}
		if err := finish(); err != nil {
			return Result{}, err
		}
		<-meter.answered
		if err := meter.failure.Load(); err != nil {
			return Result{}, fmt.Errorf("a send failed: %w", *err)
		}
		return Result{CPU: CPUTime() - cpuBefore, Elapsed: time.Since(began), Written: meter.written.Load()}, nil
	}
}
