package wire

import "github.com/troupe-go/troupe/kafka"

// Chunk is what one fetch brought for one partition: record batches as the
// broker stores them, the last perhaps cut off, and the aborted transactions
// among them. The zero value is empty.
type Chunk struct {
	data    []byte
	pooled  *buffer              // holds data, unless that is an allocation of its own
	kept    int                  // the size of the buffer that left the pool to hold data, if one did
	aborted []abortedTransaction // by first offset
	extent  Extent               // of all of data
}

type abortedTransaction struct{ producerID, firstOffset int64 }

const abortedTransactionSize = 16

// ChunkOf returns the chunk of record batches that are in memory already.
func ChunkOf(data []byte) Chunk { return Chunk{data: data, extent: extentOf(data)} }

// Len returns the bytes that the broker sent.
func (c Chunk) Len() int { return len(c.data) }

// Size returns the bytes of memory that the chunk pins.
func (c Chunk) Size() int {
	size := max(len(c.data), c.kept)
	if c.pooled != nil {
		size = len(c.pooled.bytes)
	}
	return size + cap(c.aborted)*abortedTransactionSize
}

// Release lets the chunk's memory serve another fetch, once the runs that point
// into it are released too. Call it at most once, when decoding is over. Never
// calling it is safe.
func (c Chunk) Release() {
	c.pooled.release()
	if c.kept > 0 {
		idle.replace(c.kept)
	}
}

// Extent is how far a chunk reaches.
type Extent struct {
	// Next follows the last whole batch. Its Offset is where the scan began, if there is none.
	Next kafka.Position
	// Need is the size of the cut-off batch, when the chunk holds nothing else
	// of use and that size is readable. Otherwise it is 0.
	Need int
	// Bad says that an impossible header follows Next. A Decoder will report it.
	Bad bool
}

// Scan returns the chunk's extent past the offset from. It rests on batch
// headers alone, so a Decoder may yet find corruption within that extent.
func (c Chunk) Scan(from int64) Extent {
	e := c.extent
	if e.Next.Offset > max(from, 0) {
		e.Need = 0
	} else {
		e.Next = kafka.At(from)
	}
	return e
}

// HasSettled reports whether a whole batch that begins below end is a transaction's marker, or is of no transaction.
func (c Chunk) HasSettled(end int64) bool {
	for data, floor := c.data, int64(0); ; {
		size, _ := peekBatch(data, floor)
		if size == 0 || size > len(data) || (*header)(data).baseOffset() >= end {
			return false
		}
		h := (*header)(data)
		if h.is(flagControl) || !h.is(flagTransactional) {
			return true
		}
		data, floor = data[size:], h.nextOffset()
	}
}

// extentOf walks the headers in data. Each step waits for the load before it,
// so this is best done while the bytes are still in the cache from being read.
func extentOf(data []byte) (e Extent) {
	for {
		size, flawed := peekBatch(data, e.Next.Offset)
		if size == 0 || size > len(data) {
			e.Need, e.Bad = size, flawed != ""
			return e
		}
		h := (*header)(data)
		e.Next = kafka.Position{Offset: h.nextOffset(), LeaderEpoch: h.leaderEpoch()}
		data = data[size:]
	}
}
