package share

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// ask sends a request, and decodes the records that it has acquired. It runs beside the session, and takes no lock.
func (g *Group) ask(ctx context.Context, to actors.Destination, out *request) answer {
	reply := to(ctx, wire.Call{Request: out.Request, Timeout: g.cfg.Setup.Timeout + out.wait})
	a := answer{err: reply.Err, at: time.Now(), partitions: map[key]*partitionAnswer{}}
	// A response may list a partition twice: for its acks, and for its records.
	about := func(k key) *partitionAnswer {
		a.partitions[k] = cmp.Or(a.partitions[k], new(partitionAnswer))
		return a.partitions[k]
	}
	switch resp := reply.Response.(type) {
	case *kmsg.ShareAcknowledgeResponse:
		a.lock = time.Duration(resp.AcquisitionLockTimeoutMillis) * time.Millisecond
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				about(key{t.TopicID, p.Partition}).ackErr = wire.ErrorFor(p.ErrorCode)
			}
		}
	case *kmsg.ShareFetchResponse:
		a.lock = time.Duration(resp.AcquisitionLockTimeoutMillis) * time.Millisecond
		names := map[key]kafka.TopicPartition{}
		for _, p := range out.partitions {
			names[p.key] = p.TopicPartition
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				k := key{t.TopicID, p.Partition}
				deliveries, err := decode(names[k], p.Records, p.AcquiredRecords, g.cfg.Fetch.MaxBatchBytes)
				if len(deliveries) > 0 && (a.lock <= 0 || names[k].Topic == "") {
					err = fmt.Errorf("%w: records with no lock, or of a partition that was not asked for", wire.ErrMalformed)
				}
				own := about(k)
				own.deliveries, a.err = append(own.deliveries, deliveries...), cmp.Or(a.err, err)
				own.fetchErr, own.ackErr = cmp.Or(own.fetchErr, wire.ErrorFor(p.ErrorCode)), cmp.Or(own.ackErr, wire.ErrorFor(p.AcknowledgeErrorCode))
			}
		}
	}
	return a
}

// take applies the answer to the request in flight.
func (s *session) take(a answer) {
	out, g := s.endRequest(), s.g
	defer g.requestEnded()
	if a.err != nil {
		s.failed(a.err, a.at)
		g.wakeAll()
		return
	}
	s.failures, s.epoch = 0, s.epoch%math.MaxInt32+1
	if a.lock > 0 {
		s.lock = a.lock
	}
	for p, acks := range out.acks {
		err := actors.ErrUnanswered
		if own := a.partitions[p.key]; own != nil {
			err = own.ackErr
		}
		s.acknowledged(p, acks, err, out.sentAt, a.at)
	}
	acquired := 0
	for _, own := range a.partitions {
		for _, d := range own.deliveries {
			acquired += int(d.To - d.From)
		}
	}
	for _, p := range out.partitions {
		own := cmp.Or(a.partitions[p.key], new(partitionAnswer))
		p.backlog = len(own.deliveries) > 0 || p.backlog && acquired >= out.records
		switch {
		case p.broker != s.broker: // its acks have shown that it has moved
		case own.fetchErr != nil:
			s.refused(p, own.fetchErr, a.at)
		default:
			if !a.at.Before(p.notBefore) {
				p.failures = 0
			}
			p.acquire(own.deliveries, a.at)
		}
	}
	if acquired > 0 {
		g.emptyFetches = 0
	} else if len(out.partitions) > 0 {
		g.emptyFetches++
	}
	if out.probes && acquired == 0 {
		s.probeAt = a.at.Add(horizon)
	}
	if calls, _ := g.cfg.Limits(); calls > 0 || g.starved || g.hasSuspects() {
		g.wakeAll()
	}
}

// acknowledged applies the outcome of a partition's acks and renewals. They succeed or fail together.
func (s *session) acknowledged(p *Partition, acks []span, err error, sentAt, now time.Time) {
	switch {
	case err == nil:
		for _, sent := range acks {
			p.locks.edit(sent.Range, func(current *span) {
				if sent.state.unfinished() {
					current.lockedAt = sentAt
				} else {
					current.state = settled
				}
			})
		}
		if len(acks) < p.ackLimit {
			p.flushedTo = sentAt
		}
		p.ackLimit, p.failures = min(2*p.ackLimit, maxAckRanges), 0
	case !errors.Is(err, kafka.InvalidRecordState) && !errors.Is(err, kafka.InvalidRequest):
		s.refused(p, err, now)
	case len(acks) > 1:
		p.ackLimit = len(acks) / 2 // one of them is no longer locked, and has undone the others
	default:
		p.lose(acks[0].Range, err)
	}
}

// refused acts on an error that is about one partition.
func (s *session) refused(p *Partition, err error, now time.Time) {
	code, _ := errors.AsType[kafka.Code](err)
	switch code {
	case kafka.NotLeaderOrFollower, kafka.FencedLeaderEpoch, kafka.FencedStateEpoch, kafka.UnknownTopicOrPartition, kafka.UnknownTopicID:
		p.reroute(now, err)
	default:
		p.failed(now, err)
		if !actors.Retriable(err) {
			p.lose(everything, err)
			s.g.cfg.Fail(fmt.Errorf("reading %v: %w%s", p.TopicPartition, err, actors.GroupAdvice(err)))
		}
	}
}

// failed acts on the failure of a whole request. Nothing tells whether the broker has counted it, so the session starts over.
func (s *session) failed(err error, now time.Time) {
	s.epoch, s.doubtedAt = 0, now
	s.failures++
	s.g.leaveLine(s.broker)
	if s.failures > 1 {
		s.notBefore = now.Add(actors.RetryBackoff.Delay(s.failures - 1))
	}
	_, answered := errors.AsType[kafka.Code](err)
	if answered && actors.Retriable(err) {
		// Opening the session again on the same socket keeps the locks. If it is another socket, their renewal will tell.
		for _, p := range s.partitions() {
			if s.failures > 1 {
				p.failed(now, err)
			}
		}
		return
	}
	if !actors.Retriable(err) {
		s.g.cfg.Fail(fmt.Errorf("share group %q: %w%s", s.g.cfg.Group, err, actors.GroupAdvice(err)))
	}
	s.hangUp()
	s.connect()
	for _, p := range s.partitions() {
		p.reroute(now, err)
	}
}
