package partitionworker

import (
	"runtime/pprof"
	"time"

	"github.com/troupe-go/troupe/supervisor"
)

// A runner's activity. Whoever ends a rest starts the next goroutine.
const (
	awake int32 = iota
	signalled
	resting
)

// main is the runner's first goroutine.
func (r *runner) main(predecessor <-chan struct{}) {
	if predecessor != nil {
		// A worker that was killed did not stay to see its handler terminate.
		select {
		case <-predecessor:
		case <-time.After(abandonAfter):
		}
	}
	select {
	case <-r.p.ready:
	case <-r.waits.Done():
	}
	if r.waits.Err() != nil {
		r.end()
		return
	}
	r.work(r.build)
}

// resume is each later goroutine.
func (r *runner) resume() { r.work(r.stir) }

// work ends the incarnation unless the runner goes to rest, even if the handler calls runtime.Goexit.
func (r *runner) work(first func()) {
	pprof.SetGoroutineLabels(r.ctx)
	rests := false
	defer func() {
		if !rests {
			defer r.end()
			r.contain(r.terminate)
		}
	}()
	r.contain(func() {
		first()
		rests = r.loop()
	})
}

func (r *runner) end() {
	reason := supervisor.Reason{Kind: supervisor.Normal}
	if r.crash != nil {
		reason = *r.crash
	}
	r.leave()
	r.worker(ended{reason})
}

func (r *runner) leave() { r.leaving.Do(func() { close(r.gone) }) }

// signal has the runner look for work.
func (r *runner) signal() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
	if r.activity.Swap(signalled) == resting {
		go r.resume()
	}
}

// sleep waits for a signal or for what is due next. With nothing unfinished it reports
// instead that the runner rests, and the goroutine must return without touching it:
// the stacks of idle partitions would be scanned by every garbage collection.
func (r *runner) sleep() (rests bool) {
	r.review()
	r.seat.yield()
	r.park()
	r.trimAcks()
	until := r.nextDue()
	switch {
	case !until.IsZero():
		r.sleepUntil(until)
	case r.window.head != nil || r.counter == nil:
		<-r.wake
	default:
		return r.goToRest()
	}
	return false
}

func (r *runner) sleepUntil(until time.Time) {
	if r.timer == nil {
		r.timer = time.NewTimer(0)
	}
	r.timer.Reset(time.Until(until))
	select {
	case <-r.wake:
	case <-r.timer.C:
	}
}

// goToRest reports false if a signal has come since the last try.
func (r *runner) goToRest() bool {
	r.p.progress.Rest(r.counter)
	if r.activity.CompareAndSwap(awake, resting) {
		return true
	}
	r.stir()
	return false
}

// stir ends a rest. It takes the signal that did so, since the loop is about to look.
func (r *runner) stir() {
	select {
	case <-r.wake:
	default:
	}
	r.activity.Store(awake)
	r.p.progress.Stir(r.counter)
	r.p.disturb()
}
