package coordinator

import (
	"errors"
	"fmt"
	"slices"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/kafka"
)

// survey is the topics that a subscription had when this consumer first looked.
type survey struct {
	committer.Survey
	// existing lists them, and named those that the subscription spells out, whether they exist or not.
	existing, named []string
}

func surveyOf(s subscribed) survey {
	found := survey{named: slices.Compact(slices.Sorted(slices.Values(append(s.named(), s.joined...))))}
	pattern := ""
	if s.Pattern != nil {
		pattern = s.Pattern.String()
	}
	var identities []string
	for _, name := range s.read() {
		if topic := s.view.Topics[name]; !errors.Is(topic.Err, kafka.UnknownTopicOrPartition) {
			found.existing, identities = append(found.existing, name), append(identities, name, string(topic.ID[:]))
		}
	}
	found.Subscription = committer.DigestOf(append([]string{pattern}, found.named...)...)
	found.Topics = committer.DigestOf(identities...)
	return found
}

// history is what a group's commits, and this consumer's own memory, say about which partitions are newer than the group.
type history struct {
	view       *actors.View
	survey     survey
	mirrorable bool
	// seen is each topic as this consumer first saw it.
	seen   map[string]committer.Stamp
	topics map[string]*topicHistory

	// surveyed says that a commit was made under this subscription, and changed that it had other topics then.
	surveyed, changed bool
	// unread is the error of a commit that could not be read.
	unread error
}

type topicHistory struct {
	// original is the lowest partition count that this consumer saw or that any commit records.
	original int32
	// stamped says that Troupe has committed in the topic, and unsurveyed that one such commit has no survey.
	stamped, unsurveyed, mirrored bool
	unread                        error
}

// provenance is the log that a stamp's offset belongs to.
func (h *history) provenance(topic string, stamp committer.Stamp) committer.Provenance {
	p := stamp.Provenance(&h.view.ClusterMetadata, topic)
	if p != committer.ThisLog && !h.mirrorable {
		return committer.DeletedLog
	}
	return p
}

func (h *history) add(commits map[kafka.TopicPartition]committer.Loaded) {
	for tp, commit := range commits {
		t := h.topic(tp.Topic)
		stamp, ours := committer.ParseStamp(commit.Metadata)
		if !ours {
			if commit.Err != nil && !errors.Is(commit.Err, kafka.UnknownTopicOrPartition) {
				t.unread = fmt.Errorf("%v: %w", tp, commit.Err)
				h.unread = t.unread
			}
			continue
		}
		provenance := h.provenance(tp.Topic, stamp)
		if !provenance.Usable() {
			stamp.Original = 0
		}
		t.original, t.stamped = min(t.original, stamp.Original), true
		t.mirrored = t.mirrored || provenance == committer.Mirrored
		t.unsurveyed = t.unsurveyed || stamp.Survey == committer.Survey{}
		if stamp.Subscription == h.survey.Subscription {
			h.surveyed, h.changed = true, h.changed || stamp.Topics != h.survey.Topics
		}
	}
}

func (h *history) topic(name string) *topicHistory {
	if h.topics[name] == nil {
		h.topics[name] = &topicHistory{original: int32(len(h.view.Topics[name].Partitions))}
		if stamp, noted := h.seen[name]; noted {
			h.topics[name].original = stamp.For(h.view.Identity(name)).Original
		}
	}
	return h.topics[name]
}

// stamp returns the stamp for a partition's commits. It keeps the survey of the
// one before, so that the group's first look is what later members compare with.
func (h *history) stamp(topic string, before committer.Stamp) committer.Stamp {
	stamp := committer.Stamp{Original: h.topic(topic).original, TopicID: h.view.Identity(topic), Survey: h.survey.Survey, Parked: before.Parked}
	if before.Subscription == h.survey.Subscription {
		stamp.Survey = before.Survey
	}
	return stamp
}

// startedBefore reports whether the group made its first start before it could commit in a partition of
// this topic. A first start commits in every partition, so one that has no commit was not there, or has
// lost its commit. Either way its records are owed. The error is that of a commit that might have told.
func (h *history) startedBefore(topic string) (bool, error) {
	t := h.topic(topic)
	switch {
	case h.changed || t.mirrored:
		return true, nil
	case t.stamped:
		return false, nil
	case h.surveyed:
		return false, t.unread
	}
	// A commit with no survey does not say what the group subscribed to. A name may have been added since; a pattern is taken to be the same.
	if !slices.Contains(h.survey.named, topic) {
		for _, other := range h.topics {
			if other.unsurveyed {
				return true, nil
			}
		}
	}
	return false, h.unread
}

// unreadIn returns the error of a commit that might have told how many partitions a topic had, if no other did.
func (h *history) unreadIn(topic string) error {
	if t := h.topic(topic); !t.stamped {
		return t.unread
	}
	return nil
}
