package actors

import (
	"cmp"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/kafka"
)

// session is the client's side of a fetch session (KIP-227): the broker
// remembers each partition's position, so a request carries only what changed
// and its cost does not grow with the number of idle partitions.
type session struct {
	id, epoch  int32
	partitions map[kafka.TopicPartition]*fetchPartition
	stale      []*fetchPartition // those whose state the broker may have wrong
	waiting    []*fetchPartition // those that lag and are kept out, in the order of their turns
	size       int
	// newestLast alternates for orderByNeed.
	newestLast bool
	behind     int
}

// maxBehind is the most partitions that lag and are in a session: enough to fill two responses. A broker
// reads each one's log for every request, also once the response is full.
const maxBehind = 2 * maxResponseBytes / minChunkBytes

func (s *session) touch(fp *fetchPartition) {
	if !fp.queued {
		fp.queued = true
		s.stale = append(s.stale, fp)
	}
}

// reset makes the next request a full one. It keeps the id, which tells the
// broker to close the old session.
func (s *session) reset() {
	s.epoch = 0
	for _, fp := range s.partitions {
		s.leave(fp)
		s.touch(fp)
	}
}

// answered moves on after a response. A broker that has no room for a session,
// or that predates them, answers with id 0.
func (s *session) answered(id int32) {
	s.id = id
	switch {
	case id == 0:
		s.reset()
	case s.epoch == math.MaxInt32:
		s.epoch = 1
	default:
		s.epoch++
	}
}

func (s *session) leave(fp *fetchPartition) {
	if fp.inSession {
		s.size--
	}
	s.setBehind(fp, false)
	fp.inSession, fp.asked = false, nil
}

func (s *session) setBehind(fp *fetchPartition, behind bool) {
	if behind && !fp.behind {
		s.behind++
	} else if !behind && fp.behind {
		s.behind--
	}
	fp.behind = behind
}

// takeTurns sends the stale partitions that lag to the back of the line, and lets in from its front as many as fit.
func (s *session) takeTurns(c credit, scarce bool) {
	for _, fp := range s.stale {
		s.setBehind(fp, false)
		if !fp.waits && fp.lags() && fp.ready(c) {
			fp.waits, s.waiting = true, append(s.waiting, fp)
		}
	}
	if scarce {
		s.orderByNeed()
	}
	for room := c.turns - s.behind; room > 0 && len(s.waiting) > 0; s.waiting = s.waiting[1:] {
		if fp := s.waiting[0]; fp.waits {
			fp.waits = false
			if fp.ready(c) {
				room--
			}
			s.touch(fp)
		}
	}
}

// orderByNeed puts first in line the partitions that have waited longest for records. Those that have had none from
// this feed come first only every other time: there may be thousands, each about to get stuck again.
func (s *session) orderByNeed() {
	s.newestLast = !s.newestLast
	need := func(fp *fetchPartition) uint64 {
		if s.newestLast && fp.served == 0 {
			return math.MaxUint64
		}
		return fp.served
	}
	slices.SortStableFunc(s.waiting, func(a, b *fetchPartition) int { return cmp.Compare(need(a), need(b)) })
}

// fill puts into req what makes the session hold exactly the partitions that are ready, and need not wait.
// It returns those of the request whose feed has had no answer yet.
func (s *session) fill(req *kmsg.FetchRequest, c credit, scarce bool) (unanswered []*fetchPartition) {
	s.takeTurns(c, scarce)
	asked := s.stale[:0] // filtered in place
	for _, fp := range s.stale {
		fp.queued = false
		if !fp.waits && fp.ready(c) {
			if !fp.inSession {
				s.size++
			}
			fp.inSession, fp.asked = true, fp.feed
			s.setBehind(fp, fp.lags())
			asked = append(asked, fp)
			if !fp.feed.Answered() {
				unanswered = append(unanswered, fp)
			}
			continue
		}
		if fp.inSession {
			last := len(req.ForgottenTopics) - 1
			if last < 0 || req.ForgottenTopics[last].Topic != fp.partition.Topic {
				req.ForgottenTopics = append(req.ForgottenTopics, kmsg.FetchRequestForgottenTopic{Topic: fp.partition.Topic, TopicID: fp.topicID})
				last++
			}
			req.ForgottenTopics[last].Partitions = append(req.ForgottenTopics[last].Partitions, fp.partition.Partition)
			s.leave(fp)
		}
		if fp.feed == nil {
			delete(s.partitions, fp.partition)
		}
	}
	req.SessionID, req.SessionEpoch = s.id, s.epoch
	addPartitions(req, asked, c)
	clear(s.stale)
	s.stale = s.stale[:0]
	return unanswered
}

// addPartitions lists partitions in a request. A broker fills a response in the
// request's order until it is full, so the longest unserved go first.
func addPartitions(req *kmsg.FetchRequest, partitions []*fetchPartition, c credit) {
	slices.SortFunc(partitions, func(a, b *fetchPartition) int {
		return cmp.Or(cmp.Compare(a.served, b.served), a.partition.Compare(b.partition))
	})
	topics := map[string]int{}
	for _, fp := range partitions {
		i, listed := topics[fp.partition.Topic]
		if !listed {
			i = len(req.Topics)
			topics[fp.partition.Topic] = i
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: fp.partition.Topic, TopicID: fp.topicID})
			if i == 0 { // most requests have one topic
				req.Topics[i].Partitions = make([]kmsg.FetchRequestTopicPartition, 0, len(partitions))
			}
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition = fp.partition.Partition
		p.CurrentLeaderEpoch = fp.feed.leaderEpoch
		p.FetchOffset = fp.feed.position.Offset
		fp.chunkBytes = fp.nextChunkBytes(c)
		p.PartitionMaxBytes = int32(fp.chunkBytes)
		req.Topics[i].Partitions = append(req.Topics[i].Partitions, p)
	}
}
