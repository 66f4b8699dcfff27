package actors

import "github.com/troupe-go/troupe/kafka"

// fetchPartition is a fetcher's record of one partition.
type fetchPartition struct {
	partition kafka.TopicPartition
	topicID   kafka.TopicID
	feed      *Feed // nil once the feed has left
	asked     *Feed // the feed whose position the session has
	inSession bool
	queued    bool   // it is in session.stale
	behind    bool   // it is in the session, and the log is known to have more
	waits     bool   // it is in session.waiting
	served    uint64 // when it last got records; the longest wait goes first
	// chunkBytes is the most that the broker was last asked for.
	chunkBytes int
	// oversized is the size of a batch that found no room. It is fetched alone,
	// once room has been leased for it.
	oversized int
	room      Lease
}

// lags reports whether the log is known to have more for the partition's feed.
func (fp *fetchPartition) lags() bool {
	return fp.feed != nil && fp.feed.position.Offset < fp.feed.End.Load()
}

// nextChunkBytes returns the size of chunk to ask for.
func (fp *fetchPartition) nextChunkBytes(c credit) int {
	if fp.lags() {
		return c.wide
	}
	return c.usual
}

// ready reports whether the partition's feed may have another chunk.
func (fp *fetchPartition) ready(c credit) bool {
	feed := fp.feed
	if feed == nil || fp.oversized > 0 || feed.closed.Load() {
		return false
	}
	var allowance int64
	if c.prefetch {
		allowance = int64(max(fp.nextChunkBytes(c), fp.chunkBytes)) * 3 / 2 // the one in hand may be a wide one
	}
	if feed.prefetched.Load() <= allowance {
		return true
	}
	// Set before looking again, so that a release in between is not missed.
	feed.starved.Store(true)
	return feed.prefetched.Load() <= allowance
}
