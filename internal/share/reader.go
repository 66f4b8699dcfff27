package share

import (
	"time"

	"github.com/troupe-go/troupe/internal/offsetmap"
	"github.com/troupe-go/troupe/internal/source"
	"github.com/troupe-go/troupe/kafka"
)

// Reader is the Source of one epoch of a worker, and takes its acks. It yields each locked record once, in no order.
// What the worker has not finished when the reader closes goes to the next one.
type Reader struct {
	p    *Partition
	wake func()
	load Load
	// lost is set once a record that the worker has is no longer locked.
	lost bool
}

// Read returns the partition's reader from now on. wake says that it has news, and must not block.
func (p *Partition) Read(wake func()) *Reader {
	p.g.mu.Lock()
	defer p.g.mu.Unlock()
	p.locks.move(everything, given, waiting)
	p.reader = &Reader{p: p, wake: wake}
	return p.reader
}

// ifCurrent runs f under the lock, unless the reader has been closed or replaced.
func (r *Reader) ifCurrent(f func(*Partition)) {
	r.p.g.mu.Lock()
	defer r.p.g.mu.Unlock()
	if r.p.reader == r {
		f(r.p)
	}
}

// Close ends the reader. The locks stay for the next one, for as long as a lock lasts.
func (r *Reader) Close() {
	r.ifCurrent(func(p *Partition) {
		p.reader, p.closedAt = nil, time.Now()
		p.locks.move(everything, given, waiting)
		p.g.wakeAll()
	})
}

// Next implements source.Source. The run begins wherever the broker has acquired records.
func (r *Reader) Next(kafka.Position) (run source.Run, ok bool, err error) {
	r.ifCurrent(func(p *Partition) {
		if !p.reads() {
			return
		}
		rules := p.g.rules.Load()
		for _, s := range p.locks.spans {
			if s.state == waiting && !rules.suspects(s.delivery) {
				run, ok, err = r.give(s, rules), true, nil
				return
			} else if s.state == unreadable && err == nil {
				err = s.delivery.err
			}
		}
		if next, s := p.g.nextSuspect(); next == p {
			p.g.isolated = p
			run, ok, err = r.give(s, rules), true, nil
		}
	})
	return run, ok, err
}

func (r *Reader) give(s span, rules *rules) source.Run {
	spent := s.delivery.count >= rules.giveUpAt
	if spent {
		s.To = s.From + 1 // only single records are set aside
	}
	r.p.locks.move(s.Range, waiting, given)
	r.load.Unread += s.size()
	return source.Run{Batch: s.delivery.within(s.Range), From: s.From, Next: kafka.At(s.To), Redelivered: s.delivery.count - 1, Spent: spent}
}

// Due implements source.Source.
func (*Reader) Due() time.Time { return time.Time{} }

// Holding implements source.Source. Locked records are the Group's, and cannot be fetched again.
func (*Reader) Holding() bool { return false }

// Starved implements source.Source.
func (r *Reader) Starved() (starved bool) {
	r.ifCurrent(func(p *Partition) { starved = p.g.starved })
	return starved
}

// Rest implements source.Source.
func (*Reader) Rest() {}

// Drop implements source.Source.
func (*Reader) Drop() {}

// Lost reports whether a record that the worker has is no longer locked. The worker must then cancel its calls.
func (r *Reader) Lost() (lost bool) {
	r.ifCurrent(func(*Partition) { lost = r.lost })
	return lost
}

// Expecting reports whether the reader has records to give, or may have once the fetch in flight is answered.
func (r *Reader) Expecting() (expecting bool) {
	r.ifCurrent(func(p *Partition) { expecting = p.fetching || p.locks.count(waiting) > 0 })
	return expecting
}

// Accept says that records are finished.
func (r *Reader) Accept(now time.Time, finished []offsetmap.Range) {
	r.ifCurrent(func(p *Partition) {
		for _, offsets := range finished {
			p.locks.move(offsets, given, accepted)
		}
		p.activeAt = now
		p.owe(now)
		p.g.changed(p)
	})
}

// HandBack releases records that the worker has withdrawn, and those that it has yet to be given. Of the latter it keeps
// any that have been delivered before, unless all is set.
func (r *Reader) HandBack(now time.Time, withdrawn []offsetmap.Range, all bool) {
	r.ifCurrent(func(p *Partition) {
		for _, offsets := range withdrawn {
			p.locks.move(offsets, given, waiting)
		}
		p.handBack(now, func(s *span) bool { return s.state == waiting && (all || s.delivery.count == 1) })
	})
}

// Report says what the worker is doing, at the end of each of its turns. It returns when records last arrived.
func (r *Reader) Report(now time.Time, load Load) (arrivedAt time.Time) {
	r.ifCurrent(func(p *Partition) {
		p.pace.note(now, r.load, load)
		if load.Draining {
			p.beginLeaving(now)
		}
		if r.load != load {
			r.load = load
			p.g.changed(p)
		}
		arrivedAt = p.arrivedAt
	})
	return arrivedAt
}
