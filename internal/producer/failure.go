package producer

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

func isAny(err error, codes ...kafka.Code) bool {
	for _, code := range codes {
		if errors.Is(err, code) {
			return true
		}
	}
	return false
}

// review acts on a partition's latest failure, and gives up the batches that are past hope.
func (s *sender) review(pt *partition, now instant) {
	if err := pt.resume(); err != nil {
		s.handleFailure(pt, err, now)
	}
	for i := 0; i < len(pt.queue); {
		b := pt.queue[i]
		err := s.reasonToGiveUp(pt, b, now)
		switch {
		case err == nil:
			s.lookBy(b.opened + s.producer.cfg.DeliveryTimeout)
			return
		case pt.inFlight == 0 && !pt.inquiring:
			s.drop(pt, err)
		case b.inFlight && now-b.opened < s.producer.cfg.DeliveryTimeout:
			s.lookBy(b.opened + s.producer.cfg.DeliveryTimeout)
			return // its answer is worth waiting for
		default:
			s.fail(pt, b, err) // it keeps its place until the broker has answered
			i++
		}
	}
}

// reasonToGiveUp returns why a batch must not be sent any more, or nil.
func (s *sender) reasonToGiveUp(pt *partition, b *batch, now instant) error {
	if err := cmp.Or(b.givenUp, b.txn.failed()); err != nil {
		return err
	}
	if b.txn != nil && isReplaced(b.txn.cluster, s.cluster) {
		return errNewCluster
	}
	if err := b.packErr.Load(); err != nil {
		return fmt.Errorf("compressing the batch: %w", *err)
	}
	if r := pt.topic.refusal.Load(); r != nil && b.opened <= r.asked {
		if err := r.reason(pt.TopicPartition); err != nil {
			return err
		}
	}
	if now-b.opened >= s.producer.cfg.DeliveryTimeout {
		return s.producer.cfg.timedOut(pt.lastErr)
	}
	return nil
}

// handleFailure decides what the failure of a partition's oldest batch means.
func (s *sender) handleFailure(pt *partition, err error, now instant) {
	b := pt.queue[0]
	answer, _ := errors.AsType[*refused](err)
	tooLarge := isAny(err, kafka.MessageTooLarge, kafka.RecordListTooLarge)
	idempotent := b.txn == nil && pt.id != noIdentity
	switch {
	case b.givenUp != nil:
		s.drop(pt, b.givenUp)
	case errors.Is(err, kafka.CorruptMessage):
		s.handleCorrupt(pt, b, err, now)
	case actors.Retriable(err):
		s.postpone(pt, err, now)
	case refusesCodec(b, err):
		s.handleCodec(pt, b, err)
	case idempotent && isAny(err, kafka.OutOfOrderSequenceNumber, kafka.UnknownProducerID, kafka.InvalidProducerIDMapping):
		// The broker would have recognised a batch that it has, so it has none of these.
		s.resetSequence(pt, err)
		s.postpone(pt, err, now)
	case idempotent && (staleEpoch(err) || errors.Is(err, kafka.InvalidTxnState)):
		// The partition knows the id as another producer's, so it would not recognise a batch that it has.
		if b.doubt {
			s.drop(pt, err)
		}
		s.resetSequence(pt, err)
		s.postpone(pt, err, now)
	case idempotent && isAny(err, kafka.ClusterAuthorizationFailed, kafka.UnsupportedForMessageFormat):
		if failure := s.refusedID(err); failure != nil {
			s.drop(pt, failure)
		} else {
			pt.restart()
		}
	case b.count > 1 && tooLarge:
		pt.topic.batchSize.Store(min(pt.topic.batchSize.Load(), int64(max(b.draft.PlainSize()/2, minBatchSize))))
		s.split(pt, b)
	case b.count > 1 && isAny(err, kafka.InvalidRecord, kafka.InvalidTimestamp) && answer.culprits < int(b.count):
		s.split(pt, b)
	case errors.Is(err, kafka.MessageTooLarge):
		pt.inquiring = true
		limit := 0 // which stands for unknown
		s.producer.inBackground(func() (err error) {
			limit, err = s.producer.sizeLimit(pt.Topic)
			return err
		}, func(error) {
			pt.inquiring, b.doubt = false, false
			s.drop(pt, &TooLargeError{Size: len(b.bytes), Limit: limit, Setting: "the topic's max.message.bytes"})
		})
	default:
		s.drop(pt, advised(err))
	}
}

// history is what a batch's earlier attempts have shown.
type history struct {
	// corrupt is set once a broker has called the batch corrupt.
	corrupt bool
	// doubtByName is set once an attempt may have been written to whichever topic had the name then.
	doubtByName bool
	// besideCompressed says that its latest failed request had a compressed batch. A broker may refuse such a request whole.
	besideCompressed bool
	// codecErr is the refusal of its default codec.
	codecErr error
}

// handleCorrupt tells damage on the way, which does not repeat, from a compacted
// topic's refusal of a null key. Before Kafka 2.4 the two have the same code.
func (s *sender) handleCorrupt(pt *partition, b *batch, err error, now instant) {
	switch keyless := b.draft.Keyless(); {
	case keyless == 0:
		s.postpone(pt, err, now)
	case !b.corrupt:
		b.corrupt = true
	case keyless < int(b.count):
		s.split(pt, b)
	default:
		s.drop(pt, fmt.Errorf("%w; the record has no key, which a compacted topic needs", err))
	}
}

// minBatchSize keeps one very large record, which took a small one with it, from ending all batching.
const minBatchSize = 1 << 10

// postpone has the partition tried again after a backoff, with fresh metadata.
func (s *sender) postpone(pt *partition, err error, now instant) {
	pt.attempts++
	pt.lastErr, pt.retryAt = err, now+actors.RetryBackoff.Delay(pt.attempts)
	s.lookBy(pt.retryAt)
	pt.topic.refresh()
	if actors.Persistent(pt.attempts) {
		s.producer.cfg.Bus.Emit(telemetry.SendStalled{Topic: pt.Topic, Partition: pt.Partition, Attempts: pt.attempts, Err: err})
	}
}

// split halves a refused batch, so that in the end only the invalid records fail.
func (s *sender) split(pt *partition, whole *batch) {
	var halves [2]*batch
	first := whole.first
	for i, draft := range whole.draft.Halve() {
		half := &batch{format: whole.format, history: whole.history, outcome: whole.outcome, first: first, opened: whole.opened, draft: draft}
		half.count, half.reserved = int32(draft.Len()), (whole.reserved+i)/2
		pt.startPacking(half)
		halves[i], first = half, first+half.count
	}
	whole.draft.Release()
	pt.split(halves[0], halves[1])
}

func (s *sender) drop(pt *partition, err error) {
	for _, b := range pt.drop() {
		s.fail(pt, b, err)
		s.release(b)
	}
}

// fail resolves a batch's futures, unless that has been done.
func (s *sender) fail(pt *partition, b *batch, err error) {
	if b.givenUp != nil {
		return
	}
	b.givenUp = err
	if b.txn != nil {
		b.txn.unclean.Store(true)
	} else if b.doubt || b.inFlight {
		err = inDoubt(err)
	}
	b.outcome.addResult(span{first: b.first, err: s.producer.failure(pt.Topic, pt.Partition, int(b.count), b.txn, err)}, b.count)
}

func (s *sender) succeed(pt *partition, b *batch, written span, now instant) {
	pt.acknowledged(b)
	if b.codecErr != nil {
		s.producer.giveUpCodec(b.codecErr)
	}
	pt.attempts, pt.lastErr, pt.ackedAt = 0, nil, now
	if bus := s.producer.cfg.Bus; bus.Detailed() {
		bus.Detail(telemetry.Produced{TopicPartition: pt.TopicPartition, Offset: written.offset, Records: int(b.count), Bytes: len(b.bytes), Took: now - b.opened})
	}
	s.release(b)
	if b.givenUp == nil {
		b.outcome.addResult(written, b.count)
	}
}

func (s *sender) release(b *batch) {
	if b.inline || b.packed.Load() { // else a goroutine still has the memory
		b.draft.Release()
	}
	s.producer.buffer.Release(int64(b.reserved))
}
