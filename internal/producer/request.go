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

// outgoing is a batch in a request.
type outgoing struct {
	partition *partition
	*batch
}

// request puts batches of one format in flight.
func (s *sender) request(addr string, batches []outgoing) {
	req := kmsg.NewPtrProduceRequest()
	// The broker gives up on its replicas in time for its answer to beat the socket's deadline.
	req.Acks, req.TimeoutMillis = s.producer.cfg.Acks, int32(max(s.producer.cfg.RequestTimeout.Milliseconds()*5/6, 1))
	topics := map[*topic]int{}
	for _, p := range batches {
		pt := p.partition
		pt.markSent(p.batch)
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
	call := &wire.Call{Ctx: s.producer.life, Request: req, Done: func(reply wire.Reply) {
		s.producer.answer(func(now instant) { s.answered(addr, batches, reply, now) })
	}}
	if pin := batches[0].pin; pin != 0 {
		call.Ctx = wire.WithPins(s.producer.life, wire.Pins{kmsg.Produce: pin})
	}
	if txn := batches[0].txn; txn != nil {
		req.TransactionID, call.Ceiling = &s.producer.cfg.TransactionalID, txn.ceiling(kmsg.Produce)
	}
	s.inFlight[addr]++
	s.producer.cfg.Cluster.Send(addr, s.lane, call)
}

func (s *sender) answered(addr string, batches []outgoing, reply wire.Reply, now instant) {
	s.inFlight[addr]--
	if s.inFlight[addr] == 0 {
		delete(s.inFlight, addr)
	}
	answers := make(map[kafka.TopicPartition]*kmsg.ProduceResponseTopicPartition, len(batches))
	if resp, ok := reply.Response.(*kmsg.ProduceResponse); ok {
		for _, t := range resp.Topics {
			for i, p := range t.Partitions {
				answers[kafka.TopicPartition{Topic: t.Topic, Partition: p.Partition}] = &t.Partitions[i]
			}
		}
	}
	for _, p := range batches {
		offset, err := int64(-1), reply.Err
		switch answer := answers[p.partition.TopicPartition]; {
		case err != nil, s.producer.cfg.Acks == 0:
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
	var resp *kmsg.InitProducerIDResponse
	s.producer.inBackground(func() error {
		ctx, cancel := context.WithTimeout(s.producer.life, s.producer.cfg.DeliveryTimeout)
		defer cancel()
		return actors.Retry(ctx, func() error {
			var err error
			resp, err = actors.Ask[*kmsg.InitProducerIDResponse](ctx, s.producer.cfg.Cluster.Any(), kmsg.NewPtrInitProducerIDRequest())
			if err != nil {
				s.producer.answer(func(instant) { s.idErr = err })
			}
			return err
		})
	}, func(err error) {
		s.identifying = false
		if err == nil {
			s.id, s.idErr = identity{resp.ProducerID, resp.ProducerEpoch}, nil
		} else if !actors.Retriable(err) {
			s.failUnidentified(fmt.Errorf("the cluster gave no producer id (`producer.acks: leader` needs none): %w", err))
		}
	})
}

// sizeLimit asks for a topic's max.message.bytes. It returns 0 if that cannot be had.
func (p *Producer) sizeLimit(topic string) (int, error) {
	ctx, cancel := context.WithTimeout(p.life, min(p.cfg.RequestTimeout, p.cfg.DeliveryTimeout))
	defer cancel()
	const name = "max.message.bytes"
	req := kmsg.NewPtrDescribeConfigsRequest()
	req.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{name}}}
	resp, err := actors.Ask[*kmsg.DescribeConfigsResponse](ctx, p.cfg.Cluster.Any(), req)
	if err != nil || len(resp.Resources) == 0 {
		return 0, err
	}
	for _, config := range resp.Resources[0].Configs {
		if config.Name == name && config.Value != nil {
			return strconv.Atoi(*config.Value)
		}
	}
	return 0, nil
}
