package partitionworker

import (
	"errors"
	"fmt"
	"maps"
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
	err      error
	// poisoned says that no attempt is left, whatever the count.
	poisoned bool
	// named says that the handler blamed the batch's first record.
	named bool
	// probe marks half of a batch that was split. It gets one attempt, unless it is a single record.
	probe bool
	// release is what an operator chose, in place of the policy.
	release Action
}

func (s strike) spent(policy FailurePolicy) bool {
	return s.poisoned || s.attempts >= policy.Attempts || s.probe && s.attempts > 0
}

// action is what is to be done with a strike that is spent.
func (s strike) action(policy FailurePolicy) Action {
	if s.release != "" {
		return s.release
	}
	if find(s.err, undecodable) != nil {
		return policy.OnDecode
	}
	return policy.Then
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

// strikeAt returns the strike of what begins at offset, and whether there are any others that matter.
func (p *Partition) strikeAt(offset int64) (s strike, found, others bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.strikes) > 0 {
		finished := p.Position()
		maps.DeleteFunc(p.strikes, func(first int64, _ strike) bool { return first < finished })
	}
	s, found = p.strikes[offset]
	return s, found, len(p.strikes) > 0
}

// charge records that the call for first to last failed, and reports it. It is
// the one place where attempts are spent, for errors, panics and timeouts alike.
func (p *Partition) charge(r *runner, first, last int64, err error, crashed bool) (s strike) {
	counted := false
	p.editStrikes(r, func(strikes map[int64]strike) {
		s, counted = strikes[first], true
		s.last, s.err, s.named = last, err, find(err, failedAt) != nil && find(err, failedAt).offset == first
		s.probe = s.probe && !s.named && first != last
		s.waits++
		if crashed {
			s.crashes++
		}
		if crashed || find(err, retryAfter) == nil {
			s.attempts++
			s.poisoned = s.poisoned || find(err, poison) != nil
		}
		strikes[first] = s
		p.noteFailure(first, s.attempts, err, s.held(p.cfg.Failure))
	})
	if !counted {
		return s
	}
	p.cfg.Bus.Emit(telemetry.HandlerFailed{TopicPartition: p.TopicPartition, Offset: first, LastOffset: last, Attempts: s.attempts, Err: err})
	if s.held(p.cfg.Failure) {
		p.cfg.Bus.Emit(telemetry.PartitionHeld{TopicPartition: p.TopicPartition, Offset: first, Attempts: s.attempts, Err: err})
	}
	return s
}

func (s strike) held(policy FailurePolicy) bool { return s.spent(policy) && s.action(policy) == Hold }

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
	if !action.setsAside() {
		return fmt.Errorf("a held record cannot be released by %q", action)
	}
	err := fmt.Errorf("%v at offset %d: %w", p.TopicPartition, offset, ErrNotHeld)
	p.order(func(o *orders) {
		if s, ok := p.strikes[offset]; ok && s.held(p.cfg.Failure) {
			s.release, o.released, err = action, true, nil
			p.strikes[offset] = s
			p.revive()
		}
	})
	return err
}
