package partitionworker

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/troupe-go/troupe/telemetry"
)

// strike is the history of a record, or a batch, that has failed. It lives in
// the Partition, so that a restart neither forgets attempts nor cuts the batch anew.
type strike struct {
	last     int64 // the batch's last offset
	attempts int   // spent
	waits    int   // failures in a row, spent or not; they drive the backoff
	crashes  int
	err      error     // the latest that spent an attempt
	at       time.Time // of err
	// poisoned says that no attempt is left, whatever the count.
	poisoned bool
	// namings counts the attempts for which the handler blamed the batch's first
	// record, and named says that those alone condemn it.
	namings int
	named   bool
	// probe marks half of a batch that was split. It gets one attempt, unless it is a single record.
	probe bool
	// release is what an operator chose, in place of the policy.
	release Action
	// setAside says that a policy has dealt with the record.
	setAside bool
	// unwritten is why its entry could not be stored, at the latest of so many writes.
	unwritten error
	writes    int
}

func (s strike) spent(policy FailurePolicy) bool {
	return s.poisoned || s.attempts >= policy.Attempts || s.probe && s.attempts > 0
}

// action is what is to be done with a strike that is spent.
func (s strike) action(policy FailurePolicy) Action {
	switch {
	case s.release != "":
		return s.release
	case find(s.err, unopened) != nil:
		return Hold
	case find(s.err, undecodable) != nil:
		return policy.OnDecode
	case policy.retries && !s.poisoned:
		return retryLater
	}
	return policy.Then
}

func (s strike) held(policy FailurePolicy) bool {
	return s.spent(policy) && (s.action(policy) == Hold || s.unwritten != nil)
}

// givenUp reports whether a policy takes over from the handler.
func (s strike) givenUp(policy FailurePolicy) bool {
	return s.spent(policy) && s.action(policy) != Hold
}

// editStrikes calls edit under the lock, unless r's view of the partition is out of date.
func (p *Partition) editStrikes(r *runner, edit func(map[int64]strike)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.runner == r && r.ctx.Err() == nil && !p.orders.moved {
		if p.strikes == nil {
			p.strikes = map[int64]strike{}
		}
		edit(p.strikes)
	}
}

// pruneStrikes drops strikes that the progress has passed, and reports whether any
// remain. Stopping at a live one keeps it cheap, and a map's random order keeps the
// stale ones few. It needs the lock.
func (p *Partition) pruneStrikes() bool {
	for first := range p.strikes {
		if first >= p.Position() {
			return true
		}
		delete(p.strikes, first)
	}
	p.strikes = nil
	return false
}

// extent returns how many of a task's records belong in one call. Records that
// were fetched again may be cut differently, but what failed is tried unchanged.
func (p *Partition) extent(t *task) (n int) {
	if t.len() == 1 {
		return 1
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	s, struck := p.strikes[t.first]
	for record := range t.batch.All() {
		if _, another := p.strikes[record.Offset]; n > 0 && (another || struck && record.Offset > s.last) {
			break
		}
		n++
	}
	return n
}

// strikeOf returns a task's strike, or the zero one.
func (p *Partition) strikeOf(t *task) strike {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.strikes[t.first]
	if t.len() == 1 && s.last > t.last && !s.named {
		// All that is left of a batch: the attempts may have been spent for another record.
		s = strike{last: t.last, waits: s.waits, crashes: s.crashes, release: s.release}
		p.strikes[t.first] = s
	}
	return s
}

// condemned reports whether the handler will not be called for the record at offset.
func (p *Partition) condemned(offset int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.strikes[offset]
	return s.last == offset && (s.setAside || s.givenUp(p.policy))
}

// pardon drops the strike of what is finished.
func (p *Partition) pardon(r *runner, first int64) {
	p.editStrikes(r, func(strikes map[int64]strike) {
		if delete(strikes, first); p.state == telemetry.Held && r.failures == 0 {
			p.state = telemetry.Retrying // Snapshot finds any other that is held
		}
	})
}

// charge records that the call for a span failed, and reports it. It is the one
// place where attempts are spent, for errors, panics and timeouts alike.
func (p *Partition) charge(r *runner, of span, err error, crashed bool) (s strike) {
	blamed, poisoned, at := crashed || find(err, retryAfter) == nil, find(err, poison) != nil, find(err, failedAt|doneBefore)
	naming := at != nil && at.kind == failedAt && at.offset == of.first
	counted := false
	p.editStrikes(r, func(strikes map[int64]strike) {
		s, counted = strikes[of.first], true
		s.last = of.last
		s.waits++
		if crashed {
			s.crashes++
			p.crashing = true
		}
		if blamed {
			s.attempts++
			s.err, s.at = err, time.Now()
			if naming {
				s.namings++
			}
			s.named = naming && (poisoned || s.namings >= p.policy.Attempts)
			s.probe = s.probe && !naming && of.first != of.last
			s.poisoned = s.poisoned || poisoned
		}
		strikes[of.first] = s
		p.noteFailure(of.first, s.attempts, err, s.held(p.policy))
	})
	if !counted {
		return s
	}
	p.cfg.Bus.Emit(telemetry.HandlerFailed{TopicPartition: p.TopicPartition, Offset: of.first, LastOffset: of.last, Attempts: s.attempts, Err: err})
	if s.held(p.policy) {
		p.cfg.Bus.Emit(telemetry.PartitionHeld{TopicPartition: p.TopicPartition, Offset: of.first, Attempts: s.attempts, Err: err})
	}
	return s
}

// oldestHeld returns the failure that an operator has to deal with first, or nil. It needs the lock.
func (p *Partition) oldestHeld() (oldest *telemetry.Failure) {
	position := p.Position()
	for first, s := range p.strikes {
		if first >= position && s.held(p.policy) && (oldest == nil || first < oldest.Offset) {
			oldest = &telemetry.Failure{Offset: first, Attempts: s.attempts, Error: cmp.Or(s.unwritten, s.err).Error(), At: s.at}
		}
	}
	return oldest
}

// noteFailure needs the lock.
func (p *Partition) noteFailure(offset int64, attempts int, err error, held bool) {
	p.failure = &telemetry.Failure{Offset: offset, Attempts: attempts, Error: err.Error(), At: time.Now()}
	if held {
		p.state = telemetry.Held
	} else if p.state != telemetry.Held {
		p.state = telemetry.Retrying
	}
}

// ErrNotHeld is the error of releasing a record that is not being held.
var ErrNotHeld = errors.New("no record is held at that offset")

// Release applies action, in place of holding, to what is held at offset. A held
// batch is split, and only the records that fail alone are set aside.
func (p *Partition) Release(offset int64, action Action) error {
	if !action.setsAside() || action == retryLater {
		return fmt.Errorf("a held record cannot be released by %q", action)
	}
	if aside := &p.cfg.Aside; action != Skip && aside.Topic == "" && aside.Sink == nil {
		return errNowhere
	}
	err := fmt.Errorf("%v at offset %d: %w", p.TopicPartition, offset, ErrNotHeld)
	p.order(func(o *orders) {
		if s, ok := p.strikes[offset]; ok && s.held(p.policy) {
			s.release, o.released, err = action, true, nil
			p.strikes[offset] = s
			p.revive()
		}
	})
	return err
}
