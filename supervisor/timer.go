package supervisor

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

// Timer delivers a message to a supervised actor after a delay. The zero value
// is ready for use. It belongs to one actor, is used only inside that actor's
// Receive, and stops with the incarnation.
type Timer struct {
	alarm *alarm
}

// Set has msg delivered after d, in place of any earlier setting.
func (t *Timer) Set(ctx actor.Context, d time.Duration, msg any) {
	t.Stop()
	in := incarnationOf(ctx)
	if in.alarms == nil {
		in.alarms = make(map[*alarm]struct{})
	}
	a := &alarm{owner: in, msg: msg}
	if d > 0 {
		a.timer = time.AfterFunc(d, func() { in.send(a) })
	} else {
		in.send(a) // in a synctest bubble, Go 1.26's race detector can crash on timers that are due at once
	}
	in.alarms[a] = struct{}{}
	t.alarm = a
}

// Stop cancels the setting. Its message is not delivered, even if it is already
// in the mailbox.
func (t *Timer) Stop() {
	if t.Armed() {
		t.alarm.cancel()
	}
	t.alarm = nil
}

// Armed reports whether a message is still to come. It is false by the time the
// actor receives that message.
func (t *Timer) Armed() bool { return t.alarm != nil && t.alarm.pending() }

// alarm is one setting of a Timer. It goes through the mailbox itself, so that
// a late one can be told from its replacement.
type alarm struct {
	owner *incarnation
	timer *time.Timer // nil if there was no delay
	msg   any
}

func (a *alarm) pending() bool {
	if a.owner.ended.Load() {
		return false
	}
	_, ok := a.owner.alarms[a]
	return ok
}

func (a *alarm) cancel() {
	if a.timer != nil {
		a.timer.Stop()
	}
	delete(a.owner.alarms, a)
}

func (a *alarm) ring(ctx actor.Context) {
	if a.pending() {
		a.cancel()
		ctx.Receive(actor.WrapEnvelope(a.msg))
	}
}
