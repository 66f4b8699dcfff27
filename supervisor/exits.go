package supervisor

import (
	"fmt"
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

// abandon fences a child that missed its stop deadline, and goes on as if it
// had stopped.
func (o *overseer) abandon(ctx actor.Context, s *childState) {
	s.current.end(Reason{Kind: Shutdown})
	o.emit(ChildAbandoned, s, s.current.reason, s.stopTimeout())
	o.exited(ctx, s)
}

// exited decides what follows the end of a child's incarnation.
func (o *overseer) exited(ctx actor.Context, s *childState) {
	reason, recalled := s.current.reason, s.recalled
	s.current, s.recalled, s.state = nil, false, StateStopped
	s.timer.Stop()
	if reason.failed() {
		s.lastErr = reason.Err
	}
	policy := s.spec.Policy
	switch {
	case reason.Kind == Terminal:
		o.giveUp(ctx, s, reason)
	case o.stopping || s.removal != nil:
		if reason.failed() {
			o.emit(ChildEnded, s, reason, 0)
		}
		o.retire(ctx, s)
	case recalled && reason.Kind == Shutdown && policy.Type != Temporary:
		s.state = StateWaiting
	case policy.restartsAfter(reason.Kind):
		o.restart(ctx, s, reason)
	case reason.failed():
		o.giveUp(ctx, s, reason)
	default:
		o.emit(ChildEnded, s, reason, 0)
		o.retire(ctx, s)
	}
}

// restart charges the child's budget, and schedules its next start if that allows.
func (o *overseer) restart(ctx actor.Context, s *childState, reason Reason) {
	policy := s.spec.Policy
	s.budget.charge(policy, s.started, time.Now())
	if s.budget.spent && policy.OnExhausted != Hold {
		err := fmt.Errorf("%s: %w (%d in %v): %w",
			o.pathOf(s), ErrBudgetSpent, policy.MaxRestarts, policy.Window, reason.cause())
		o.giveUp(ctx, s, Reason{Kind: Crash, Err: err, Stack: reason.Stack})
		return
	}
	kind := ChildRestarting
	s.state = StateRestarting
	if s.budget.spent {
		kind, s.state = ChildHeld, StateHeld
	}
	s.restarts, s.restartedAt = s.restarts+1, time.Now()
	delay := policy.Backoff.Delay(s.budget.attempt)
	if s.hurried {
		s.hurried, delay = false, 0
	}
	s.timer.Set(ctx, delay, backoffOver{s})
	if !s.dynamic() {
		o.recallSiblings(s)
		if s.restarts > policy.MaxRestarts {
			o.tree.releaseStart() // this child may never start, and the caller needs a Tree to stop
		}
	}
	o.emit(kind, s, reason, delay)
}

// recallSiblings marks the children that the strategy restarts along with s.
func (o *overseer) recallSiblings(s *childState) {
	var siblings []*childState
	switch o.spec.strategy {
	case OneForOne:
	case OneForAll:
		siblings = o.static
	case RestForOne:
		siblings = o.static[s.index:]
	}
	for _, sibling := range siblings {
		sibling.recalled = sibling.current != nil
	}
}

// giveUp passes on a failure that no restart follows: to the child's GaveUp, or
// else to the supervisor's own parent.
func (o *overseer) giveUp(ctx actor.Context, s *childState, reason Reason) {
	if gaveUp := s.spec.GaveUp; gaveUp != nil {
		o.emit(ChildEnded, s, reason, 0)
		o.call(func() { gaveUp(reason.Err) })
	} else {
		o.emit(ChildEscalated, s, reason, 0)
		o.beginStop(ctx, reason)
	}
	o.retire(ctx, s)
}

// retire marks a child that has no incarnation as ended for good. It is safe to
// repeat.
func (o *overseer) retire(ctx actor.Context, s *childState) {
	s.state = StateStopped
	s.timer.Stop()
	if o.dynamic[s.spec.Name] == s {
		delete(o.dynamic, s.spec.Name)
		o.finishRemoval(ctx, s)
	}
}
