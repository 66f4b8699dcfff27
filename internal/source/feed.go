package source

import (
	"sync/atomic"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/inbox"
	"github.com/troupe-go/troupe/kafka"
)

// feed queues the chunks of one actors.Feed. Each has a queue of its own, so no late chunk can reach a later reader.
type feed struct {
	fetching *actors.Feed
	wake     func()
	arrived  inbox.Inbox[actors.Delivery]
	// awaited is set while the reader has nothing to do. A chunk wakes no reader that is busy.
	awaited, closed atomic.Bool
	// queue is the reader's. It is the rest of taken, whose memory goes back to the inbox.
	queue, taken []actors.Delivery
}

func openFeed(cfg *Config, from kafka.Position) *feed {
	f := &feed{wake: cfg.Wake}
	f.fetching = cfg.Fetchers.Open(actors.FeedSpec{
		Partition: cfg.Partition, TopicID: cfg.TopicID, From: from,
		Account: cfg.Account, Deliver: f.deliver, End: cfg.End, EndMoved: cfg.EndMoved,
	})
	return f
}

func (f *feed) deliver(d actors.Delivery) {
	f.arrived.Put(d)
	if f.closed.Load() {
		discard(f.arrived.Take(nil))
	} else if f.awaited.Swap(false) {
		f.wake()
	}
}

func (f *feed) holding() bool {
	if len(f.queue) == 0 {
		f.taken = f.arrived.Take(f.taken)
		f.queue = f.taken
	}
	return len(f.queue) > 0
}

// take returns the next delivery. If there is none, wake is called when there is.
func (f *feed) take() (d actors.Delivery, ok bool) {
	if len(f.queue) == 0 {
		f.awaited.Store(true) // before looking, so that no arrival is missed
		if !f.holding() {
			return d, false
		}
		f.awaited.Store(false)
	}
	d, f.queue[0], f.queue = f.queue[0], actors.Delivery{}, f.queue[1:]
	return d, true
}

func (f *feed) close() {
	f.fetching.Close()
	f.closed.Store(true)
	discard(append(f.queue, f.arrived.Take(nil)...))
	f.queue, f.taken = nil, nil
}

func discard(deliveries []actors.Delivery) {
	for i := range deliveries {
		deliveries[i].Chunk.Release()
		lease := deliveries[i].TakeLease()
		lease.Release()
	}
}
