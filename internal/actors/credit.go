package actors

// A chunk is what one response holds for one partition.
const (
	minChunkBytes = 64 << 10
	maxChunkBytes = 1 << 20
)

// A turn is one chunk for a partition that is behind. When many are, they take turns in the fetch session.
const (
	// maxTurnBytes is the chunk size past which a turn is hardly cheaper for each record.
	maxTurnBytes = 512 << 10
	// maxLongTurnSession is the session size past which the smaller responses of
	// long turns are a loss, since a broker visits every partition for each request.
	maxLongTurnSession = 2000
	// chunksPerFairPart leaves a third of the fetched share free when every partition has
	// two chunks. Stalled partitions then cannot starve the rest.
	chunksPerFairPart = 3
)

// eighths is a part of the budget's share for fetched bytes.
type eighths int

func (e eighths) of(share int) int { return share * int(e) / 8 }

const (
	// largestChunk lets four partitions have a chunk at once, however small the budget.
	largestChunk eighths = 2
	// prefetchCeiling is the most that partitions may hold while chunks above their fair size are
	// fetched ahead of need. The rest is for partitions that have nothing to work on.
	prefetchCeiling eighths = 4
	// While partitions hold at most lightLoad, those that are behind divide catchUpRoom among them.
	lightLoad   eighths = 1
	catchUpRoom eighths = 1
	// While partitions hold at most longTurnLoad, long turns get up to longTurnRoom. Past that load, too
	// little is left under prefetchCeiling to be worth keeping other partitions waiting.
	longTurnLoad eighths = 3
	longTurnRoom eighths = 2
)

// demand is all that decides one request's credit. Its sizes are in bytes.
type demand struct {
	// share is the budget's room for fetched bytes, and fairPart that divided among its accounts.
	share, fairPart int
	// delivered is what partitions hold. justDelivered is the part of it that came a moment ago, in
	// chunks of the usual size: that is no sign of slow handlers.
	delivered, justDelivered int
	brokers                  int
	// chunkFloor fits the batches that this broker holds.
	chunkFloor int
	// turnBytes is what a partition that is behind would use of a turn.
	turnBytes int
	// behind counts the partitions that lag and want a chunk.
	behind int
	// inSession is set for the fetch session's own request, and sessionSize counts its partitions.
	inSession   bool
	sessionSize int
}

// credit says, for one request, which partitions may have a chunk and how large.
type credit struct {
	// usual is any partition's chunk size. At most behind partitions, which lag, get wide instead.
	usual, wide, behind int
	// turns is how many partitions that lag may be in the session.
	turns int
	// prefetch allows a chunk on the way beside the one in hand.
	prefetch bool
}

// creditFor gives each partition a fair chunk, and those that lag more while memory is free.
func creditFor(d demand) credit {
	fair := d.fairPart / chunksPerFairPart
	usual := min(max(fair, d.chunkFloor), maxChunkBytes, largestChunk.of(d.share))
	crowded := usual > fair // there is no room for two chunks of every partition
	c := credit{usual: usual, wide: usual, behind: d.behind, turns: maxBehind}
	c.prefetch = !crowded || d.delivered <= prefetchCeiling.of(d.share)

	room := 0
	if d.delivered <= lightLoad.of(d.share) {
		room = catchUpRoom.of(d.share) / d.brokers
	}
	if d.inSession {
		// Small chunks for all would be costly for their size, so fewer partitions take longer turns.
		if longRoom := d.roomForLongTurns(); crowded && min(longRoom, d.turnBytes) > usual {
			room, c.turns = longRoom, max(1, longRoom/d.turnBytes)
		}
		c.behind = min(c.behind, c.turns)
	}
	if c.behind > 0 {
		c.wide = max(usual, min(room/c.behind, maxChunkBytes))
	}
	return c
}

// roomForLongTurns returns what one broker's long turns may take together, or 0 if there should be none.
func (d demand) roomForLongTurns() int {
	held := d.delivered - d.justDelivered
	if held > longTurnLoad.of(d.share) || d.sessionSize > maxLongTurnSession {
		return 0
	}
	return min(longTurnRoom.of(d.share), prefetchCeiling.of(d.share)-held) / d.brokers
}

// nextTurnBytes makes turns up to twice as long as those of the last response were: they grow
// during a long backlog, and many fit when each has little. After a response with no turn it is 0,
// which lets in as many partitions as may be, so that no turn can block the line.
func nextTurnBytes(turns, bytes int) int { return min(2*bytes/max(1, turns), maxTurnBytes) }

// rationed lets in only as many partitions as a response of so many bytes can serve. Otherwise the broker would choose
// among them, and may pass the same one over each time.
func (c credit) rationed(bytes int) credit {
	c.turns = min(c.turns, max(1, bytes/c.wide))
	return c
}

// responseBytes is the most that chunks for count partitions can take.
func (c credit) responseBytes(count int) int {
	return count*c.usual + min(count, c.behind)*(c.wide-c.usual)
}
