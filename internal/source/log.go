package source

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

const (
	// maxRunBytes is the most that is decoded at once: small enough to be still in cache when it is handled.
	maxRunBytes = 256 << 10
	// usualBatchBytes is what is leased for decoding until a batch turns out larger.
	usualBatchBytes = 1 << 20
	// PieceBytes is the most in a run while the budget is restricted, unless one record is larger. Each such run is
	// a copy, so that a call that hangs keeps nothing else in memory.
	PieceBytes = 64 << 10
)

// Config says which log to read.
type Config struct {
	Fetchers  *actors.Fetchers
	Account   *actors.Account
	Partition kafka.TopicPartition
	// TopicID is the topic that offsets belong to, or zero if that is not known.
	TopicID kafka.TopicID
	// End is kept at the offset up to which the log can be read. EndMoved, unless nil, is told.
	End      *atomic.Int64
	EndMoved func()
	// Wake says that Next may have something. Like EndMoved, it must not block.
	Wake func()
}

// Log is the Source of an ordinary partition.
type Log struct {
	cfg   Config
	fetch actors.FetchConfig
	claim *actors.Claim

	feed *feed
	// at is where the next run begins.
	at int64
	// delivery is the chunk that decoder reads, and chunk its memory as the runs that point into it share it.
	// chunk is nil between deliveries.
	delivery actors.Delivery
	decoder  wire.Decoder
	chunk    *Memory
	// decoded is what has been decoded and not returned. Its Memory is nil if there is nothing.
	decoded Run
	// limit is the bytes to lease for the next decode, or zero for the usual.
	limit int
}

// NewLog returns a log that fetches nothing before the first Next.
func NewLog(cfg Config) *Log {
	return &Log{cfg: cfg, fetch: cfg.Fetchers.Config(), claim: cfg.Account.NewClaim(cfg.Wake)}
}

// Next implements Source.
func (l *Log) Next(from kafka.Position) (Run, bool, error) {
	records, ok, err := l.peek(from)
	if !ok {
		return Run{}, false, err
	}
	return l.take(records.Len()), true, nil
}

// Due implements Source.
func (*Log) Due() time.Time { return time.Time{} }

// Holding implements Source.
func (l *Log) Holding() bool {
	return l.chunk != nil || l.decoded.Memory != nil || l.feed != nil && l.feed.holding()
}

// Starved implements Source.
func (l *Log) Starved() bool { return l.claim.Waiting() }

// KnowsEnd reports whether fetches keep End up to date.
func (l *Log) KnowsEnd() bool { return l.feed != nil && l.feed.fetching.Answered() }

// Rest implements Source.
func (l *Log) Rest() { l.claim.Cancel() }

// Drop implements Source.
func (l *Log) Drop() {
	if l.feed != nil {
		l.feed.close()
		l.feed = nil
	}
	l.claim.Cancel()
	l.decoded.Memory.Release()
	l.decoded = Run{}
	l.endChunk()
}

// peek returns the decoded records from a position on, if there are any or it can pass some offsets.
func (l *Log) peek(from kafka.Position) (wire.Batch, bool, error) {
	if from.Offset != l.at {
		l.Drop()
	}
	for l.decoded.Memory == nil {
		progressed, err := l.advance(from)
		if err != nil {
			l.Drop()
		}
		if !errors.Is(err, actors.ErrFeedLost) && (err != nil || !progressed) {
			return wire.Batch{}, false, err
		}
	}
	return l.decoded.Batch, true, nil
}

// take returns up to n of the records that peek has shown.
func (l *Log) take(n int) Run {
	restricted := l.fetch.Budget.Restricted()
	if restricted {
		n = min(n, max(1, wire.CountWithin(l.decoded.Batch, PieceBytes)))
	}
	run := l.decoded
	run.Batch, l.decoded.Batch = wire.Split(run.Batch, n)
	if l.decoded.Batch.Len() > 0 {
		run.Next.Offset = l.decoded.Batch.FirstOffset()
		run.Memory.hold()
		l.decoded.From = run.Next.Offset
	} else {
		l.decoded = Run{}
	}
	if restricted {
		run.Batch = wire.Clone(run.Batch)
		run.Memory.Release()
		run.Memory = &Memory{users: 1, lease: l.cfg.Account.Charge(run.Batch.Bytes())}
	}
	l.at = run.Next.Offset
	return run
}

// advance takes one step towards decoded records, and reports whether it could.
func (l *Log) advance(from kafka.Position) (bool, error) {
	if l.chunk != nil {
		return l.decode()
	}
	if l.feed == nil {
		l.feed, l.at = openFeed(&l.cfg, from), from.Offset
	}
	d, ok := l.feed.take()
	if !ok || d.Err != nil {
		return false, d.Err
	}
	l.delivery, l.chunk = d, &Memory{users: 1}
	l.decoder = *wire.NewDecoder(l.cfg.Partition, d.Chunk, d.From, wire.DecodeOptions{
		ReadCommitted: l.fetch.ReadCommitted, Reuse: l.fetch.ReuseBuffers, MaxStored: l.fetch.MaxBatchBytes,
	})
	return true, nil
}

func (l *Log) decode() (bool, error) {
	budget, most := l.fetch.Budget, l.fetch.MaxBatchBytes
	if l.limit == 0 {
		l.limit = min(usualBatchBytes, budget.LargestSmallClaim(), most)
	}
	lease, granted := l.claim.Take(l.limit)
	if !granted {
		return false, nil
	}
	leased := lease.Size()
	run, err := l.decoder.Next(min(maxRunBytes, budget.FairPart()/2, leased), leased)
	lease.Resize(run.Owned)
	switch {
	case errors.Is(err, wire.ErrLimit) && leased < most:
		l.limit = min(4*leased, most)
		return true, nil
	case errors.Is(err, wire.ErrLimit):
		return false, &actors.BatchTooLargeError{Limit: most}
	case err != nil:
		return false, err
	}
	if run.Owned < l.limit/16 {
		l.limit = 0 // the large batches have passed
	}
	memory := &Memory{users: 1, lease: lease, run: run}
	if run.Owned == 0 && run.Batch.Len() > 0 {
		memory.chunk = l.chunk.hold()
	}
	l.decoded = Run{Batch: run.Batch, From: l.at, Next: run.Next, Memory: memory}
	if l.decoder.Done() {
		l.endChunk()
	}
	return true, nil
}

// endChunk lets the feed bring another chunk. This one stays charged for as long as runs point into it.
func (l *Log) endChunk() {
	if l.chunk == nil {
		return
	}
	l.delivery.Chunk.Release()
	l.chunk.lease = l.delivery.TakeLease()
	if l.chunk.users > 1 {
		l.chunk.lease.MoveToDecoded()
	}
	l.chunk.Release()
	l.delivery, l.decoder, l.chunk = actors.Delivery{}, wire.Decoder{}, nil
}
