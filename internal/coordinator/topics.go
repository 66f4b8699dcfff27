package coordinator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// topicWatch polls the metadata of the subscribed topics and, for a leader, of the whole group's.
type topicWatch struct {
	timer          supervisor.Timer
	others         []string
	polling, again bool
	// polledVersion is the subscription that the session has.
	polledVersion int
	// misses counts the polls in a row that failed, or found a topic missing.
	misses  int
	missing map[string]bool
}

func (m *manager) watch(ctx actor.Context, topics []string) {
	m.others = topics
	if !m.polling && unready(m.session.view, topics) {
		m.timer.Set(ctx, missingBackoff.Min, poll{})
	}
}

// unready reports whether any of the topics is missing, or has an error that should pass.
func unready(view *actors.View, topics []string) bool {
	return slices.ContainsFunc(topics, func(name string) bool {
		err := view.Topics[name].Err
		return err != nil && actors.Retriable(err)
	})
}

func (m *manager) poll(ctx actor.Context) {
	m.again = m.polling
	if m.polling {
		return
	}
	m.polling = true
	m.member.mu.Lock()
	out := polled{found: subscribed{Subscription: m.member.subscription}, version: m.member.version}
	m.member.mu.Unlock()
	cluster, tables := m.member.cfg.Workers.Cluster, m.member.cfg.Workers.Tables
	topics := slices.Concat(out.found.named(), tables.Joined(), m.others)
	supervisor.Go(ctx, func(ctx context.Context) polled {
		if out.found.Pattern != nil {
			out.found.view, out.err = cluster.RefreshAll(ctx, topics...)
		} else {
			out.found.view, out.err = cluster.Refresh(ctx, topics...)
		}
		if shares := m.member.cfg.Shares; shares != nil && out.err == nil {
			out.err = shares.Prepare(ctx)
		}
		if out.err == nil {
			out.err = out.found.complete(ctx, m.member.cfg.Queues, tables)
		}
		if shares := m.member.cfg.Shares; shares != nil && out.err == nil {
			out.err = shares.Anchor(ctx, out.found.latestStarts())
		}
		return out
	})
}

func (m *manager) polled(ctx actor.Context, msg polled) {
	m.polling = false
	found, err := msg.found, msg.err
	if err == nil {
		err = m.noteTopics(found, msg.version)
	}
	if err != nil && !actors.Retriable(err) {
		m.member.Stop(err)
		return
	}
	complete := false
	if err == nil {
		complete = !unready(found.view, found.read()) && !unready(found.view, m.others)
		// A leader's plan may have seen a later view than this poll.
		found.view, m.polledVersion = m.member.cfg.Workers.Cluster.View(), msg.version
		if m.member.cfg.Shares == nil { // or else the group subscribes to them
			m.followQueues(ctx, found)
		}
		m.step(ctx, found)
	}
	delay := m.member.cfg.MetadataInterval
	m.misses++
	if complete && !m.session.unnamed {
		m.misses = 0
	} else {
		delay = min(delay, missingBackoff.Delay(m.misses))
	}
	if m.again {
		delay = 0
	}
	m.timer.Set(ctx, delay, poll{})
}

var missingBackoff = supervisor.Backoff{Min: 50 * time.Millisecond, Max: 2 * time.Second}

// noteTopics records what the subscribed topics look like when first seen. The
// session learns of a topic only after this.
func (m *manager) noteTopics(s subscribed, version int) error {
	missing, named := map[string]bool{}, s.named()
	for _, name := range s.read() {
		err := s.view.Topics[name].Err
		if errors.Is(err, kafka.TopicAuthorizationFailed) {
			return fmt.Errorf("topic %q: %w%s", name, err, actors.GroupAdvice(err))
		} else if err != nil && !actors.Retriable(err) {
			return fmt.Errorf("topic %q: %w", name, err)
		}
		missing[name] = errors.Is(err, kafka.UnknownTopicOrPartition)
		if missing[name] && !m.missing[name] {
			m.emit(telemetry.TopicMissing{Topic: name})
		}
	}
	m.missing = missing

	m.member.mu.Lock()
	defer m.member.mu.Unlock()
	m.member.missing = slices.DeleteFunc(slices.Sorted(maps.Keys(missing)), func(name string) bool { return !missing[name] })
	for _, name := range s.read() {
		topic := s.view.Topics[name]
		switch _, seen := m.member.original[name]; {
		case missing[name], !seen && m.member.noted == version && !slices.Contains(named, name):
			// A topic that is missing, or that a pattern finds only later, is new: all of it is read.
			m.member.original[name] = committer.Stamp{}
		case !seen && topic.Err == nil:
			m.member.original[name] = committer.Stamp{Original: int32(len(topic.Partitions)), TopicID: s.view.Identity(name)}
		}
	}
	for _, q := range s.queues {
		m.member.original[q.Topic] = committer.Stamp{} // all of it is read
	}
	if m.member.noted != version && m.member.cfg.Start.passesRecords() {
		m.member.survey = surveyOf(s)
	}
	m.member.noted = version
	return nil
}
