package actors

import (
	"strconv"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/supervisor"
)

// fetcherIdleTime is how long a fetcher with no feed is kept. Meanwhile it has a part of the budget that
// the others could use, but a feed that comes back after a seek or a rebalance finds its sockets open.
const fetcherIdleTime = 10 * time.Second

func fetcherName(node int32) string { return "fetcher " + strconv.Itoa(int(node)) }

// handToFetcher gives a feed to a broker's fetcher, which it starts if there is none.
func (f *Fetchers) handToFetcher(node int32, feed *Feed) {
	f.mu.Lock()
	defer f.mu.Unlock()
	handle := f.fetchers[node]
	if handle == nil {
		handle = &supervisor.Handle{}
		f.fetchers[node] = handle
		f.tree.Add(supervisor.Child{
			Name:   fetcherName(node),
			New:    func() actor.Actor { return &fetcher{shared: f, node: node, handle: handle} },
			Policy: f.cfg.Restart,
			Handle: handle,
		})
	}
	feed.handTo(handle, adopt{feed}) // under the lock, so that removeIdleFetcher sees it
}

// removeIdleFetcher stops a fetcher, unless a feed is on its way to it.
func (f *Fetchers) removeIdleFetcher(node int32, handle *supervisor.Handle) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for feed := range f.feeds {
		if feed.holder.Load() == handle {
			return
		}
	}
	if f.fetchers[node] == handle {
		delete(f.fetchers, node)
		f.tree.Remove(fetcherName(node), nil)
	}
}
