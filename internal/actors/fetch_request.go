package actors

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

const (
	// maxResponseBytes is the most that one request asks for.
	maxResponseBytes = 16 << 20
	// leastResponseBytes is the least free memory that is worth a request.
	leastResponseBytes = 256 << 10

	// The main socket waits for the side socket, so that it can take its feeds
	// over. These bound that delay.
	minSideWait = 2 * time.Millisecond
	maxSideWait = 32 * time.Millisecond

	// FetchGrace is how long past its max wait a fetch may stay unanswered.
	FetchGrace = 5 * time.Second
	// LastFetchByName is the last version that names topics, for those with no id.
	LastFetchByName = 12
)

// fetchRequest is a request that is out.
type fetchRequest struct {
	lane    *lane
	feeds   map[*Feed]bool // nil for the session's
	full    bool           // it depends on no earlier request
	parks   bool           // it may sit at the broker for the whole max wait
	spoiled bool           // the session must start anew after it

	// These belong to the socket's reader until the reply.
	lease Lease
	room  int
}

// covers reports whether the request asked for the position of the slot's present feed.
func (r *fetchRequest) covers(sl *slot) bool {
	if sl.feed == nil || sl.feed.closed.Load() {
		return false
	}
	if r.feeds != nil {
		return r.feeds[sl.feed] && sl.asked == nil
	}
	return sl.asked == sl.feed
}

// send puts out the one request that is due, if any.
func (f *fetcher) send() {
	defer f.spare.Release()
	if f.side.out != nil {
		return
	}
	switch {
	case f.sendOversized():
	case f.main.out == nil:
		f.sendMain(f.credit(&f.main))
	case f.main.out.parks:
		f.sendSide(f.credit(&f.side))
	}
}

func (f *fetcher) sendMain(c credit) {
	count := f.session.size + len(f.session.waiting)
	for _, sl := range f.session.stale {
		if is := c.ready(sl); is && !sl.inSession {
			count++
		} else if !is && sl.inSession {
			count--
		}
	}
	lease, ok := f.reserve(c.responseBytes(count))
	if !ok {
		return
	}
	out := &fetchRequest{lane: &f.main, full: f.session.epoch == 0, lease: lease, room: lease.Size()}
	req := kmsg.NewPtrFetchRequest()
	req.MinBytes = 1
	f.session.fill(req, c)
	// During a backlog the chunks may add up to less than min_bytes, and each would wait in vain.
	if out.parks = f.session.behind == 0; out.parks {
		req.MinBytes = int32(min(f.cfg.MinBytes, out.room))
	}
	f.dispatch(out, req, f.cfg.MaxWait)
}

func (f *fetcher) sendSide(c credit) {
	var slots []*slot
	for _, sl := range f.session.stale {
		if sl.asked == nil && c.ready(sl) {
			slots = append(slots, sl)
		}
	}
	if lease, ok := f.reserve(c.responseBytes(len(slots))); ok {
		f.dispatchSide(&fetchRequest{lease: lease, room: lease.Size()}, slots, c)
	}
}

func (f *fetcher) sendOversized() bool {
	f.oversized = slices.DeleteFunc(f.oversized, func(sl *slot) bool { return sl.room.Size() == 0 })
	for _, sl := range f.oversized {
		if f.main.out == nil || !f.main.out.covers(sl) {
			sl.asked = nil
			f.dispatchSide(&fetchRequest{room: sl.room.Size()}, []*slot{sl}, credit{usual: sl.room.Size(), wide: sl.room.Size()})
			return true
		}
	}
	return false
}

// reserve leases memory for a response. A long poll keeps its
// lease while it is parked, so no broker may take more than its part.
func (f *fetcher) reserve(wanted int) (Lease, bool) {
	if wanted == 0 || f.awaited {
		return Lease{}, false
	}
	if lease := f.spare; lease.Size() > 0 {
		f.spare = Lease{}
		return lease, true
	}
	most, self := min(wanted, f.cfg.Budget.ShareSize()/(2*f.brokers()), maxResponseBytes), f.self
	lease, ok := f.account.reserve(min(most, leastResponseBytes), most, func(l Lease) { self(reserved{lease: l}) })
	f.awaited = !ok
	return lease, ok
}

func (f *fetcher) dispatchSide(out *fetchRequest, slots []*slot, c credit) {
	out.lane, out.full, out.feeds = &f.side, true, make(map[*Feed]bool, len(slots))
	for _, sl := range slots {
		out.feeds[sl.feed] = true
	}
	req := kmsg.NewPtrFetchRequest()
	req.SessionEpoch, req.MinBytes = -1, int32(min(f.cfg.MinBytes, out.room))
	addPartitions(req, slots, c)
	f.dispatch(out, req, min(f.sideWait, f.cfg.MaxWait))
}

func (f *fetcher) dispatch(out *fetchRequest, req *kmsg.FetchRequest, wait time.Duration) {
	req.MaxWaitMillis = int32(wait.Milliseconds())
	req.MaxBytes = int32(out.room)
	req.IsolationLevel = isolationLevel(f.cfg.ReadCommitted)
	if f.cfg.Rack != "" && time.Now().UnixNano() >= f.followersOffUntil.Load() {
		req.Rack = f.cfg.Rack
	}
	self := f.self
	call := &wire.Call{
		Ctx:     f.life,
		Request: req,
		Timeout: wait + FetchGrace,
		Fetch:   wire.FetchOptions{Reuse: f.cfg.ReuseBuffers, Admit: out.admit},
		Done:    func(reply wire.Reply) { self(fetched{out, reply}) },
	}
	if _, byName := f.names[kafka.TopicID{}]; byName {
		call.Ceiling = LastFetchByName
	}
	if f.cfg.Pins != nil {
		call.Ctx = wire.WithPins(call.Ctx, f.cfg.Pins)
	}
	out.lane.out = out
	if broker, known := f.cluster.View().Brokers[f.node]; known {
		f.cluster.Send(broker.Addr, out.lane.sockets, call)
	} else {
		call.Done(wire.Reply{Err: kafka.LeaderNotAvailable})
	}
}

// admit runs on the socket's reader. A broker exceeds the size that was asked
// for when the first batch alone does; that is let in only if there is room now.
func (r *fetchRequest) admit(n int) bool {
	if n > r.room {
		if r.lease.account == nil {
			return false
		}
		more, ok := r.lease.account.reserve(n-r.room, n-r.room, nil)
		if !ok {
			return false
		}
		r.lease.merge(more)
		r.room = n
	}
	r.room -= n
	return true
}
