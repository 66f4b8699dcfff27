package coordinator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/actors"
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
	if topics == nil {
		m.poll(ctx)
		return
	}
	m.others = topics
	if view := m.session.view; !m.polling && slices.ContainsFunc(topics, func(t string) bool { return view.Topics[t].Err != nil }) {
		m.timer.Set(ctx, min(actors.RetryBackoff.Max, m.cfg.MetadataInterval), poll{})
	}
}

func (m *manager) poll(ctx actor.Context) {
	if m.again = m.polling; m.polling {
		return
	}
	m.polling = true
	m.mu.Lock()
	out := polled{found: subscribed{Subscription: m.subscription}, version: m.version}
	m.mu.Unlock()
	cluster, topics := m.cfg.Workers.Cluster, append(out.found.named(), m.others...)
	supervisor.Go(ctx, func(ctx context.Context) polled {
		if out.found.Pattern != nil {
			out.found.view, out.err = cluster.RefreshAll(ctx, topics...)
		} else {
			out.found.view, out.err = cluster.Refresh(ctx, topics...)
		}
		return out
	})
}

func (m *manager) polled(ctx actor.Context, msg polled) {
	m.polling = false
	complete, err := false, msg.err
	if err == nil {
		complete, err = m.noteTopics(msg.found)
	}
	if err != nil && !actors.Retriable(err) {
		m.Stop(err)
		return
	}
	delay := m.cfg.MetadataInterval
	if m.misses++; complete {
		m.misses = 0
	} else {
		delay = min(delay, missingBackoff.Delay(m.misses))
	}
	if m.again {
		delay = 0
	}
	m.timer.Set(ctx, delay, poll{})
	if err == nil {
		// A leader's plan may have seen a later view than this poll.
		msg.found.view, m.polledVersion = m.cfg.Workers.Cluster.View(), msg.version
		m.step(ctx, msg.found)
	}
}

var missingBackoff = supervisor.Backoff{Min: 50 * time.Millisecond, Max: 2 * time.Second}

// noteTopics records what the subscribed topics look like when first seen, and reports whether all exist.
func (m *manager) noteTopics(s subscribed) (complete bool, err error) {
	complete = !slices.ContainsFunc(m.others, func(t string) bool { return errors.Is(s.view.Topics[t].Err, kafka.UnknownTopicOrPartition) })
	missing := map[string]bool{}
	for _, name := range s.resolve(s.view) {
		topic := s.view.Topics[name]
		if errors.Is(topic.Err, kafka.TopicAuthorizationFailed) {
			return false, fmt.Errorf("topic %q: %w; %s", name, topic.Err, advice[kafka.TopicAuthorizationFailed])
		} else if topic.Err != nil && !actors.Retriable(topic.Err) {
			return false, fmt.Errorf("topic %q: %w", name, topic.Err)
		}
		complete = complete && topic.Err == nil
		if missing[name] = errors.Is(topic.Err, kafka.UnknownTopicOrPartition); missing[name] && !m.missing[name] {
			m.emit(telemetry.TopicMissing{Topic: name})
		}

		m.mu.Lock()
		// A topic that is missing, or that a pattern finds only later, is new: all of it is read.
		appeared := m.missing != nil && m.polledVersion == m.version && !slices.Contains(s.named(), name)
		if _, seen := m.original[name]; missing[name] || !seen && appeared {
			m.original[name] = 0
		} else if !seen && topic.Err == nil {
			m.original[name] = int32(len(topic.Partitions))
		}
		m.mu.Unlock()
	}
	m.missing = missing
	return complete, nil
}
