package actors

import "math/bits"

// A chunk is what one response holds for one partition.
const (
	minChunkBytes = 64 << 10
	maxChunkBytes = 1 << 20
)

const (
	// maxStride is the chunk size past which a turn is hardly cheaper for each record.
	maxStride = 512 << 10
	// maxStridingSession is the session size past which the smaller responses of
	// long turns are a loss, since a broker visits every partition for each request.
	maxStridingSession = 2000
)

// credit says, for one request, which slots may have a chunk and how large.
type credit struct {
	// usual is any slot's chunk size, and wide that of the at most busy ones that are behind.
	usual, wide, busy int
	// turns is how many that are behind may be in the session.
	turns int
	// second allows a chunk on the way beside the one in hand.
	second bool
}

// credit sizes chunks so that two for every partition leave a third of the
// fetched share free: stalled partitions then cannot starve the rest. While
// little is held, the few that are behind divide an eighth among them.
//
// With too many partitions for that, chunks would be costly for their size. So
// while less than half is held, those that are behind take fewer and longer turns.
func (f *fetcher) credit(l *lane) credit {
	budget := f.cfg.Budget
	share, delivered, part := budget.ShareSize(), budget.delivered(), budget.FairPart()/3
	usual := min(max(part, f.chunkFloor), maxChunkBytes, share/4)
	c := credit{usual: usual, wide: usual, busy: f.session.behind, turns: maxBehind, second: usual <= part || delivered <= share/2}
	for _, sl := range f.session.stale {
		if !sl.behind && sl.lags() {
			c.busy++
		}
	}
	spare := 0
	if delivered <= share/8 {
		spare = share / 8 / f.brokers()
	}
	if l == &f.main {
		c.busy += len(f.session.waiting)
		held := delivered - f.unread
		room := min(share/4, share/2-held) / f.brokers()
		if usual > part && held <= share/8*3 && min(room, f.stride) > usual && f.session.size <= maxStridingSession {
			spare, c.turns = room, max(1, room/f.stride)
		}
		c.busy = min(c.busy, c.turns)
	}
	if c.busy > 0 {
		c.wide = max(usual, min(spare/c.busy, maxChunkBytes))
	}
	return c
}

// learnStride makes the next turns up to twice as long as those of a response
// were: they grow during a long backlog, and many fit when each has little.
// After a response with none, as many as may are let in, so that no turn can block the line.
func (f *fetcher) learnStride(turns, bytes int) { f.stride = min(2*bytes/max(1, turns), maxStride) }

func (c credit) chunkBytes(sl *slot) int {
	if sl.lags() {
		return c.wide
	}
	return c.usual
}

// responseBytes is the most that chunks for count slots can take.
func (c credit) responseBytes(count int) int {
	return count*c.usual + min(count, c.busy)*(c.wide-c.usual)
}

// ready reports whether a slot's feed may have another chunk.
func (c credit) ready(sl *slot) bool {
	feed := sl.feed
	if feed == nil || sl.oversized > 0 || feed.closed.Load() {
		return false
	}
	var allowance int64
	if c.second {
		allowance = int64(max(c.chunkBytes(sl), sl.chunkBytes)) * 3 / 2 // the one in hand may be a wide one
	}
	if feed.prefetched.Load() <= allowance {
		return true
	}
	// Set before looking again, so that a release in between is not missed.
	feed.starved.Store(true)
	return feed.prefetched.Load() <= allowance
}

// growChunks makes room for batches of this size. A broker sends a batch that
// exceeds the chunk size only as the first of a response, one per round trip.
func (f *fetcher) growChunks(batch int) {
	if batch > f.chunkFloor {
		f.chunkFloor = min(1<<bits.Len(uint(batch)), maxChunkBytes)
	}
}
