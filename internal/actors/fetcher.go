package actors

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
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
// While that one waits in a long poll, feeds that are not in it are served
// by short polls on a side socket.
type fetcher struct {
	shared *Fetchers
	node   int32
	handle *supervisor.Handle

	self       func(any)
	account    *Account
	main, side poller
	session    session
	names      map[kafka.TopicID]string
	oversized  []*fetchPartition // those that have their room
	responses  uint64
	// spare is memory that was granted after a wait, and awaited is set during one.
	spare     Lease
	awaited   bool
	scheduled bool
	sideWait  time.Duration
	// chunkFloor grows to fit the batches that this broker really holds.
	chunkFloor int
	// turnBytes and justDelivered are kept for demand, which explains them.
	turnBytes, justDelivered int
	// feeds counts the feeds in hand. idle runs while there are none.
	feeds int
	idle  supervisor.Timer
}

// poller is one of a fetcher's two sockets, with the request that is out on it.
type poller struct {
	sockets *Lane
	hangUp  context.CancelFunc
	out     *fetchRequest
}

func newPoller() poller {
	life, hangUp := context.WithCancel(context.Background())
	return poller{sockets: NewLane(life), hangUp: hangUp}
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
		f.justDelivered = 0
	case idleTooLong:
		f.shared.removeIdleFetcher(f.node, f.handle)
	case *actor.Stopping:
		f.disconnect()
		f.account.Close()
		for _, fp := range f.session.partitions {
			fp.room.Release()
		}
		return
	}
	if f.feeds > 0 {
		f.idle.Stop()
	} else if !f.idle.Armed() {
		f.idle.Set(ctx, fetcherIdleTime, idleTooLong{})
	}
}

func (f *fetcher) start(ctx actor.Context) {
	f.self = supervisor.Self(ctx)
	f.account = f.shared.cfg.Budget.Open()
	f.account.fetcher = true
	f.main, f.side = newPoller(), newPoller()
	f.session.partitions, f.names = map[kafka.TopicPartition]*fetchPartition{}, map[kafka.TopicID]string{}
	f.chunkFloor, f.sideWait = minChunkBytes, minSideWait
	f.shared.evict(f.handle)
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
	fp := f.session.partitions[feed.Partition]
	if fp == nil {
		fp = &fetchPartition{partition: feed.Partition, topicID: feed.TopicID}
		f.session.partitions[feed.Partition] = fp
	}
	f.vacate(fp)
	if fp.topicID != feed.TopicID {
		// The session knows the partition by the old id, and cannot hold both.
		fp.topicID = feed.TopicID
		if f.main.out != nil {
			f.main.out.spoiled = true
		} else {
			f.session.reset()
		}
	}
	fp.feed, f.names[feed.TopicID] = feed, feed.Partition.Topic
	f.feeds++
}

func (f *fetcher) vacate(fp *fetchPartition) {
	if fp.feed != nil {
		f.feeds--
	}
	fp.room.Release()
	fp.feed, fp.asked, fp.oversized, fp.waits = nil, nil, 0, false
	f.session.touch(fp)
}

func (f *fetcher) partitionOf(feed *Feed) *fetchPartition {
	if fp := f.session.partitions[feed.Partition]; fp != nil && fp.feed == feed {
		return fp
	}
	return nil
}

func (f *fetcher) reconsider(feed *Feed) {
	if fp := f.partitionOf(feed); fp != nil && feed.closed.Load() {
		f.vacate(fp)
	} else if fp != nil {
		f.session.touch(fp)
	}
}

func (f *fetcher) useRoom(msg reserved) {
	if msg.feed == nil {
		f.spare, f.awaited = msg.lease, false
	} else if fp := f.partitionOf(msg.feed); fp != nil && fp.oversized > 0 {
		fp.room = msg.lease
		f.oversized = append(f.oversized, fp)
	} else {
		msg.lease.Release()
	}
}

// giveBack returns a feed to the router: after an error, or to change replica.
func (f *fetcher) giveBack(fp *fetchPartition, err error) {
	feed := fp.feed
	f.vacate(fp)
	feed.setAnswered(false)
	if err != nil && feed.follower >= 0 {
		// Only the leader's word is final. A follower may just be behind.
		feed.follower = -1
		f.shared.followersOffUntil.Store(time.Now().Add(followerPause).UnixNano())
		err = nil
	}
	feed.handTo(&f.shared.router, route{feed, err})
}

func (f *fetcher) take(req *fetchRequest, reply wire.Reply) {
	req.poller.out = nil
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
		fp := f.session.partitions[kafka.TopicPartition{Topic: p.Topic, Partition: p.Partition}]
		// The broker may keep a partition of a deleted topic though it was told to forget it, and would then answer every request at once.
		req.spoiled = req.spoiled || fp == nil && p.ErrorCode != 0
		if fp == nil || !req.covers(fp) {
			p.Chunk.Release()
			continue
		}
		gotRecords = gotRecords || p.Chunk.Size() > 0
		if fp.behind && p.Chunk.Len() > 0 {
			turns, turnBytes = turns+1, turnBytes+p.Chunk.Len()
		}
		f.takePartition(req, fp, p)
	}
	if req.poller == &f.side {
		f.sideWait = min(2*f.sideWait, maxSideWait)
		if gotRecords {
			f.sideWait = minSideWait
		}
		return
	}
	for _, fp := range req.unanswered {
		if req.covers(fp) {
			fp.feed.setAnswered(true)
		}
	}
	f.turnBytes = nextTurnBytes(turns, turnBytes)
	f.session.answered(resp.SessionID)
	if req.spoiled {
		f.session.reset()
	}
}

func (f *fetcher) failed(req *fetchRequest, err error) {
	evicted := errors.Is(err, kafka.FetchSessionIDNotFound) || errors.Is(err, kafka.InvalidFetchSessionEpoch) ||
		errors.Is(err, kafka.FetchSessionTopicIDError)
	if !evicted || req.full {
		for _, fp := range f.session.partitions {
			if req.covers(fp) {
				f.giveBack(fp, err)
			}
		}
	}
	if evicted {
		f.session.id = 0
	}
	if req.poller == &f.main {
		f.session.reset()
	}
}

func (f *fetcher) takePartition(req *fetchRequest, fp *fetchPartition, p *wire.FetchedPartition) {
	feed := fp.feed
	f.session.touch(fp)
	switch {
	case p.ErrorCode != 0:
		// The broker keeps a partition whose id it could not resolve, under that id.
		req.spoiled = req.spoiled || kafka.Code(p.ErrorCode) == kafka.UnknownTopicID || kafka.Code(p.ErrorCode) == kafka.InconsistentTopicID
		f.giveBack(fp, fmt.Errorf("fetching %v: %w", fp.partition, kafka.Code(p.ErrorCode)))
		return
	case p.PreferredReplica >= 0 && p.PreferredReplica != f.node:
		feed.follower, feed.followerTill = p.PreferredReplica, time.Now().Add(followerLease)
		if _, known := f.shared.cluster.View().Brokers[feed.follower]; known {
			f.giveBack(fp, nil)
		} else {
			f.giveBack(fp, kafka.ReplicaNotAvailable)
		}
		return
	}
	feed.failures = 0
	end := p.HighWatermark
	if f.shared.cfg.ReadCommitted && p.LastStable >= 0 {
		end = p.LastStable
	}
	previousEnd := feed.End.Swap(end)
	if previousEnd != end && feed.EndMoved != nil {
		feed.EndMoved()
	}
	feed.setAnswered(true)
	if sent := p.Chunk.Len() + p.Refused; sent > fp.chunkBytes {
		f.growChunks(sent)
	}
	extent := p.Chunk.Scan(feed.position.Offset)
	if extent.Next.Offset > feed.position.Offset || extent.Bad {
		f.deliver(req, fp, p.Chunk, extent)
	} else {
		p.Chunk.Release()
		f.growChunks(extent.Need)
		if p.Refused > 0 {
			f.makeRoom(fp, p.Refused)
		}
	}
	if fp.feed != nil && feed.follower >= 0 && time.Now().After(feed.followerTill) {
		f.giveBack(fp, nil)
	}
}

// growChunks makes room for batches of this size. A broker sends a batch that
// exceeds the chunk size only as the first of a response, one per round trip.
func (f *fetcher) growChunks(batch int) {
	if batch > f.chunkFloor {
		f.chunkFloor = min(1<<bits.Len(uint(batch)), maxChunkBytes)
	}
}

// chunkOverhead is charged for each chunk, which bounds the number of tiny ones.
const chunkOverhead = 256

func (f *fetcher) deliver(req *fetchRequest, fp *fetchPartition, chunk wire.Chunk, extent wire.Extent) {
	feed := fp.feed
	d := Delivery{Feed: feed, Chunk: chunk, From: feed.position.Offset}
	if size := chunk.Size() + chunkOverhead; fp.room.Size() > 0 {
		d.lease, fp.room, fp.oversized = fp.room, Lease{}, 0
		d.lease.Resize(size)
	} else {
		d.lease = req.lease.split(feed.Account, size)
	}
	if bus := f.shared.cfg.Bus; bus.Detailed() {
		bus.Detail(telemetry.Fetched{TopicPartition: feed.Partition, Offset: d.From, Next: extent.Next.Offset, Bytes: chunk.Len()})
	}
	if chunk.Len() <= f.chunkFloor {
		f.justDelivered += d.lease.Size()
	}
	feed.prefetched.Add(int64(d.lease.Size()))
	feed.position, fp.served = extent.Next, f.responses
	feed.Deliver(d)
	if extent.Bad {
		// The reader will find the fault, and decide when to try again.
		feed.close()
		f.vacate(fp)
	}
}

// makeRoom leases memory for a batch that had to be discarded for lack of it.
func (f *fetcher) makeRoom(fp *fetchPartition, size int) {
	feed, self := fp.feed, f.self
	fp.room.Release()
	if size > max(f.shared.cfg.MaxBatchBytes, maxChunkBytes) {
		feed.end(&BatchTooLargeError{Limit: f.shared.cfg.MaxBatchBytes})
		f.vacate(fp)
		return
	}
	fp.oversized = size
	granted := func(lease Lease) { self(reserved{lease, feed}) }
	if lease, ok := feed.Account.Take(Fetched, size, granted); ok {
		granted(lease)
	}
}
