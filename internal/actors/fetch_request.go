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

	// LastFetchByName is the last version that names topics, for those with no id.
	LastFetchByName = 12
)

// fetchRequest is a request that is out.
type fetchRequest struct {
	poller   *poller
	feeds    map[*Feed]bool // nil for the session's
	full     bool           // it depends on no earlier request
	longPoll bool           // it may sit at the broker for the whole max wait
	spoiled  bool           // the session must start anew after it
	// unanswered are those whose feed has had no answer. A session's response leaves out a partition with no news.
	unanswered []*fetchPartition

	// These belong to the socket's reader until the reply.
	lease Lease
	room  int
}

// covers reports whether the request asked for the position of the partition's present feed.
func (r *fetchRequest) covers(fp *fetchPartition) bool {
	if fp.feed == nil || fp.feed.closed.Load() {
		return false
	}
	if r.feeds != nil {
		return r.feeds[fp.feed] && fp.asked == nil
	}
	return fp.asked == fp.feed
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
		f.sendMain(creditFor(f.demand(true)))
	case f.main.out.longPoll:
		f.sendSide(creditFor(f.demand(false)))
	}
}

// demand gathers what decides the credit of a request in the session, or of one beside it.
func (f *fetcher) demand(inSession bool) demand {
	budget := f.shared.cfg.Budget
	d := demand{
		share: budget.ShareSize(), fairPart: budget.FairPart(), delivered: budget.delivered(), justDelivered: f.justDelivered,
		brokers: f.shared.brokers(), chunkFloor: f.chunkFloor, turnBytes: f.turnBytes,
		behind: f.session.behind, inSession: inSession, sessionSize: f.session.size,
	}
	for _, fp := range f.session.stale {
		if !fp.behind && fp.lags() {
			d.behind++
		}
	}
	if inSession {
		d.behind += len(f.session.waiting)
	}
	return d
}

func (f *fetcher) sendMain(c credit) {
	count := f.session.size + len(f.session.waiting)
	for _, fp := range f.session.stale {
		if is := fp.ready(c); is && !fp.inSession {
			count++
		} else if !is && fp.inSession {
			count--
		}
	}
	lease, ok := f.reserve(c.responseBytes(count))
	if !ok {
		return
	}
	scarce := false
	if lease.Size() < f.largestResponse(c.responseBytes(count)) {
		c, scarce = c.rationed(lease.Size()), true
	}
	out := &fetchRequest{poller: &f.main, full: f.session.epoch == 0, lease: lease, room: lease.Size()}
	req := kmsg.NewPtrFetchRequest()
	req.MinBytes = 1
	out.unanswered = f.session.fill(req, c, scarce)
	// During a backlog the chunks may add up to less than min_bytes, and each would wait in vain.
	out.longPoll = f.session.behind == 0
	if out.longPoll {
		req.MinBytes = int32(min(f.shared.cfg.MinBytes, out.room))
	}
	f.dispatch(out, req, f.shared.cfg.MaxWait)
}

func (f *fetcher) sendSide(c credit) {
	var partitions []*fetchPartition
	for _, fp := range f.session.stale {
		if fp.asked == nil && fp.ready(c) {
			partitions = append(partitions, fp)
		}
	}
	if lease, ok := f.reserve(c.responseBytes(len(partitions))); ok {
		f.dispatchSide(&fetchRequest{lease: lease, room: lease.Size()}, partitions, c)
	}
}

func (f *fetcher) sendOversized() bool {
	f.oversized = slices.DeleteFunc(f.oversized, func(fp *fetchPartition) bool { return fp.room.Size() == 0 })
	for _, fp := range f.oversized {
		if f.main.out == nil || !f.main.out.covers(fp) {
			fp.asked = nil
			f.dispatchSide(&fetchRequest{room: fp.room.Size()}, []*fetchPartition{fp}, credit{usual: fp.room.Size(), wide: fp.room.Size()})
			return true
		}
	}
	return false
}

// largestResponse caps what one request may lease. A long poll keeps its lease while it waits, so no broker may take more than its part.
func (f *fetcher) largestResponse(wanted int) int {
	return min(wanted, f.shared.cfg.Budget.ShareSize()/(2*f.shared.brokers()), maxResponseBytes)
}

// reserve leases memory for a response.
func (f *fetcher) reserve(wanted int) (Lease, bool) {
	if wanted == 0 || f.awaited {
		return Lease{}, false
	}
	if lease := f.spare; lease.Size() > 0 {
		f.spare = Lease{}
		return lease, true
	}
	// A batch that does not fit the lease is read and thrown away, so there must be room for the usual one.
	most, self := f.largestResponse(wanted), f.self
	lease, ok := f.account.reserve(min(most, max(leastResponseBytes, f.chunkFloor)), most, func(l Lease) { self(reserved{lease: l}) })
	f.awaited = !ok
	return lease, ok
}

func (f *fetcher) dispatchSide(out *fetchRequest, partitions []*fetchPartition, c credit) {
	out.poller, out.full, out.feeds = &f.side, true, make(map[*Feed]bool, len(partitions))
	for _, fp := range partitions {
		out.feeds[fp.feed] = true
	}
	req := kmsg.NewPtrFetchRequest()
	req.SessionEpoch, req.MinBytes = -1, int32(min(f.shared.cfg.MinBytes, out.room))
	addPartitions(req, partitions, c)
	f.dispatch(out, req, min(f.sideWait, f.shared.cfg.MaxWait))
}

func (f *fetcher) dispatch(out *fetchRequest, req *kmsg.FetchRequest, wait time.Duration) {
	req.MaxWaitMillis = int32(wait.Milliseconds())
	req.MaxBytes = int32(out.room)
	req.IsolationLevel = isolationLevel(f.shared.cfg.ReadCommitted)
	if f.shared.cfg.Rack != "" && time.Now().UnixNano() >= f.shared.followersOffUntil.Load() {
		req.Rack = f.shared.cfg.Rack
	}
	self := f.self
	call := &wire.Call{
		Ctx:     out.poller.sockets.ctx,
		Request: req,
		Timeout: wait + f.shared.cluster.cfg.Dial.Timeout,
		Fetch:   wire.FetchOptions{Reuse: f.shared.cfg.ReuseBuffers, Admit: out.admit},
		Done:    func(reply wire.Reply) { self(fetched{out, reply}) },
	}
	if _, byName := f.names[kafka.TopicID{}]; byName {
		call.Ceiling = LastFetchByName
	}
	if f.shared.cfg.Pins != nil {
		call.Ctx = wire.WithPins(call.Ctx, f.shared.cfg.Pins)
	}
	out.poller.out = out
	if broker, known := f.shared.cluster.View().Brokers[f.node]; known {
		f.shared.cluster.Send(broker.Addr, out.poller.sockets, call)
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
