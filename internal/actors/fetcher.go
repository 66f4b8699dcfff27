package actors

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

const (
	// followerLease is how long a follower is read before the leader is asked again.
	followerLease = 5 * time.Minute
	// followerPause is how long leaders are read after a follower has failed.
	followerPause = 30 * time.Second
)

// fetcher reads from one broker. Its main socket carries the fetch session.
// While that one is parked in a long poll, feeds that are not in it are served
// by short polls on a side socket.
type fetcher struct {
	*Fetchers
	node   int32
	handle *supervisor.Handle

	self       func(any)
	life       context.Context
	stop       context.CancelFunc
	account    *Account
	main, side lane
	session    session
	names      map[kafka.TopicID]string
	oversized  []*slot // those that have their room
	responses  uint64
	// spare is memory that was granted after a wait, and awaited is set during one.
	spare     Lease
	awaited   bool
	scheduled bool
	sideWait  time.Duration
	// chunkFloor grows to fit the batches that this broker really holds.
	chunkFloor int
	// stride is what a partition that is behind would use of a turn.
	stride int
	// unread is the bytes of usual chunks that were delivered a moment ago. They
	// are no sign of slow handlers, and must not keep turns from getting longer.
	unread int
}

type lane struct {
	sockets *Lane
	out     *fetchRequest
}

func (f *fetcher) Receive(ctx actor.Context) {
	switch msg := ctx.Message().(type) {
	case *actor.Started:
		f.start(ctx)
	case adopt:
		f.adopt(msg.feed)
		f.schedule()
	case changed:
		f.reconsider(msg.feed)
		f.schedule()
	case reserved:
		f.useRoom(msg)
		f.schedule()
	case wake:
		f.scheduled = false
		f.send()
	case fetched:
		f.take(msg.request, msg.reply)
		f.send()
		f.unread = 0
	case *actor.Stopping:
		f.stop()
		f.account.Close()
		for _, sl := range f.session.slots {
			sl.room.Release()
		}
	}
}

func (f *fetcher) start(ctx actor.Context) {
	f.self = supervisor.Self(ctx)
	f.life, f.stop = context.WithCancel(context.Background())
	f.account = f.cfg.Budget.Open()
	f.account.fetcher = true
	f.main.sockets, f.side.sockets = NewLane(f.life), NewLane(f.life)
	f.session.slots, f.names = map[kafka.TopicPartition]*slot{}, map[kafka.TopicID]string{}
	f.chunkFloor, f.sideWait = minChunkBytes, minSideWait
	f.evict(f.handle)
}

// schedule sends after the messages that are already in the mailbox, so that they share a request.
func (f *fetcher) schedule() {
	if !f.scheduled {
		f.scheduled = true
		f.self(wake{})
	}
}

func (f *fetcher) adopt(feed *Feed) {
	if feed.closed.Load() {
		return
	}
	sl := f.session.slots[feed.Partition]
	if sl == nil {
		sl = &slot{partition: feed.Partition, topicID: feed.TopicID}
		f.session.slots[feed.Partition] = sl
	}
	f.vacate(sl)
	if sl.topicID != feed.TopicID {
		// The session knows the partition by the old id, and cannot hold both.
		if sl.topicID = feed.TopicID; f.main.out != nil {
			f.main.out.spoiled = true
		} else {
			f.session.reset()
		}
	}
	sl.feed, f.names[feed.TopicID] = feed, feed.Partition.Topic
}

func (f *fetcher) vacate(sl *slot) {
	sl.room.Release()
	sl.feed, sl.asked, sl.oversized, sl.waits = nil, nil, 0, false
	f.session.touch(sl)
}

func (f *fetcher) slotOf(feed *Feed) *slot {
	if sl := f.session.slots[feed.Partition]; sl != nil && sl.feed == feed {
		return sl
	}
	return nil
}

func (f *fetcher) reconsider(feed *Feed) {
	if sl := f.slotOf(feed); sl != nil && feed.closed.Load() {
		f.vacate(sl)
	} else if sl != nil {
		f.session.touch(sl)
	}
}

func (f *fetcher) useRoom(msg reserved) {
	if msg.feed == nil {
		f.spare, f.awaited = msg.lease, false
	} else if sl := f.slotOf(msg.feed); sl != nil && sl.oversized > 0 {
		sl.room = msg.lease
		f.oversized = append(f.oversized, sl)
	} else {
		msg.lease.Release()
	}
}

// giveBack returns a feed to the router: after an error, or to change replica.
func (f *fetcher) giveBack(sl *slot, err error) {
	feed := sl.feed
	f.vacate(sl)
	if err != nil && feed.follower >= 0 {
		// Only the leader's word is final. A follower may just be behind.
		feed.follower = -1
		f.followersOffUntil.Store(time.Now().Add(followerPause).UnixNano())
		err = nil
	}
	feed.handTo(&f.router, route{feed, err})
}

func (f *fetcher) take(req *fetchRequest, reply wire.Reply) {
	req.lane.out = nil
	defer req.lease.Release()
	resp, err := reply.Fetch, reply.Err
	if err == nil {
		err = wire.ErrorFor(resp.ErrorCode)
	}
	if err != nil {
		f.failed(req, err)
		return
	}
	f.responses++
	gotRecords, turns, turnBytes := false, 0, 0
	for i := range resp.Partitions {
		p := &resp.Partitions[i]
		if p.Topic == "" {
			p.Topic = f.names[p.TopicID]
		}
		sl := f.session.slots[kafka.TopicPartition{Topic: p.Topic, Partition: p.Partition}]
		if sl == nil || !req.covers(sl) {
			p.Chunk.Release()
			continue
		}
		gotRecords = gotRecords || p.Chunk.Size() > 0
		if sl.behind && p.Chunk.Len() > 0 {
			turns, turnBytes = turns+1, turnBytes+p.Chunk.Len()
		}
		f.takePartition(req, sl, p)
	}
	if req.lane == &f.side {
		if f.sideWait = min(2*f.sideWait, maxSideWait); gotRecords {
			f.sideWait = minSideWait
		}
		return
	}
	f.learnStride(turns, turnBytes)
	f.session.answered(resp.SessionID)
	if req.spoiled {
		f.session.reset()
	}
}

func (f *fetcher) failed(req *fetchRequest, err error) {
	evicted := errors.Is(err, kafka.FetchSessionIDNotFound) || errors.Is(err, kafka.InvalidFetchSessionEpoch) ||
		errors.Is(err, kafka.FetchSessionTopicIDError)
	if !evicted || req.full {
		for _, sl := range f.session.slots {
			if req.covers(sl) {
				f.giveBack(sl, err)
			}
		}
	}
	if evicted {
		f.session.id = 0
	}
	if req.lane == &f.main {
		f.session.reset()
	}
}

func (f *fetcher) takePartition(req *fetchRequest, sl *slot, p *wire.FetchedPartition) {
	feed := sl.feed
	f.session.touch(sl)
	switch {
	case p.ErrorCode != 0:
		// The broker keeps a partition whose id it could not resolve, under that id.
		req.spoiled = req.spoiled || kafka.Code(p.ErrorCode) == kafka.UnknownTopicID || kafka.Code(p.ErrorCode) == kafka.InconsistentTopicID
		f.giveBack(sl, fmt.Errorf("fetching %v: %w", sl.partition, kafka.Code(p.ErrorCode)))
		return
	case p.PreferredReplica >= 0 && p.PreferredReplica != f.node:
		feed.follower, feed.followerTill = p.PreferredReplica, time.Now().Add(followerLease)
		if _, known := f.cluster.View().Brokers[feed.follower]; known {
			f.giveBack(sl, nil)
		} else {
			f.giveBack(sl, kafka.ReplicaNotAvailable)
		}
		return
	}
	feed.failures = 0
	end := p.HighWatermark
	if f.cfg.ReadCommitted && p.LastStable >= 0 {
		end = p.LastStable
	}
	if feed.End.Swap(end) != end && feed.EndMoved != nil {
		feed.EndMoved()
	}
	if sent := p.Chunk.Len() + p.Refused; sent > sl.chunkBytes {
		f.growChunks(sent)
	}
	extent := p.Chunk.Scan(feed.position.Offset)
	if extent.Next.Offset > feed.position.Offset || extent.Bad {
		f.deliver(req, sl, p.Chunk, extent)
	} else {
		p.Chunk.Release()
		f.growChunks(extent.Need)
		if p.Refused > 0 {
			f.makeRoom(sl, p.Refused)
		}
	}
	if sl.feed != nil && feed.follower >= 0 && time.Now().After(feed.followerTill) {
		f.giveBack(sl, nil)
	}
}

// chunkOverhead is charged for each chunk, which bounds the number of tiny ones.
const chunkOverhead = 256

func (f *fetcher) deliver(req *fetchRequest, sl *slot, chunk wire.Chunk, extent wire.Extent) {
	feed := sl.feed
	d := Delivery{Feed: feed, Chunk: chunk, From: feed.position.Offset}
	if size := chunk.Size() + chunkOverhead; sl.room.Size() > 0 {
		d.lease, sl.room, sl.oversized = sl.room, Lease{}, 0
		d.lease.Resize(size)
	} else {
		d.lease = req.lease.split(feed.Account, size)
	}
	if bus := f.cfg.Bus; bus.Detailed() {
		bus.Detail(telemetry.Fetched{TopicPartition: feed.Partition, Offset: d.From, Next: extent.Next.Offset, Bytes: chunk.Len()})
	}
	if chunk.Len() <= f.chunkFloor {
		f.unread += d.lease.Size()
	}
	feed.prefetched.Add(int64(d.lease.Size()))
	feed.position, sl.served = extent.Next, f.responses
	feed.Deliver(d)
	if extent.Bad {
		// The reader will find the fault, and decide when to try again.
		feed.close()
		f.vacate(sl)
	}
}

// makeRoom leases memory for a batch that had to be discarded for lack of it.
func (f *fetcher) makeRoom(sl *slot, size int) {
	feed, self := sl.feed, f.self
	sl.room.Release()
	if size > max(f.cfg.MaxBatchBytes, maxChunkBytes) {
		feed.end(&BatchTooLargeError{Limit: f.cfg.MaxBatchBytes})
		f.vacate(sl)
		return
	}
	sl.oversized = size
	granted := func(lease Lease) { self(reserved{lease, feed}) }
	if lease, ok := feed.Account.Take(Fetched, size, granted); ok {
		granted(lease)
	}
}
