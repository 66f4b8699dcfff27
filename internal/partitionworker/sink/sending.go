package sink

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/supervisor"
)

// Sending is the Sink of an at-least-once consumer. It sends in order, on a goroutine that exists only while there
// is something to send. The quota bounds its messages, so they take none of the producer's buffer: one topic that
// takes no writes would otherwise fill that for all.
type Sending struct {
	// Base gives the producer's middleware its values.
	Base     context.Context
	Producer *producer.Producer
	// Start makes sure that the producer runs.
	Start func()
	Quota *output.Quota

	mu      sync.Mutex
	queue   []*delivery
	running bool
	// unfinished counts the writes that are not done, and flushed is closed when there are none.
	unfinished int
	flushed    chan struct{}
}

// delivery is a write that is under way.
type delivery struct {
	Write
	sink    *Sending
	charged int
	sent    []sent
	// pending counts the producer's batches that have yet to resolve.
	pending atomic.Int32
	one     [1]sent
}

type sent struct {
	producer.Future
	source int64
}

// Write implements Sink.
func (s *Sending) Write(w Write) bool {
	d := &delivery{Write: w, sink: s, charged: w.Output.TakeCharge()}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue = append(s.queue, d)
	s.unfinished++
	if !s.running {
		s.running = true
		go s.run(nil)
	}
	return false
}

// run sends what is due, and then what is queued. It goes on in a new goroutine if the application's middleware takes this one down.
func (s *Sending) run(due []*delivery) {
	finished := false
	defer func() {
		if !finished {
			due[0].end(&Failure{Offset: -1, Err: supervisor.Recovered(recover())})
			go s.run(due[1:])
		}
	}()
	for !finished {
		for ; len(due) > 0; due = due[1:] {
			s.Start()
			due[0].send()
		}
		s.mu.Lock()
		due, s.queue = s.queue, nil
		finished = len(due) == 0
		s.running = !finished
		s.mu.Unlock()
	}
}

func (d *delivery) send() {
	d.sent = d.one[:0]
	if d.Cautious {
		var first *output.Output
		first, d.Output = d.Output.Split(d.Output.First + 1)
		d.sendAll(first)
		if failure := d.wait(); failure != nil {
			d.Output.Release()
			d.end(failure)
			return
		}
	}
	d.sendAll(d.Output)
	// Messages that share a batch resolve together, so one callback serves them all.
	d.pending.Store(1)
	var recent [16]<-chan struct{}
	watched := 0
	resolved := d.resolved
messages:
	for _, m := range d.sent {
		for _, done := range recent[:min(watched, len(recent))] {
			if done == m.Done() {
				continue messages
			}
		}
		recent[watched%len(recent)] = m.Done()
		watched++
		d.pending.Add(1)
		m.OnDone(resolved)
	}
	resolved(producer.Metadata{}, nil)
}

// sendAll sends an output, which may be nil, and releases it.
func (d *delivery) sendAll(o *output.Output) {
	if o == nil {
		return
	}
	defer o.Release()
	s := d.sink
	var checked producer.Target
	var unroutable *producer.Future
	for e := range o.All() {
		if unroutable != nil {
			d.sent = append(d.sent, sent{*unroutable, e.Source})
			continue
		}
		known := e.To == checked || s.Producer.Routes(&e.To)
		checked = e.To
		e.To = producer.Unbuffered(e.To)
		future := s.Producer.Send(s.Base, &e.To, &e.Message)
		d.sent = append(d.sent, sent{future, e.Source})
		// A message that waits for its topic takes far more memory than the quota counts, so only one at a time does.
		if !known {
			if _, err := future.Wait(context.Background()); err != nil {
				unroutable = new(future)
			}
		}
	}
}

func (d *delivery) resolved(producer.Metadata, error) {
	if d.pending.Add(-1) == 0 {
		d.end(d.wait())
	}
}

// wait returns the failure of the oldest record among the messages that were sent, or nil.
func (d *delivery) wait() (oldest *Failure) {
	for _, m := range d.sent {
		if _, err := m.Wait(context.Background()); err != nil && (oldest == nil || m.source < oldest.Offset) {
			oldest = &Failure{m.source, err}
		}
	}
	return oldest
}

func (d *delivery) end(failure *Failure) {
	s := d.sink
	s.Quota.Add(-d.charged)
	d.Done(failure)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unfinished--
	if s.unfinished == 0 && s.flushed != nil {
		close(s.flushed)
		s.flushed = nil
	}
}

// Flush implements Sink.
func (s *Sending) Flush(ctx context.Context) {
	s.mu.Lock()
	if s.unfinished > 0 && s.flushed == nil {
		s.flushed = make(chan struct{})
	}
	flushed := s.flushed
	s.mu.Unlock()
	if flushed != nil {
		select {
		case <-flushed:
		case <-ctx.Done():
		}
	}
}
