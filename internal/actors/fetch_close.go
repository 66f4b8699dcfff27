package actors

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/wire"
)

// closeTimeout is the most that closing fetch sessions adds to a stop.
const closeTimeout = time.Second

// disconnect closes the fetch session, and then the sockets. A broker has room for a limited number of sessions,
// and keeps an abandoned one from other clients for two minutes.
func (f *fetcher) disconnect() {
	// A socket serves one request at a time, and the main one may be parked in a long poll.
	use, other := f.main, f.side
	if f.main.out != nil {
		use, other = other, use
	}
	other.hangUp()
	broker, known := f.shared.cluster.View().Brokers[f.node]
	if f.session.id == 0 || !known {
		use.hangUp()
		return
	}
	ctx, done := context.WithTimeout(use.sockets.ctx, closeTimeout)
	context.AfterFunc(ctx, use.hangUp)
	f.shared.closing.add(ctx)
	req := kmsg.NewPtrFetchRequest()
	req.SessionID, req.SessionEpoch = f.session.id, -1
	f.shared.cluster.Send(broker.Addr, use.sockets, &wire.Call{
		Ctx:     wire.WithPins(ctx, f.shared.cfg.Pins),
		Request: req,
		Fetch:   wire.FetchOptions{Admit: func(int) bool { return false }},
		Done:    func(wire.Reply) { done() },
	})
}

// closingSessions holds a context for each session that is being closed, which ends when that is over.
// The fetchers thus close theirs all at once, and only the router, which stops last, waits.
type closingSessions struct {
	mu      sync.Mutex
	pending []context.Context
}

func (c *closingSessions) add(ctx context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending = append(slices.DeleteFunc(c.pending, func(earlier context.Context) bool { return earlier.Err() != nil }), ctx)
}

func (c *closingSessions) wait() {
	c.mu.Lock()
	pending := c.pending
	c.pending = nil
	c.mu.Unlock()
	for _, ctx := range pending {
		<-ctx.Done()
	}
}
