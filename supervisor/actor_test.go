package supervisor_test

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/supervisor"
)

func TestHandleIsBoundBeforeTheActorIsMade(t *testing.T) {
	run(t, func(r *rig) {
		a := r.child("a", steady)
		build := a.New
		a.New = func() actor.Actor {
			a.Handle.Send("early")
			return build()
		}
		equal(r, "Send before the start", a.Handle.Send("dropped"), false)
		r.start(supervisor.OneForOne, a)
		equal(r, "Send(nil)", a.Handle.Send(nil), false)
		r.expect("+a a:early")
	})
}

func TestExitLetsNoFurtherMessageThrough(t *testing.T) {
	run(t, func(r *rig) {
		r.start(supervisor.OneForOne, r.child("a", with(steady, supervisor.Transient), on[*actor.Stopped](func(actor.Context) {
			r.note("stopped")
		})))
		r.do("a", func(ctx actor.Context) {
			ctx.Send(ctx.Self(), "queued")
			exit(supervisor.Normal, nil)(ctx)
			exit(supervisor.Terminal, errBoom)(ctx)
		})
		r.expect("+a -a stopped ended(a)")
	})
}

func TestGoAndSelfReachOnlyTheirOwnIncarnation(t *testing.T) {
	run(t, func(r *rig) {
		r.start(supervisor.OneForOne, r.child("a", steady))
		r.do("a", func(ctx actor.Context) {
			self := supervisor.Self(ctx)
			supervisor.Go(ctx, func(context.Context) string { self("self"); return "result" })
			supervisor.Go(ctx, func(context.Context) error { return nil })
			supervisor.Go(ctx, func(life context.Context) string {
				<-life.Done()
				time.Sleep(time.Minute)
				self("stale")
				r.note("cancelled")
				return "stale"
			})
		})
		r.expect("+a a:self a:result")
		r.do("a", crash)
		r.pass(time.Minute)
		r.expect("-a restarting(a) +a cancelled")
	})
}

func TestFailureInGoCrashesTheActor(t *testing.T) {
	for _, fail := range []func(){func() { panic(errBoom) }, runtime.Goexit} {
		run(t, func(r *rig) {
			r.start(supervisor.OneForOne, r.child("a", steady))
			r.do("a", func(ctx actor.Context) {
				supervisor.Go(ctx, func(context.Context) string { fail(); return "unreached" })
			})
			r.expect("+a -a restarting(a)")
		})
	}
}

func TestTimerDeliversOnlyItsCurrentSetting(t *testing.T) {
	run(t, func(r *rig) {
		var timer supervisor.Timer
		r.start(supervisor.OneForOne, r.child("a", steady))
		// overdue leaves a setting that has fired in the mailbox.
		overdue := func(ctx actor.Context) {
			timer.Set(ctx, time.Second, "stale")
			time.Sleep(2 * time.Second)
		}
		r.do("a", func(ctx actor.Context) {
			overdue(ctx)
			timer.Stop()
			overdue(ctx)
			timer.Set(ctx, time.Second, "current")
		})
		r.pass(5*time.Second - 1)
		r.expect("+a")
		equal(r, "Armed while set", timer.Armed(), true)
		r.do("a", sleep(0)) // orders that read before the actor's next write
		r.pass(1)
		r.expect("a:current")
		equal(r, "Armed after delivery", timer.Armed(), false)
	})
}

func TestTimerStopsWithTheIncarnation(t *testing.T) {
	run(t, func(r *rig) {
		var fatal, later supervisor.Timer
		r.start(supervisor.OneForOne, r.child("a", steady))
		r.do("a", func(ctx actor.Context) {
			fatal.Set(ctx, time.Second, script(crash))
			later.Set(ctx, time.Minute, "stale")
		})
		r.pass(time.Hour)
		r.expect("+a -a restarting(a) +a")
		equal(r, "Armed", later.Armed(), false)
	})
}
