package share

import (
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
)

const (
	// fetchBytes is what a fetch asks for. A broker reads that much of the log, however few records it then acquires.
	fetchBytes = 1 << 20
	// longestWait caps fetch.max_wait. A stop waits for the fetch in flight, which may still acquire records.
	longestWait = 500 * time.Millisecond
	// shortestWait is that of a fetch that acks are about to queue behind, and hurriedWait of one that others wait for.
	shortestWait, hurriedWait = 2 * time.Millisecond, 20 * time.Millisecond
	// ackLinger is how long an ack waits for a fetch to go with.
	ackLinger = 5 * time.Millisecond
	// maxAckRanges is the most ranges of one partition in a request.
	maxAckRanges = 4096
	// exactly is the acquire mode in which a broker does not round up to whole batches.
	exactly = 1
)

// request is a ShareFetch or a ShareAcknowledge, with what its answer refers to.
type request struct {
	kmsg.Request
	sentAt time.Time
	// wait is how long the broker may keep a fetch.
	wait time.Duration
	demand
	// acks has the spans that are acknowledged or, if they are unfinished, renewed.
	acks  map[*Partition][]span
	lease actors.Lease
}

// plan returns the request that is due, or nil. A renewal comes first, and cannot fetch.
func (s *session) plan(partitions []*Partition, alarm *alarm) *request {
	out := &request{sentAt: alarm.now, acks: map[*Partition][]span{}}
	holding, renewing, acksDue := false, false, false
	for _, p := range partitions {
		holding = holding || len(p.locks.spans) > 0
		if !alarm.due(p.notBefore) || s.epoch == 0 {
			continue
		}
		acks, renews := s.owed(p, alarm)
		if len(acks) > 0 {
			out.acks[p], renewing = acks, renewing || renews
			acksDue = acksDue || s.g.acknowledged != nil || s.g.hasSuspects() || alarm.due(p.owingSince.Add(ackLinger))
		}
	}
	var d demand
	if !renewing {
		d = s.g.demand(s.broker, partitions, alarm.now, !alarm.now.Before(s.probeAt))
	}
	if len(d.partitions) == 0 && d.hurried {
		alarm.due(s.probeAt)
	}
	if len(d.partitions) > 0 && !s.reserve(out) {
		d = demand{}
		alarm.due(alarm.now.Add(hurriedWait))
	}
	switch {
	case len(d.partitions) > 0 || s.epoch == 0 && holding:
		out.wait = s.wait(partitions, d, alarm.now)
		out.Request = s.fetch(out, d)
	case renewing || acksDue:
		out.Request = s.acknowledge(out, renewing)
	default:
		return nil
	}
	for p := range out.acks {
		p.owingSince = time.Time{}
	}
	return out
}

// owed returns a partition's spans that are to be acknowledged or renewed now.
func (s *session) owed(p *Partition, alarm *alarm) (acks []span, renews bool) {
	for _, span := range p.locks.spans {
		// A lock is renewed at a third of its time. Those that are nearly there go with it.
		renews = renews || span.state.unfinished() && (alarm.due(span.lockedAt.Add(s.lock/3)) || span.lockedAt.Before(s.doubtedAt))
	}
	for _, span := range p.locks.spans {
		switch {
		case len(acks) == p.ackLimit:
			return acks, renews
		case span.state == released && !alarm.due(p.releasesAt()):
		case !span.state.unfinished(), renews && (alarm.now.Sub(span.lockedAt) >= s.lock/6 || span.lockedAt.Before(s.doubtedAt)):
			acks = append(acks, span)
		}
	}
	return acks, renews
}

// reserve leases the memory for a response, unless locked records have most of the budget.
func (s *session) reserve(out *request) (ok bool) {
	g, budget := s.g, s.g.cfg.Fetch.Budget
	_, held, _ := g.account.Held()
	starved := held > budget.ShareSize()/4*3
	if starved && !g.starved {
		for _, p := range g.partitions {
			if p.reader != nil {
				p.reader.wake() // its handler is asked for the acks that it has deferred
			}
		}
	}
	if g.starved = starved; !starved {
		out.lease, ok = g.account.Take(actors.Fetched, min(fetchBytes, budget.LargestSmallClaim()), nil)
	}
	return ok
}

// wait returns how long a fetch may wait for records. Acks and renewals queue behind it, and those acks may be just
// what it waits for, if the broker's window of locks is full. So while records are in hand, it is a small part of the
// time for which they have been.
func (s *session) wait(partitions []*Partition, d demand, now time.Time) time.Duration {
	wait := min(s.g.cfg.Fetch.MaxWait, longestWait)
	if d.probes || len(d.partitions) == 0 {
		wait = min(wait, shortestWait)
	} else if d.hurried {
		wait = min(wait, hurriedWait*time.Duration(min(1+s.g.emptyFetches/10, 10))) // an idle member takes its turns slowly
	}
	for _, p := range partitions {
		if p.locks.count(given)+p.locks.count(waiting) > 0 || s.epoch == 0 && len(p.locks.spans) > 0 {
			wait = min(wait, s.lock/6, max(shortestWait, now.Sub(p.activeAt)/16))
		}
	}
	return wait
}

func (s *session) fetch(out *request, d demand) *kmsg.ShareFetchRequest {
	req := kmsg.NewPtrShareFetchRequest()
	req.GroupID, req.MemberID, req.ShareSessionEpoch = &s.g.cfg.Group, &s.g.MemberID, s.epoch
	req.MaxWaitMillis, req.MinBytes, req.MaxBytes = int32(out.wait.Milliseconds()), 1, int32(max(1, out.lease.Size()))
	req.MaxRecords = int32(max(1, min(d.records, math.MaxInt32)))
	req.BatchSize, req.ShareAcquireMode = req.MaxRecords, exactly
	if s.epoch == 0 {
		s.listed = nil
	}

	was, named := s.listed, map[key][]span{}
	s.listed, out.demand = map[key]bool{}, d
	s.broker.asking, s.broker.probed = d.calls, d.probes
	for _, p := range d.partitions {
		p.fetching, s.listed[p.key] = true, true
		if !was[p.key] {
			named[p.key] = nil
		}
	}
	// A partition that is named only for its acks joins the session too, unless the same request forgets it.
	for p, acks := range out.acks {
		named[p.key], was[p.key] = acks, true
	}
	for topic, partitions := range byTopic(named) {
		t := kmsg.ShareFetchRequestTopic{TopicID: topic}
		for _, number := range partitions {
			p := kmsg.ShareFetchRequestTopicPartition{Partition: number}
			for _, span := range named[key{topic, number}] {
				p.AcknowledgementBatches = append(p.AcknowledgementBatches, kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch(span.ack()))
			}
			t.Partitions = append(t.Partitions, p)
		}
		req.Topics = append(req.Topics, t)
	}
	for k := range s.listed {
		delete(was, k)
	}
	for topic, partitions := range byTopic(was) {
		req.ForgottenTopicsData = append(req.ForgottenTopicsData, kmsg.ShareFetchRequestForgottenTopicsData{TopicID: topic, Partitions: partitions})
	}
	return req
}

func (s *session) acknowledge(out *request, renewing bool) *kmsg.ShareAcknowledgeRequest {
	req := kmsg.NewPtrShareAcknowledgeRequest()
	req.GroupID, req.MemberID, req.ShareSessionEpoch, req.IsRenewAck = &s.g.cfg.Group, &s.g.MemberID, s.epoch, renewing
	named := map[key][]span{}
	for p, acks := range out.acks {
		named[p.key] = acks
	}
	for topic, partitions := range byTopic(named) {
		t := kmsg.ShareAcknowledgeRequestTopic{TopicID: topic}
		for _, number := range partitions {
			p := kmsg.ShareAcknowledgeRequestTopicPartition{Partition: number}
			for _, span := range named[key{topic, number}] {
				p.AcknowledgementBatches = append(p.AcknowledgementBatches, span.ack())
			}
			t.Partitions = append(t.Partitions, p)
		}
		req.Topics = append(req.Topics, t)
	}
	return req
}

func (s *span) ack() kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch {
	kind := int8(s.state)
	if s.state.unfinished() {
		kind = renewType
	}
	return kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch{FirstOffset: s.From, LastOffset: s.To - 1, AcknowledgeTypes: []int8{kind}}
}

func byTopic[V any](partitions map[key]V) map[[16]byte][]int32 {
	topics := map[[16]byte][]int32{}
	for k := range partitions {
		topics[k.topic] = append(topics[k.topic], k.partition)
	}
	return topics
}
