package wire

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/troupe-go/troupe/kafka"
)

// Run is the outcome of decoding some consecutive record batches.
type Run struct {
	// Batch is empty if they held only markers, or aborted or compacted records.
	Batch Batch
	// Next lies past the last batch's last offset.
	Next kafka.Position
	// Owned is the bytes allocated or taken from a pool: 0 if Batch points into the chunk.
	Owned int
	// Bytes is about the size of the records.
	Bytes int

	pooled *buffer
}

// Release ends the validity of a run decoded under Reuse, and does nothing to
// any other. Call it at most once, before or after Chunk.Release.
func (r Run) Release() { r.pooled.release() }

const (
	// scratchSlack is room past a run's target for the batch that crosses it,
	// and for the 128 KiB that zstd wants spare to take its fast path.
	scratchSlack = 256 << 10
	// likelyRatio sizes the scratch for a large batch. One that compressed
	// better than this is measured and then decompressed again.
	likelyRatio = 12
	// minForecast is the size below which runs vary too much to be forecast.
	minForecast = 32 << 10
)

var errRunFull = errors.New("the batch must start a run of its own")

// An assembly is a run in the making. Its records lie either in the chunk, as
// they came, or in scratch, where each record batch is a header followed by its
// uncompressed records. Scratch is pooled, and copied out at its exact size,
// unless the run's size is known well enough to allocate it in advance.
type assembly struct {
	target, limit int
	reuse         bool
	chunk         *Chunk
	forecast      int // of the run's size, or 0

	batch   Batch
	scratch []byte  // nil while the run points into the chunk
	pooled  *buffer // holds scratch, unless that was allocated for this run
	begin   int     // of the run in the chunk
	end     int     // how far into the chunk a Cursor can walk from begin
	stored  int     // the size in the chunk of the batches that were accepted
	missed  bool    // a batch did not fit, or the forecast was far too high
}

// aliases reports whether a run that starts with this batch can point into the chunk.
func (a *assembly) aliases(h *header) bool {
	return h.codec() == None && (a.reuse || a.chunk.pooled == nil)
}

// cannotTake reports whether it is plain from its header that the batch at chunk offset at needs a new run.
func (a *assembly) cannotTake(h *header, at int) bool {
	switch {
	case a.batch.count == 0:
		return false
	case a.scratch == nil:
		return h.codec() != None || at != a.end
	default:
		// It is expected to expand as the run has so far.
		room, size := int64(len(a.room())), int64(h.size())
		return room < size || room*int64(a.stored) < size*int64(len(a.batch.data))
	}
}

// room is the free part of scratch, within the limit.
func (a *assembly) room() []byte {
	used := len(a.batch.data)
	return a.scratch[used:max(used, min(len(a.scratch)-headerSize, a.limit)+headerSize)]
}

// stage returns a batch uncompressed, in the place where accept expects it.
func (a *assembly) stage(batch []byte) ([]byte, error) {
	h, src := (*header)(batch), batch[headerSize:]
	if h.codec() > Zstd {
		return nil, fmt.Errorf("unknown compression codec %d", h.codec())
	}
	first := a.batch.count == 0
	if first {
		a.dropScratch()
	}
	if a.scratch == nil && a.aliases(h) {
		return batch, nil
	}
	if first && a.forecast > 0 && h.codec() != None {
		a.scratch, a.forecast = make([]byte, a.forecast), 0
		if plain, err := decompress(a.room(), batch); err == nil {
			return plain, nil
		}
		a.missed = true
	}
	if first {
		likely := min(len(src), maxPooled/likelyRatio) * likelyRatio
		size := min(max(a.target, likely), max(a.limit, 0), maxPooled-scratchSlack) + scratchSlack
		a.takeScratch(max(size, min(len(batch), maxPooled)))
	}
	if h.codec() == None {
		plain := a.scratch[len(a.batch.data):]
		return plain[:copy(plain, batch)], nil
	}

	plain, err := decompress(a.room(), batch)
	switch {
	case err == nil:
		return plain, nil
	case !first:
		a.missed = true
		return nil, errRunFull
	}
	// Not every codec can tell a lack of room from corruption. Measuring does.
	size, err := codecs[h.codec()].measure(src, a.limit)
	if err != nil {
		return nil, fmt.Errorf("%v: %w", h.codec(), err)
	}
	if size > min(a.limit, maxUncompressed) {
		return nil, ErrLimit
	}
	a.dropScratch()
	a.scratch = make([]byte, headerSize+size)
	return decompress(a.scratch, batch)
}

func (a *assembly) takeScratch(size int) {
	a.pooled = takeBuffer(size)
	a.scratch = a.pooled.bytes
}

func (a *assembly) dropScratch() {
	a.pooled.release()
	a.scratch, a.pooled = nil, nil
}

// decompress writes a batch's header and its uncompressed records to dst.
func decompress(dst, batch []byte) ([]byte, error) {
	if len(dst) < headerSize {
		return nil, errNoRoom
	}
	h := (*header)(dst)
	*h = header(batch)
	n, err := codecs[h.codec()].decode(dst[headerSize:len(dst):len(dst)], batch[headerSize:])
	if err != nil {
		return nil, fmt.Errorf("%v: %w", h.codec(), err)
	}
	h.setSize(headerSize + n)
	return dst[:headerSize+n], nil
}

// accept adds the batch of stored bytes at chunk offset at, which was staged as size bytes and validated.
func (a *assembly) accept(at, stored, size int, found wanted) {
	b := &a.batch
	if found.count == 0 {
		a.passOver(at, stored)
		return
	}
	if b.count == 0 {
		b.start, b.left, b.first = headerSize+found.start, found.count, found.first
		a.begin = at
	}
	b.count += found.count
	b.last = found.last
	a.stored += stored
	if a.scratch == nil {
		a.end = at + size
		b.data = a.chunk.data[a.begin:a.end]
	} else {
		b.data = a.scratch[:len(b.data)+size]
	}
}

// passOver notes a batch that a Cursor skips by itself: a marker, or an empty one.
func (a *assembly) passOver(at, size int) {
	if at == a.end {
		a.end += size
	}
}

// finish moves the records to where they will stay.
func (a *assembly) finish(next kafka.Position) Run {
	r := Run{Batch: a.batch, Next: next, Bytes: a.batch.Bytes()}
	data := a.batch.data
	switch {
	case a.batch.count == 0:
	case a.scratch == nil:
		r.pooled = a.chunk.pooled.hold()
	case a.pooled == nil && len(data) >= len(a.scratch)/4*3:
		r.Owned = len(a.scratch)
	case !a.reuse:
		a.missed = a.missed || a.pooled == nil
		r.Batch.data = bytes.Clone(data)
		r.Owned = cap(r.Batch.data)
	case len(data) >= len(a.scratch)/8:
		r.pooled, r.Owned = a.pooled.hold(), len(a.scratch)
	default: // a few records must not pin all of scratch
		r.pooled = takeBuffer(len(data))
		r.Batch.data = r.pooled.bytes[:copy(r.pooled.bytes, data)]
		r.Owned = len(r.pooled.bytes)
	}
	a.dropScratch()
	return r
}
