package coordinator

import (
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// renewUnownedAfter is how long a companion's offset stands still before members that do not own it commit it again.
// A broker expires the offsets of topics that the group does not subscribe to, by default after 7 days, and before
// Kafka 2.0 after one.
const renewUnownedAfter = 6 * time.Hour

// unowned watches the companions of other members' partitions. That member may be another client, which reads none.
type unowned struct {
	member *Member
	seen   map[kafka.TopicPartition]*standstill
}

// standstill is a committed offset that has not moved.
type standstill struct {
	offset kafka.Offset
	// renewed is when the offset was first seen or last renewed. waiting is since when records have been seen past it, or zero.
	renewed, waiting time.Time
	reported         bool
}

func (m *Member) watchUnowned(ctx context.Context) {
	u := unowned{member: m}
	tick := time.NewTicker(m.cfg.MetadataInterval)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			u.look(ctx)
		case <-ctx.Done():
			return
		}
	}
}

// delays returns the companions that the member does not own, each with how long its entries are meant to wait.
func (u *unowned) delays() map[kafka.TopicPartition]time.Duration {
	m := u.member
	m.mu.Lock()
	defer m.mu.Unlock()
	delays := map[kafka.TopicPartition]time.Duration{}
	for _, q := range m.queues {
		for number := range int32(q.Partitions) {
			tp := kafka.TopicPartition{Topic: q.Topic, Partition: number}
			if _, owned := m.owned[tp]; !owned {
				delays[tp] = m.cfg.Queues.Delay(q)
			}
		}
	}
	return delays
}

// look leaves whatever fails to the next look.
func (u *unowned) look(ctx context.Context) {
	delays, workers := u.delays(), u.member.cfg.Workers
	maps.DeleteFunc(u.seen, func(tp kafka.TopicPartition, _ *standstill) bool { _, listed := delays[tp]; return !listed })
	if len(delays) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, u.member.cfg.Group.RequestTimeout)
	defer cancel()
	firsts, ends := u.member.cfg.lookUp(ctx, maps.Keys(delays), actors.EarliestTimestamp), u.member.cfg.lookUp(ctx, maps.Keys(delays), actors.LatestTimestamp)
	now, stale := time.Now(), map[kafka.TopicPartition]kafka.Offset{}
	for tp, commit := range workers.Ledger.Config().Store.Load(ctx, slices.Collect(maps.Keys(delays))) {
		first, firstKnown := firsts[tp]
		end, endKnown := ends[tp]
		if commit.Err != nil || !firstKnown || !endKnown {
			continue
		}
		s := u.note(tp, commit.Offset, now)
		if commit.Found {
			first = max(first, commit.Offset.Offset)
		}
		if commit.Found && now.Sub(s.renewed) >= renewUnownedAfter {
			stale[tp] = commit.Offset
		}
		switch {
		case end <= first:
			s.waiting = time.Time{}
		case s.waiting.IsZero():
			s.waiting = now
		case !s.reported && now.Sub(s.waiting) > delays[tp]+overdueAfter:
			s.reported = true
			workers.Bus.Emit(telemetry.RetriesWaiting{TopicPartition: tp, Offset: first, Records: end - first})
		}
	}
	for _, tp := range workers.Ledger.Renew(ctx, stale) {
		u.seen[tp].renewed = now
	}
}

// overdueAfter leaves an owner the time to handle an entry that is due, and to commit.
const overdueAfter = 20 * time.Second

func (u *unowned) note(tp kafka.TopicPartition, offset kafka.Offset, now time.Time) *standstill {
	if u.seen == nil {
		u.seen = map[kafka.TopicPartition]*standstill{}
	}
	if s := u.seen[tp]; s == nil || s.offset != offset {
		u.seen[tp] = &standstill{offset: offset, renewed: now}
	}
	return u.seen[tp]
}

// lookUp returns the offsets of a timestamp, in those of the partitions whose leaders answer.
func (cfg *Config) lookUp(ctx context.Context, partitions iter.Seq[kafka.TopicPartition], timestamp int64) map[kafka.TopicPartition]int64 {
	workers := cfg.Workers
	times, offsets := map[kafka.TopicPartition]int64{}, map[kafka.TopicPartition]int64{}
	for tp := range partitions {
		times[tp] = timestamp
	}
	for results := range workers.Cluster.ListOffsets(ctx, times, workers.Fetchers.Config().ReadCommitted) {
		for tp, result := range results {
			if result.Err == nil {
				offsets[tp] = result.Offset
			}
		}
	}
	return offsets
}
