package producer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
)

// GroupOffsets is [kafka.GroupOffsets].
type GroupOffsets = kafka.GroupOffsets

// Offset is [kafka.Offset].
type Offset = kafka.Offset

// Next returns the offset that resumes after a record.
func Next(r kafka.Record) Offset {
	return Offset{Position: kafka.Position{Offset: r.Offset + 1, LeaderEpoch: r.LeaderEpoch}}
}

// includes reports whether batches may go to a partition, and otherwise has it added. Only the sender calls it, and it never blocks.
func (t *Transaction) includes(tp kafka.TopicPartition, pin int16) bool {
	if t.implicit(kmsg.Produce, pin) {
		t.started.Store(true)
		return true
	}
	added := t.partitions[tp]
	t.partitions[tp] = added
	if !added && !t.enlisting {
		t.enlisting = true
		// At the sender's next step, so that one request has all the partitions that this step finds.
		t.transactor.answer(func(instant) {
			partitions := t.waiting()
			go supervisor.Guard(func() { t.enlist(partitions) }, t.failEnlisting)
		})
	}
	return added
}

// waiting lists the partitions that the coordinator does not have yet.
func (t *Transaction) waiting() (partitions []kafka.TopicPartition) {
	for tp, added := range t.partitions {
		if !added {
			partitions = append(partitions, tp)
		}
	}
	return partitions
}

// enlist adds partitions to the transaction, and then tells the sender.
func (t *Transaction) enlist(partitions []kafka.TopicPartition) {
	p := t.transactor
	defer t.lockExchange()()
	err := actors.Retry(p.life, func() error {
		if err := t.failed(); err != nil {
			return actors.Final(err)
		}
		t.started.Store(true)
		return t.addPartitions(partitions)
	})
	if err != nil {
		t.failEnlisting(err)
		return
	}
	p.answer(func(instant) {
		for _, tp := range partitions {
			t.partitions[tp] = true
		}
		t.enlisting = false
	})
}

func (t *Transaction) failEnlisting(err error) {
	_ = t.spoil(fmt.Errorf("adding partitions to the transaction: %w", advised(err))) // Commit reports it
}

func (t *Transaction) addPartitions(partitions []kafka.TopicPartition) error {
	p := t.transactor
	req := kmsg.NewPtrAddPartitionsToTxnRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch = p.cfg.TransactionalID, t.id.id, t.id.epoch
	for topic, numbers := range actors.ByTopic(slices.Values(partitions)) {
		req.Topics = append(req.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: topic, Partitions: numbers})
	}
	resp, err := ask[*kmsg.AddPartitionsToTxnResponse](p.life, t, p.coordinator, req)
	if err != nil {
		return err
	}
	for _, topic := range resp.Topics {
		for _, answer := range topic.Partitions {
			code := wire.ErrorFor(answer.ErrorCode)
			p.coordinator.Observe(code)
			// OPERATION_NOT_ATTEMPTED only says that another partition has the real error.
			if code != nil && (err == nil || errors.Is(err, kafka.OperationNotAttempted)) {
				err = fmt.Errorf("%s-%d: %w", topic.Topic, answer.Partition, code)
			}
		}
	}
	return err
}

// AddOffsets makes a group's offsets part of the transaction. A failure is an
// [*AbortableError], around an [*OffsetsError] if it concerns certain partitions.
func (t *Transaction) AddOffsets(ctx context.Context, offsets GroupOffsets) error {
	p := t.transactor
	if err := t.admits(); err != nil || len(offsets.Offsets) == 0 {
		return err
	}
	defer t.lockExchange()()
	if err := t.admits(); err != nil {
		return err
	}
	if offsets.Group == "" {
		return t.spoil(fmt.Errorf("the offsets name no group: %w", kafka.InvalidGroupID))
	}
	group := p.groups[offsets.Group]
	if group == nil {
		group = p.cfg.Cluster.GroupCoordinator(offsets.Group)
		p.groups[offsets.Group] = group
	}
	ctx, cancel := context.WithTimeout(ctx, p.cfg.TransactionTimeout)
	defer cancel()
	t.started.Store(true)
	added := t.implicit(kmsg.TxnOffsetCommit, wire.PinsOf(ctx)[kmsg.TxnOffsetCommit])
	err := actors.Retry(ctx, func() error {
		if !added {
			req := kmsg.NewPtrAddOffsetsToTxnRequest()
			req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Group = p.cfg.TransactionalID, t.id.id, t.id.epoch, offsets.Group
			if _, err := ask[*kmsg.AddOffsetsToTxnResponse](ctx, t, p.coordinator, req); err != nil {
				return err
			}
			added = true
		}
		for part := range actors.CommitParts(offsets.Group, offsets.Offsets, func(o Offset) string { return o.Metadata }) {
			if err := t.commitOffsets(ctx, group, offsets, part); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return t.spoil(fmt.Errorf("adding offsets: %w", err))
	}
	return nil
}

func (t *Transaction) commitOffsets(ctx context.Context, group *actors.Coordinator, offsets GroupOffsets, part map[string][]int32) error {
	req := kmsg.NewPtrTxnOffsetCommitRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch = t.transactor.cfg.TransactionalID, t.id.id, t.id.epoch
	req.Group = offsets.Group
	if offsets.MemberID != "" {
		req.MemberID, req.Generation = offsets.MemberID, offsets.Generation
	}
	if offsets.InstanceID != "" {
		req.InstanceID = &offsets.InstanceID
	}
	failed := map[kafka.TopicPartition]error{}
	for topic, numbers := range part {
		entry := kmsg.TxnOffsetCommitRequestTopic{Topic: topic}
		for _, number := range numbers {
			tp := kafka.TopicPartition{Topic: topic, Partition: number}
			o := offsets.Offsets[tp]
			entry.Partitions = append(entry.Partitions, kmsg.TxnOffsetCommitRequestTopicPartition{
				Partition: number, Offset: o.Offset, LeaderEpoch: o.LeaderEpoch, Metadata: &o.Metadata,
			})
			failed[tp] = actors.ErrUnanswered
		}
		req.Topics = append(req.Topics, entry)
	}
	resp, err := ask[*kmsg.TxnOffsetCommitResponse](ctx, t, group, req)
	if err != nil {
		return err
	}
	if offsets.MemberID != "" && resp.Version < 3 {
		return actors.Final(fmt.Errorf("checking a member's offsets needs Kafka 2.5, and no lower pin of TxnOffsetCommit: %w", kafka.UnsupportedVersion))
	}
	for _, topic := range resp.Topics {
		for _, answer := range topic.Partitions {
			tp, err := kafka.TopicPartition{Topic: topic.Topic, Partition: answer.Partition}, wire.ErrorFor(answer.ErrorCode)
			failed[tp] = err
			if err == nil {
				delete(failed, tp)
			}
			group.Observe(err)
		}
	}
	return Refusals(offsets.Group, failed)
}
