package troupe

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/troupe-go/troupe/supervisor"
)

// appConsumer is one consumer of an application, across its restarts.
type appConsumer struct {
	app         *appRun
	name        string
	cfg         Config
	handler     Handler
	ownProducer bool
	latest      atomic.Pointer[Consumer]
}

func (a *appConsumer) run(ctx context.Context) error {
	c, err := start(ctx, a.cfg, a.handler, a)
	if err != nil {
		return err
	}
	return c.Wait()
}

// handOver makes next the latest run, before it starts. It keeps what an operator has set: the pauses and the limits.
func (a *appConsumer) handOver(next *Consumer) {
	if last := a.latest.Load(); last != nil {
		next.member.CopyPauses(last.member)
		limits := last.flow.Snapshot()
		next.flow.SetRateLimit(limits.RateLimit)
		next.flow.SetMaxConcurrency(limits.MaxConcurrency)
		next.flow.SetConcurrency(limits.Concurrency)
	}
	a.latest.Store(next)
}

// restartsAfter reports whether a run that ended with err is left to the restart policy. a may be nil.
func (a *appConsumer) restartsAfter(err error) bool {
	return a != nil && isPassing(err) && !a.app.ended()
}

// isPassing reports whether a consumer's failure may pass: one of its actors crashed more often than its policy allows.
// Every other failure is a decision, of a handler, a failure policy or a broker, that a restart would only meet again.
func isPassing(err error) bool {
	return !errors.Is(err, ErrClosed) && (errors.Is(err, ErrRestartsExhausted) || errors.Is(err, supervisor.ErrKilled))
}
