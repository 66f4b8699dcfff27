package actors

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
)

// FetchConfig says how to fetch.
type FetchConfig struct {
	MaxWait       time.Duration
	MinBytes      int
	MaxBatchBytes int
	ReadCommitted bool
	ReuseBuffers  bool
	Rack          string
	Pins          wire.Pins // ahead of the cluster's own
	Budget        *Budget
	Restart       supervisor.Policy
	Bus           *events.Bus
}

// The errors that end a feed, beside the broker's own, such as kafka.OffsetOutOfRange.
var (
	// ErrFeedLost means that an actor restarted. Open another feed where this one ended.
	ErrFeedLost = errors.New("the fetcher was restarted")
	// ErrTopicReplaced means that the topic was deleted and created again.
	ErrTopicReplaced = errors.New("the topic was deleted and created again")
	// ErrRolledBack means that the leader's epoch is older than what was read: the cluster was restored from
	// a backup or, before Kafka 2.8, the topic was created again. Nothing tells where the two logs diverge.
	ErrRolledBack = fmt.Errorf("%w: the leader epoch has fallen back, so the log is not the one that was read", kafka.OffsetOutOfRange)
)

// TruncatedError ends a feed whose position is past where the leader's log agrees with what was read.
type TruncatedError struct {
	// At is the first offset at which the logs diverge.
	At int64
}

func (e *TruncatedError) Error() string {
	return fmt.Sprintf("the log was truncated to offset %d", e.At)
}

// BatchTooLargeError reports a record batch above max_batch_bytes.
type BatchTooLargeError struct{ Limit int }

func (e *BatchTooLargeError) Error() string {
	return fmt.Sprintf("a record batch is larger than max_batch_bytes (%d bytes); raise that setting to read it", e.Limit)
}

// Fetchers is the stable handle to one consumer's router and fetchers.
type Fetchers struct {
	cluster *Cluster
	cfg     FetchConfig
	tree    *supervisor.Supervisor
	router  supervisor.Handle
	// followersOffUntil, in Unix nanoseconds, keeps the rack out of requests after
	// a follower failed. A leader that is told the rack would only name it again.
	followersOffUntil atomic.Int64
	closing           closingSessions

	mu       sync.Mutex
	feeds    map[*Feed]struct{}
	fetchers map[int32]*supervisor.Handle
}

// NewFetchers returns fetchers whose actors are yet to be started.
func NewFetchers(cluster *Cluster, cfg FetchConfig) *Fetchers {
	f := &Fetchers{cluster: cluster, cfg: cfg, feeds: map[*Feed]struct{}{}, fetchers: map[int32]*supervisor.Handle{}}
	f.tree = supervisor.New("fetchers", supervisor.OneForOne, supervisor.Child{
		Name:   "router",
		New:    func() actor.Actor { return &router{shared: f} },
		Policy: cfg.Restart,
		Handle: &f.router,
	})
	return f
}

// Supervisor returns the subtree to run. It must not be restarted as a whole.
func (f *Fetchers) Supervisor() *supervisor.Supervisor { return f.tree }

// Config returns the settings that the fetchers were made with.
func (f *Fetchers) Config() FetchConfig { return f.cfg }

// brokers returns the number of fetchers, and at least 1: one that has been removed may still be stopping.
func (f *Fetchers) brokers() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return max(1, len(f.fetchers))
}

// FeedSpec says what to read and who gets it.
type FeedSpec struct {
	Partition kafka.TopicPartition
	// TopicID is the topic that From belongs to, or zero if that is not known.
	TopicID kafka.TopicID
	From    kafka.Position
	// Account is charged for the chunks.
	Account *Account
	// Deliver gets chunks in order, then at most one error. It must not block.
	Deliver func(Delivery)
	// End is kept at the offset up to which the log can be read. EndMoved, unless nil, is told, and must not block.
	End      *atomic.Int64
	EndMoved func()
}

// Feed is one partition's stream of chunks from one position. It is never
// repositioned: a reader that moves opens another.
type Feed struct {
	FeedSpec
	fetchers *Fetchers

	closed atomic.Bool
	// answered is set from a broker's answer for the partition, until a fetch fails.
	answered atomic.Bool
	// prefetched is the bytes delivered and not yet released. It is the feed's credit.
	prefetched atomic.Int64
	// starved is set by a fetcher that waits to hear of credit.
	starved atomic.Bool
	// holder is the actor that has the feed, or that it is on its way to.
	holder atomic.Pointer[supervisor.Handle]

	// The rest belongs to the holder.
	position    kafka.Position
	leaderEpoch int32 // of the leader that the position was last checked against
	// identity is the topic that position belongs to. Once the feed is placed, TopicID is the broker's id, if there is one.
	identity kafka.TopicID
	// aheadSince is when the leader's epoch was first seen to be older than the position, if it still is.
	aheadSince   time.Time
	failures     int
	follower     int32 // the replica that the leader named, or -1
	followerTill time.Time
}

// Open starts a feed.
func (f *Fetchers) Open(spec FeedSpec) *Feed {
	feed := &Feed{FeedSpec: spec, fetchers: f, position: spec.From, identity: spec.TopicID, leaderEpoch: kafka.NoEpoch, follower: -1}
	f.mu.Lock()
	f.feeds[feed] = struct{}{}
	f.mu.Unlock()
	feed.handTo(&f.router, route{feed: feed})
	return feed
}

// Answered reports whether fetches keep End up to date. EndMoved is told of a change.
func (feed *Feed) Answered() bool { return feed.answered.Load() && !feed.closed.Load() }

func (feed *Feed) setAnswered(answered bool) {
	if feed.answered.Swap(answered) != answered && feed.EndMoved != nil {
		feed.EndMoved()
	}
}

// Close stops the feed. A delivery already on its way may still arrive.
func (feed *Feed) Close() { feed.close() }

func (feed *Feed) close() (first bool) {
	if feed.closed.Swap(true) {
		return false
	}
	f := feed.fetchers
	f.mu.Lock()
	delete(f.feeds, feed)
	f.mu.Unlock()
	feed.holder.Load().Send(changed{feed})
	return true
}

func (feed *Feed) end(err error) {
	if feed.close() {
		feed.Deliver(Delivery{Feed: feed, Err: err})
	}
}

func (feed *Feed) handTo(holder *supervisor.Handle, msg any) {
	feed.holder.Store(holder)
	holder.Send(msg)
}

// evict ends the feeds of an actor that has just started. They were in an
// earlier incarnation's hands or mailbox, or were sent while there was none.
func (f *Fetchers) evict(holder *supervisor.Handle) {
	var lost []*Feed
	f.mu.Lock()
	for feed := range f.feeds {
		if feed.holder.Load() == holder {
			lost = append(lost, feed)
		}
	}
	f.mu.Unlock()
	for _, feed := range lost {
		feed.end(ErrFeedLost)
	}
}

// TakeLease gives a chunk's credit back to the feed. The caller has to release the lease on its memory.
func (d *Delivery) TakeLease() Lease {
	lease := d.lease
	d.lease = Lease{}
	if lease.Size() > 0 {
		d.Feed.prefetched.Add(-int64(lease.Size()))
		if d.Feed.starved.CompareAndSwap(true, false) {
			d.Feed.holder.Load().Send(changed{d.Feed})
		}
	}
	return lease
}
