package partitionworker

import (
	"errors"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

const (
	// maxRunBytes is the most that is decoded at once: small enough to be still in cache when it is handled.
	maxRunBytes = 256 << 10
	// usualBatchBytes is what is leased for decoding until a batch turns out larger.
	usualBatchBytes = 1 << 20
)

// reader is the runner's way from the feed to records.
type reader struct {
	feed    *actors.Feed
	queue   []actors.Delivery
	current actors.Delivery
	decoder *wire.Decoder
	// run holds rest, the decoded records that are yet to be delivered.
	run  *heldRun
	rest wire.Batch
	// next follows the last record delivered.
	next int64

	limit int // of one decode, in bytes
	// lease is granted for the next decode, and awaited is set while the budget has none to give.
	lease   actors.Lease
	awaited bool
	// notBefore, with failures, is the backoff of a partition that has dropped its buffers.
	notBefore time.Time
	failures  int
}

// heldRun keeps decoded records charged to the budget while anything needs them.
type heldRun struct {
	wire.Run
	lease actors.Lease
	users int
	// deferred says that the lease has grown to cover records that outlive their chunk.
	deferred bool
}

func (h *heldRun) drop() {
	if h.users--; h.users == 0 {
		h.Release()
		h.lease.Release()
	}
}

// outliveChunk charges the run for all that its tasks pin.
func (h *heldRun) outliveChunk(tasks int) {
	if !h.deferred {
		h.deferred = true
		h.lease.Resize(max(h.Owned, h.Bytes) + tasks*taskBytes)
	}
}

// shed closes the feed and drops all that has not been delivered. Reading goes on from next.
func (r *runner) shed() {
	if r.feed != nil {
		r.feed.Close()
		r.feed = nil
	}
	for i := range r.queue {
		discard(&r.queue[i])
	}
	r.queue = nil
	r.dropRun()
	r.dropChunk()
	r.lease.Release()
}

func discard(d *actors.Delivery) {
	d.Chunk.Release()
	d.Release()
	*d = actors.Delivery{}
}

func (r *runner) dropRun() {
	if r.run != nil {
		r.run.drop()
		r.run, r.rest = nil, wire.Batch{}
	}
}

func (r *runner) dropChunk() {
	r.decoder = nil
	discard(&r.current)
}

// advance notes that the first records of rest have been delivered, up to next.
func (r *runner) advance(records int, next int64, rest wire.Batch) {
	r.window.delivered += records
	r.next, r.rest = next, rest
	if rest.Len() == 0 {
		r.next = r.run.Next.Offset // past any markers and gaps at the end
		r.dropRun()
		if r.decoder.Done() {
			r.dropChunk()
		}
	}
	r.publish()
}

// publish sets the progress to the oldest unfinished offset.
func (r *runner) publish() {
	r.noteOldest()
	if head := r.window.head; head != nil {
		r.counter.Set(head.first)
	} else {
		r.counter.Set(r.next)
	}
}

// read takes one step towards having records in rest, and reports whether it could.
func (r *runner) read() bool {
	switch {
	case r.decoder != nil:
		return r.decode()
	case len(r.queue) > 0:
		d := r.queue[0]
		r.queue[0], r.queue = actors.Delivery{}, r.queue[1:]
		if d.Err != nil {
			r.feedEnded(d.Err)
			return true
		}
		r.current = d
		r.decoder = wire.NewDecoder(r.p.TopicPartition, d.Chunk, d.From, wire.DecodeOptions{
			ReadCommitted: r.fetch.ReadCommitted, Reuse: r.fetch.ReuseBuffers, MaxStored: r.fetch.MaxBatchBytes,
		})
		return true
	case r.feed == nil && !time.Now().Before(r.notBefore):
		r.notBefore = time.Time{}
		r.feed = r.p.cfg.Fetchers.Open(actors.FeedSpec{
			Partition: r.p.TopicPartition, TopicID: r.topicID, From: r.counter.At(r.next),
			Account: r.account, Deliver: r.deliver, End: &r.p.end, EndMoved: r.p.disturb,
		})
	}
	return false
}

func (r *runner) decode() bool {
	budget := r.fetch.Budget
	if r.limit == 0 {
		r.limit = min(usualBatchBytes, budget.ShareSize()/8, r.fetch.MaxBatchBytes)
	}
	if r.lease.Size() == 0 && !r.awaited {
		var granted bool
		r.lease, granted = r.account.Take(actors.Decoded, r.limit, r.grant)
		if r.awaited = !granted; r.awaited {
			r.flush(false)
		}
	}
	if r.lease.Size() == 0 {
		return false
	}
	lease := r.lease
	r.lease = actors.Lease{}
	run, err := r.decoder.Next(min(maxRunBytes, budget.FairPart()/2, lease.Size()), lease.Size())
	leased := lease.Size()
	lease.Resize(run.Owned)
	switch {
	case errors.Is(err, wire.ErrLimit) && leased < r.fetch.MaxBatchBytes:
		r.limit = min(4*leased, r.fetch.MaxBatchBytes)
	case errors.Is(err, wire.ErrLimit):
		r.unreadable(&actors.BatchTooLargeError{Limit: r.fetch.MaxBatchBytes})
	case errors.Is(err, wire.ErrOldFormat):
		r.fail(r.next, err)
	case err != nil:
		r.unreadable(err)
	default:
		if run.Owned < r.limit/16 {
			r.limit = 0 // the large batches have passed
		}
		r.failures = 0
		r.counter.NoteEpoch(r.next, run.Next.LeaderEpoch)
		r.run = &heldRun{Run: run, lease: lease, users: 1}
		r.advance(0, r.next, run.Batch)
	}
	return true
}

// unreadable holds the partition at a batch that cannot be decoded. No policy
// may skip it, since nobody can tell which records it has.
func (r *runner) unreadable(err error) {
	r.shed()
	r.failures++
	r.notBefore = time.Now().Add(r.p.policy.Backoff.Delay(r.failures))
	r.p.editStrikes(r, func(map[int64]strike) { r.p.noteFailure(r.next, r.failures, err, true) })
	r.troubled = true
	r.p.cfg.Bus.Emit(telemetry.PartitionHeld{TopicPartition: r.p.TopicPartition, Offset: r.next, Attempts: r.failures, Err: err})
}

// feedEnded acts on the error that follows a feed's last chunk.
func (r *runner) feedEnded(err error) {
	r.shed()
	var truncated *actors.TruncatedError
	switch {
	case errors.Is(err, actors.ErrFeedLost):
	case errors.As(err, new(*actors.BatchTooLargeError)):
		r.unreadable(err)
	case errors.As(err, &truncated), errors.Is(err, actors.ErrTopicReplaced), errors.Is(err, kafka.OffsetOutOfRange):
		r.displaced = err
	default:
		r.fail(r.next, err)
	}
}
