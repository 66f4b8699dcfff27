package wire

import (
	"bufio"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/troupe-go/troupe/kafka"
)

// The versions of Fetch whose responses ReadFetch understands.
const (
	MinFetchVersion = 4
	MaxFetchVersion = 18
)

// FetchOptions says where a fetch response's records go.
type FetchOptions struct {
	// Reuse puts uncompressed records in pooled memory too. Decode them with Reuse as well.
	Reuse bool
	// Admit, unless nil, is asked before a partition's n > 0 bytes of records
	// are allocated. If it refuses, they are discarded.
	Admit func(n int) bool
}

// FetchResponse is a broker's answer to a fetch.
type FetchResponse struct {
	Throttle   time.Duration
	ErrorCode  int16
	SessionID  int32
	Partitions []FetchedPartition
}

// FetchedPartition is one partition's part of a FetchResponse.
type FetchedPartition struct {
	// Topic is set up to version 12, and TopicID from version 13.
	Topic     string
	TopicID   kafka.TopicID
	Partition int32
	ErrorCode int16
	// LogStart is -1 in version 4.
	HighWatermark, LastStable, LogStart int64
	// PreferredReplica is the broker to fetch from instead, or -1.
	PreferredReplica int32
	// Refused is the bytes of records that Admit turned down.
	Refused int
	Chunk   Chunk
}

// ReadFetch parses a fetch response as it arrives, so that each partition's
// records go from the socket into memory of their own. The next size bytes of r
// are the body, and on success it has consumed exactly those. An error is r's
// own, or wraps ErrMalformed.
func ReadFetch(r *bufio.Reader, size int, version int16, opts FetchOptions) (*FetchResponse, error) {
	if version < MinFetchVersion || version > MaxFetchVersion {
		return nil, fmt.Errorf("cannot read version %d of a fetch response", version)
	}
	f := fetchReader{bodyReader{r: r, left: size, flexible: version >= 12}, version, opts, size}
	resp := &FetchResponse{Throttle: time.Duration(f.int32()) * time.Millisecond}
	if version >= 7 {
		resp.ErrorCode, resp.SessionID = f.int16(), f.int32()
	}
	for topics := f.length(); f.more(topics); topics-- {
		resp.Partitions = f.topic(resp.Partitions)
	}
	f.skipTags()
	if f.err == nil && f.left > 0 {
		f.malformed("bytes after its last field")
	}
	if f.err != nil {
		for i := range resp.Partitions {
			resp.Partitions[i].Chunk.Release()
		}
		return nil, fmt.Errorf("reading a fetch response: %w", f.err)
	}
	return resp, nil
}

type fetchReader struct {
	bodyReader
	version int16
	opts    FetchOptions
	// size is that of the body, less the records so far.
	size int
}

// These limit what a response holds besides records. That takes several times
// its size in memory, and no budget counts it.
const (
	maxEntryBytes = 8 << 20
	maxPartitions = 100_000
)

// more reports whether to read another entry of an array.
func (f *fetchReader) more(count int) bool {
	if f.size-f.left > maxEntryBytes {
		f.malformed("what it holds besides records is above the limit of 8 MiB")
	}
	return count > 0 && f.err == nil
}

// trustedCount is how many entries are allocated on the word of a count alone.
const trustedCount = 256

func (f *fetchReader) topic(partitions []FetchedPartition) []FetchedPartition {
	var p FetchedPartition
	if f.version >= 13 {
		p.TopicID = kafka.TopicID(f.next(len(p.TopicID)))
	} else {
		p.Topic = f.string()
	}
	for count := f.length(); f.more(count); count-- {
		if len(partitions) == maxPartitions {
			f.malformed("its partitions are above the limit of 100,000")
		} else if len(partitions) == cap(partitions) {
			partitions = slices.Grow(partitions, max(len(partitions), min(count, trustedCount)))
		}
		partitions = append(partitions, p)
		f.partition(&partitions[len(partitions)-1])
	}
	f.skipTags()
	return partitions
}

func (f *fetchReader) partition(p *FetchedPartition) {
	p.Partition, p.ErrorCode, p.HighWatermark, p.LastStable = f.int32(), f.int16(), f.int64(), f.int64()
	p.LogStart, p.PreferredReplica = -1, -1
	if f.version >= 5 {
		p.LogStart = f.int64()
	}
	var aborted []abortedTransaction
	for count := f.length(); f.more(count); count-- {
		aborted = append(aborted, abortedTransaction{producerID: f.int64(), firstOffset: f.int64()})
		f.skipTags()
	}
	if f.version >= 11 {
		p.PreferredReplica = f.int32()
	}
	n := f.length()
	f.size -= n
	switch {
	case n == 0:
	case f.opts.Admit != nil && !f.opts.Admit(n):
		p.Refused = n
		f.discard(n)
	default:
		slices.SortFunc(aborted, func(a, b abortedTransaction) int { return cmp.Compare(a.firstOffset, b.firstOffset) })
		p.Chunk = f.records(n, f.opts.Reuse || f.startsCompressed(n))
		if f.err == nil {
			p.Chunk.aborted, p.Chunk.extent = aborted, extentOf(p.Chunk.data)
		}
	}
	f.skipTags()
}

// startsCompressed guesses from the first batch whether the next n bytes are
// garbage once decoded. A wrong guess costs a copy or an allocation, no more.
func (f *fetchReader) startsCompressed(n int) bool {
	if n < headerSize || f.r.Size() <= atFlags {
		return false
	}
	start, err := f.r.Peek(atFlags + 1)
	if err != nil {
		f.fail(err)
		return false
	}
	return start[atFlags]&flagsCodec != 0
}

// A length up to trustedBytes is allocated on the broker's word. A greater one
// is believed once one part in proofRatio of it has arrived.
const (
	trustedBytes = 2 << 20
	proofRatio   = 32
)

func (f *fetchReader) records(n int, pool bool) (c Chunk) {
	var proof Chunk
	if n > trustedBytes {
		proof = f.records(n/proofRatio, true)
		defer proof.Release()
	}
	switch {
	case f.err != nil:
		return c
	case pool && n <= maxPooled:
		c.pooled = takeBuffer(n)
		c.data = c.pooled.bytes[:n:n]
	case minKept <= n && n <= maxPooled:
		kept := takeBuffer(n).bytes // for good, since records will point into it
		c.data, c.kept = kept[:n:n], len(kept)
	default:
		c.data = make([]byte, n)
	}
	f.fill(c.data[copy(c.data, proof.data):])
	return c
}
