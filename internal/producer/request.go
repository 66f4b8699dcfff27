package producer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// requestRoom is how much of a request its batches may fill, each with its batchFraming.
func (c *Config) requestRoom() int {
	const framing = 40 // the header and the request's own fields, in any version
	return c.MaxRequestBytes - framing - len(c.Cluster.ClientID()) - len(c.TransactionalID)
}

// batchFraming is the most that a request needs around a batch: the topic's name or id, the partition, and lengths.
func batchFraming(topic string) int { return max(len(topic), len(kafka.TopicID{})) + 20 }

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
			req.Topics = append(req.Topics, kmsg.ProduceRequestTopic{Topic: pt.Topic, TopicID: pt.log.topic})
		}
		req.Topics[i].Partitions = append(req.Topics[i].Partitions, kmsg.ProduceRequestTopicPartition{Partition: pt.Partition, Records: p.bytes})
	}
	call := &wire.Call{Ctx: s.producer.life, Request: req, NoDial: true, Done: func(reply wire.Reply) {
		s.producer.answer(func(now instant) { s.answered(addr, req.Version, batches, reply, now) })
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

func (s *sender) answered(addr string, version int16, batches []outgoing, reply wire.Reply, now instant) {
	s.inFlight[addr]--
	if s.inFlight[addr] == 0 {
		delete(s.inFlight, addr)
	}
	if reply.Err != nil {
		s.forgetSocket(addr)
	}
	// A response has either names or ids.
	type place struct {
		topic     string
		id        kafka.TopicID
		partition int32
	}
	answers := make(map[place]*kmsg.ProduceResponseTopicPartition, len(batches))
	if resp, ok := reply.Response.(*kmsg.ProduceResponse); ok {
		for _, t := range resp.Topics {
			for i, p := range t.Partitions {
				answers[place{t.Topic, t.TopicID, p.Partition}] = &t.Partitions[i]
			}
		}
	}
	compressed := reply.Response != nil && slices.ContainsFunc(batches, func(p outgoing) bool { return wire.Compressed(p.bytes) })
	byID := version >= wire.ProduceByID
	for _, p := range batches {
		pt := p.partition
		at := place{topic: pt.Topic, partition: pt.Partition}
		if byID {
			at = place{id: pt.log.topic, partition: pt.Partition}
		}
		written, err := span{first: p.first, offset: -1}, reply.Err
		switch answer := answers[at]; {
		case err != nil, s.producer.cfg.Acks == 0:
		case answer == nil:
			err = actors.ErrUnanswered
		case answer.ErrorCode == 0:
			written.offset = answer.BaseOffset
			// For a batch that it already has, Kafka gives the latest timestamp in it, whatever the topic's timestamp type.
			if !p.doubt || answer.LogAppendTime != p.draft.MaxTime() {
				written.appendTime = answer.LogAppendTime
			}
		case kafka.Code(answer.ErrorCode) != kafka.DuplicateSequenceNumber: // which is a success, with its offset forgotten
			err = &refused{code: kafka.Code(answer.ErrorCode), detail: answer.ErrorMessage, culprits: len(answer.ErrorRecords)}
		}
		if err == nil {
			s.succeed(pt, p.batch, written, now)
			continue
		}
		p.besideCompressed = compressed
		doubt := mayBeWritten(err)
		p.doubtByName = p.doubtByName || doubt && !byID && !isAny(err, kafka.NotLeaderOrFollower, kafka.UnknownTopicOrPartition)
		pt.failed(p.batch, err, doubt)
	}
}

// mayBeWritten reports whether an attempt that failed with err may have reached the log all the same.
func mayBeWritten(err error) bool {
	return actors.Retriable(err) && !errors.Is(err, wire.ErrNoSocket) && !isAny(err, kafka.CorruptMessage, kafka.UnknownTopicID)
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
