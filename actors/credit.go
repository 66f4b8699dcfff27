package actors

import "math/bits"

// A chunk is what one response holds for one partition.
const (
	minChunkBytes = 64 << 10
	maxChunkBytes = 1 << 20
)

// credit says, for one request, which slots may have a chunk and how large.
type credit struct {
	// usual is any slot's chunk size, and wide that of the at most busy ones that are behind.
	usual, wide, busy int
	// second allows a chunk on the way beside the one in hand.
	second bool
}

// credit sizes chunks so that two for every partition leave a third of the
// fetched share free: stalled partitions then cannot starve the rest. While
// little is held, the few that are behind divide an eighth among them.
func (f *fetcher) credit() credit {
	budget := f.cfg.Budget
	share, delivered, part := budget.ShareSize(), budget.delivered(), budget.FairPart()/3
	usual := min(max(part, f.chunkFloor), maxChunkBytes, share/4)
	c := credit{usual: usual, wide: usual, busy: f.session.behind, second: usual <= part || delivered <= share/2}
	for _, sl := range f.session.stale {
		if !sl.behind && sl.lags() {
			c.busy++
		}
	}
	if c.busy > 0 && delivered <= share/8 {
		c.wide = max(usual, min(share/8/(c.busy*f.brokers()), maxChunkBytes))
	}
	return c
}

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
		allowance = int64(c.chunkBytes(sl)) * 3 / 2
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
