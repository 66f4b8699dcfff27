package producer

import (
	"context"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// maxRequestBytes bounds a request of several batches.
const maxRequestBytes = 2 << 20

// parcel is a batch in a request.
type parcel struct {
	partition *partition
	*batch
}

// request puts batches of one format in flight.
func (s *sender) request(addr string, parcels []parcel) {
	req := kmsg.NewPtrProduceRequest()
	// The broker gives up on its replicas in time for its answer to beat the socket's deadline.
	req.Acks, req.TimeoutMillis = s.cfg.Acks, int32(max(s.cfg.RequestTimeout.Milliseconds()*5/6, 1))
	topics := map[*topic]int{}
	for _, p := range parcels {
		pt := p.partition
		pt.launch(p.batch)
		pt.addr = addr
		sequence := p.sequence
		if pt.id == noIdentity {
			sequence = -1
		}
		wire.Stamp(p.bytes, pt.id.id, pt.id.epoch, sequence, p.txn != nil)
		i, ok := topics[pt.topic]
		if !ok {
			i, topics[pt.topic] = len(req.Topics), len(req.Topics)
			req.Topics = append(req.Topics, kmsg.ProduceRequestTopic{Topic: pt.Topic})
		}
		req.Topics[i].Partitions = append(req.Topics[i].Partitions, kmsg.ProduceRequestTopicPartition{Partition: pt.Partition, Records: p.bytes})
	}
	call := &wire.Call{Ctx: s.life, Request: req, Done: func(reply wire.Reply) {
		s.answer(func(now instant) { s.answered(addr, parcels, reply, now) })
	}}
	if pin := parcels[0].pin; pin != 0 {
		call.Ctx = wire.WithPins(s.life, wire.Pins{kmsg.Produce: pin})
	}
	if txn := parcels[0].txn; txn != nil {
		req.TransactionID, call.Ceiling = &s.cfg.TransactionalID, txn.ceiling(kmsg.Produce)
	}
	s.flying[addr]++
	s.cfg.Cluster.Send(addr, s.lane, call)
}

func (s *sender) answered(addr string, parcels []parcel, reply wire.Reply, now instant) {
	if s.flying[addr]--; s.flying[addr] == 0 {
		delete(s.flying, addr)
	}
	answers := make(map[kafka.TopicPartition]*kmsg.ProduceResponseTopicPartition, len(parcels))
	if resp, ok := reply.Response.(*kmsg.ProduceResponse); ok {
		for _, t := range resp.Topics {
			for i, p := range t.Partitions {
				answers[kafka.TopicPartition{Topic: t.Topic, Partition: p.Partition}] = &t.Partitions[i]
			}
		}
	}
	for _, p := range parcels {
		offset, err := int64(-1), reply.Err
		switch answer := answers[p.partition.TopicPartition]; {
		case err != nil, s.cfg.Acks == 0:
		case answer == nil:
			err = actors.ErrUnanswered
		case answer.ErrorCode == 0:
			offset = answer.BaseOffset
		case kafka.Code(answer.ErrorCode) != kafka.DuplicateSequenceNumber: // which is a success, with its offset forgotten
			err = &refused{code: kafka.Code(answer.ErrorCode), detail: answer.ErrorMessage, culprits: len(answer.ErrorRecords)}
		}
		if err != nil {
			p.partition.failed(p.batch, err, actors.Retriable(err))
		} else {
			s.succeed(p.partition, p.batch, offset, now)
		}
	}
}

// refused is a broker's error for one batch.
type refused struct {
	code   kafka.Code
	detail *string
	// culprits is how many of the records the broker blamed.
	culprits int
}

func (e *refused) Error() string {
	if e.detail == nil || *e.detail == "" {
		return e.code.Error()
	}
	return fmt.Sprintf("%v: %.300q", e.code, *e.detail)
}

func (e *refused) Unwrap() error { return e.code }

// identify asks for a new producer id, unless that is under way.
func (s *sender) identify() {
	if s.identifying {
		return
	}
	s.identifying = true
	go func() {
		ctx, cancel := context.WithTimeout(s.life, s.cfg.DeliveryTimeout)
		defer cancel()
		var resp *kmsg.InitProducerIDResponse
		err := actors.Retry(ctx, func() error {
			var err error
			if resp, err = actors.Ask[*kmsg.InitProducerIDResponse](ctx, s.cfg.Cluster.Any(), kmsg.NewPtrInitProducerIDRequest()); err != nil {
				s.answer(func(instant) { s.idErr = err })
			}
			return err
		})
		s.answer(func(instant) {
			if s.identifying = false; err == nil {
				s.id, s.idErr = identity{resp.ProducerID, resp.ProducerEpoch}, nil
			} else if !actors.Retriable(err) {
				s.failUnidentified(fmt.Errorf("the cluster gave no producer id (`producer.acks: leader` needs none): %w", err))
			}
		})
	}()
}

// sizeLimit asks for a topic's max.message.bytes. It returns 0 if that cannot be had.
func (p *Producer) sizeLimit(topic string) int {
	ctx, cancel := context.WithTimeout(p.life, min(p.cfg.RequestTimeout, p.cfg.DeliveryTimeout))
	defer cancel()
	const name = "max.message.bytes"
	req := kmsg.NewPtrDescribeConfigsRequest()
	req.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{name}}}
	resp, err := actors.Ask[*kmsg.DescribeConfigsResponse](ctx, p.cfg.Cluster.Any(), req)
	if err != nil || len(resp.Resources) == 0 {
		return 0
	}
	for _, config := range resp.Resources[0].Configs {
		if config.Name == name && config.Value != nil {
			limit, _ := strconv.Atoi(*config.Value)
			return limit
		}
	}
	return 0
}
