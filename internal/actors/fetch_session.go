package actors

import (
	"cmp"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/kafka"
)

// slot is a fetcher's record of one partition.
type slot struct {
	partition kafka.TopicPartition
	topicID   kafka.TopicID
	feed      *Feed // nil once the feed has left
	asked     *Feed // the feed whose position the session has
	inSession bool
	queued    bool   // it is in session.stale
	behind    bool   // it is in the session, and the log is known to have more
	waits     bool   // it is in session.waiting
	served    uint64 // when it last got records; the longest wait goes first
	// chunkBytes is the most that the broker was last asked for.
	chunkBytes int
	// oversized is the size of a batch that found no room. It is fetched alone,
	// once room has been leased for it.
	oversized int
	room      Lease
}

// lags reports whether the log is known to have more for the slot's feed.
func (sl *slot) lags() bool { return sl.feed != nil && sl.feed.position.Offset < sl.feed.End.Load() }

// session is the client's side of a fetch session (KIP-227): the broker
// remembers each partition's position, so a request carries only what changed
// and its cost does not grow with the number of idle partitions.
type session struct {
	id, epoch int32
	slots     map[kafka.TopicPartition]*slot
	stale     []*slot // those whose state the broker may have wrong
	waiting   []*slot // those that lag and are kept out, in the order of their turns
	size      int
	behind    int
}

// maxBehind is the most partitions that lag and are in a session: enough to fill two responses. A broker
// reads each one's log for every request, also once the response is full.
const maxBehind = 2 * maxResponseBytes / minChunkBytes

func (s *session) touch(sl *slot) {
	if !sl.queued {
		sl.queued = true
		s.stale = append(s.stale, sl)
	}
}

// reset makes the next request a full one. It keeps the id, which tells the
// broker to close the old session.
func (s *session) reset() {
	s.epoch = 0
	for _, sl := range s.slots {
		s.leave(sl)
		s.touch(sl)
	}
}

// answered moves on after a response. A broker that has no room for a session,
// or that predates them, answers with id 0.
func (s *session) answered(id int32) {
	switch s.id = id; {
	case id == 0:
		s.reset()
	case s.epoch == math.MaxInt32:
		s.epoch = 1
	default:
		s.epoch++
	}
}

func (s *session) leave(sl *slot) {
	if sl.inSession {
		s.size--
	}
	s.setBehind(sl, false)
	sl.inSession, sl.asked = false, nil
}

func (s *session) setBehind(sl *slot, behind bool) {
	if behind && !sl.behind {
		s.behind++
	} else if !behind && sl.behind {
		s.behind--
	}
	sl.behind = behind
}

// takeTurns sends the stale slots that lag to the back of the line, and lets in from its front as many as fit.
func (s *session) takeTurns(c credit) {
	for _, sl := range s.stale {
		if s.setBehind(sl, false); !sl.waits && sl.lags() && c.ready(sl) {
			sl.waits, s.waiting = true, append(s.waiting, sl)
		}
	}
	for room := c.turns - s.behind; room > 0 && len(s.waiting) > 0; s.waiting = s.waiting[1:] {
		if sl := s.waiting[0]; sl.waits {
			if sl.waits = false; c.ready(sl) {
				room--
			}
			s.touch(sl)
		}
	}
}

// fill puts into req what makes the session hold exactly the slots that are ready, and need not wait.
func (s *session) fill(req *kmsg.FetchRequest, c credit) {
	s.takeTurns(c)
	var asked []*slot
	for _, sl := range s.stale {
		sl.queued = false
		if !sl.waits && c.ready(sl) {
			if !sl.inSession {
				s.size++
			}
			sl.inSession, sl.asked = true, sl.feed
			s.setBehind(sl, sl.lags())
			asked = append(asked, sl)
			continue
		}
		if sl.inSession {
			last := len(req.ForgottenTopics) - 1
			if last < 0 || req.ForgottenTopics[last].Topic != sl.partition.Topic {
				req.ForgottenTopics = append(req.ForgottenTopics, kmsg.FetchRequestForgottenTopic{Topic: sl.partition.Topic, TopicID: sl.topicID})
				last++
			}
			req.ForgottenTopics[last].Partitions = append(req.ForgottenTopics[last].Partitions, sl.partition.Partition)
			s.leave(sl)
		}
		if sl.feed == nil {
			delete(s.slots, sl.partition)
		}
	}
	clear(s.stale)
	s.stale = s.stale[:0]
	req.SessionID, req.SessionEpoch = s.id, s.epoch
	addPartitions(req, asked, c)
}

// addPartitions lists slots in a request. A broker fills a response in the
// request's order until it is full, so the longest unserved go first.
func addPartitions(req *kmsg.FetchRequest, slots []*slot, c credit) {
	slices.SortFunc(slots, func(a, b *slot) int {
		return cmp.Or(cmp.Compare(a.served, b.served), a.partition.Compare(b.partition))
	})
	topics := map[string]int{}
	for _, sl := range slots {
		i, listed := topics[sl.partition.Topic]
		if !listed {
			i = len(req.Topics)
			topics[sl.partition.Topic] = i
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: sl.partition.Topic, TopicID: sl.topicID})
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition = sl.partition.Partition
		p.CurrentLeaderEpoch = sl.feed.leaderEpoch
		p.FetchOffset = sl.feed.position.Offset
		sl.chunkBytes = c.chunkBytes(sl)
		p.PartitionMaxBytes = int32(sl.chunkBytes)
		req.Topics[i].Partitions = append(req.Topics[i].Partitions, p)
	}
}
