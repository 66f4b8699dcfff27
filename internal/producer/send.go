package producer

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// record is a message on its way into a batch.
type record struct {
	kafka.Message
	format
	size int // the most that it can add to a batch
	// held is the buffer that it has waited for, and brings along.
	held   int
	sticky bool
	// unbuffered says that it takes none of the buffer.
	unbuffered bool
	// closed says that it has ended a batch.
	closed bool
	// promised is the outcome that it was given while it was unplaced.
	promised *outcome
}

// alone is the most that a batch of only this record can take.
func (r *record) alone() int { return wire.BatchOverhead + r.size }

var (
	errBufferFull = errors.New("the buffer is full")
	errMoved      = errors.New("the topic changed meanwhile")
)

// accept is a send, inside the middleware.
func (p *Producer) accept(ctx context.Context, txn *Transaction, to *Target, m *kafka.Message) Future {
	r := new(record) // field by field, since a literal would be built and then copied
	r.Message = *m
	r.txn, r.codec, r.size = txn, p.cfg.Codec, wire.RecordSize(m)
	r.unbuffered = to.unbuffered
	err := p.check(ctx, to, r)
	for err == nil {
		var f Future
		f, err = p.place(ctx, to, r)
		switch {
		case err == nil:
			if r.closed {
				p.helpPack()
			}
			return f
		case errors.Is(err, errBufferFull):
			err = p.awaitBuffer(ctx, r)
		case errors.Is(err, errMoved):
			err = nil
		}
	}
	p.buffer.Release(int64(r.held))
	return p.refuse(to.topic, txn, err)
}

// refuse fails a record that has no partition.
func (p *Producer) refuse(topic string, txn *Transaction, err error) Future {
	o := newOutcome(p)
	o.resolveAs(Metadata{Topic: topic, Partition: -1, Offset: -1}, p.failure(topic, -1, 1, txn, err))
	return Future{outcome: o}
}

func (p *Producer) check(ctx context.Context, to *Target, r *record) error {
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case r.txn == nil && p.cfg.TransactionalID != "":
		return errTransactional
	}
	if p.cfg.DefaultCodec.isRefused() {
		r.codec = wire.None
	}
	if pins := wire.PinsOf(ctx); pins != nil {
		r.pin = pins[kmsg.Produce]
	}
	if err := p.cfg.checkSized(to, &r.Message, r.alone()); err != nil || to.compression == "" {
		return err
	}
	r.codec, _ = wire.ParseCodec(string(to.compression))
	r.targetsCodec = true
	return nil
}

// Check returns the error of a message that no send could accept. It does not look at the topic's name.
func (p *Producer) Check(to *Target, m *kafka.Message) error {
	return p.cfg.checkSized(to, m, wire.BatchOverhead+wire.RecordSize(m))
}

func (c *Config) checkSized(to *Target, m *kafka.Message, size int) (err error) {
	switch {
	case size > c.MaxRecordBytes:
		return &TooLargeError{Size: size, Limit: c.MaxRecordBytes, Setting: "producer.max_record_bytes"}
	case size > c.BufferLimit:
		return &TooLargeError{Size: size, Limit: c.BufferLimit, Setting: "producer.buffer_limit"}
	case to.partition < 0:
		return fmt.Errorf("there is no partition %d: %w", to.partition, kafka.UnknownTopicOrPartition)
	case !m.Timestamp.IsZero() && m.Timestamp.UnixMilli() < -1: // -1 is Kafka's "none", which a fetched record may have
		return fmt.Errorf("the timestamp is before 1970: %w", kafka.InvalidTimestamp)
	case to.compression != "":
		_, err = wire.ParseCodec(string(to.compression))
	}
	return err
}

func (p *Producer) place(ctx context.Context, to *Target, r *record) (Future, error) {
	t, err := p.topic(to.topic)
	if err != nil {
		return Future{}, err
	}
	l := t.layout.Load()
	if !l.has(to) {
		return t.keepUnplaced(ctx, *to, r)
	}
	if !t.needsPartitioner(to) {
		return t.defaultPartition(l, to, r).add(r)
	}
	decided, err := p.cfg.Partitioner.decide(*to, &r.Message, int32(len(l.partitions)))
	if err != nil {
		return Future{}, err
	}
	return t.defaultPartition(l, &decided, r).add(r)
}

func (p *Producer) awaitBuffer(ctx context.Context, r *record) error {
	p.starved.Add(1)
	defer p.starved.Add(-1)
	p.wake()
	if p.buffer.Acquire(ctx, int64(r.alone())) != nil {
		return fmt.Errorf("waiting for room in producer.buffer_limit: %w", context.Cause(ctx))
	}
	r.held = r.alone()
	return nil
}

// admits says whether a record may still be added. The caller holds the lock of what it adds to.
func (p *Producer) admits(txn *Transaction) error {
	if txn != nil {
		if err := txn.admits(); err != nil {
			return err
		}
	}
	if refusal := p.refusal.Load(); refusal != nil {
		return *refusal
	}
	return nil
}

// failure reports records that failed, fails their transaction, and returns the error for their futures.
func (p *Producer) failure(topic string, partition int32, records int, txn *Transaction, err error) error {
	if txn != nil && !errors.Is(err, ErrTransactionEnded) {
		if errors.Is(err, txn.failed()) {
			return err // the cause has been reported
		}
		defer txn.fail(&AbortableError{Err: fmt.Errorf("sending to %.300q: %w", topic, err)})
	}
	p.cfg.Bus.Emit(telemetry.SendFailed{Topic: topic, Partition: partition, Records: records, Err: err})
	return fmt.Errorf("sending to %.300q: %w", topic, err)
}
