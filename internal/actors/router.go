package actors

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// router holds the feeds that are between brokers.
type router struct {
	shared     *Fetchers
	waiting    []route // for the next refresh
	refreshing []route // for the one that is out; nil if none is
	timer      supervisor.Timer
	unverified map[string][]epochCheck // by leader address
}

func (r *router) Receive(ctx actor.Context) {
	switch msg := ctx.Message().(type) {
	case *actor.Started:
		r.shared.evict(&r.shared.router)
	case route:
		if msg.err != nil {
			r.wait(ctx, msg)
		} else {
			r.place(ctx, msg.feed)
		}
	case wake:
		r.refresh(ctx)
	case refreshed:
		r.retry(ctx, msg.err)
	case verify:
		r.verify(ctx)
	case verified:
		r.checkTruncation(ctx, msg)
	case *actor.Stopping:
		r.shared.closing.wait()
	}
}

// place sends a feed on by the current view.
func (r *router) place(ctx actor.Context, feed *Feed) {
	if feed.closed.Load() {
		return
	}
	view := r.shared.cluster.View()
	if view.Replaced(feed.Partition.Topic, feed.identity) {
		feed.end(ErrTopicReplaced)
		return
	}
	leader, epoch, err := view.Leader(feed.Partition)
	if err != nil {
		r.wait(ctx, route{feed, err})
		return
	}
	feed.identity, feed.TopicID = view.Identity(feed.Partition.Topic), view.Topics[feed.Partition.Topic].ID
	last, ahead := feed.position.LeaderEpoch, feed.aheadOf(epoch)
	if !ahead {
		feed.aheadSince = time.Time{}
	} else if feed.aheadSince.IsZero() {
		feed.aheadSince = time.Now()
	}
	if ahead && time.Since(feed.aheadSince) < rollbackGrace {
		// Most likely the metadata is stale.
		r.wait(ctx, route{feed, fmt.Errorf("%v: %w", feed.Partition, kafka.UnknownLeaderEpoch)})
		return
	}
	if ahead || epoch != feed.leaderEpoch && last != kafka.NoEpoch && last < epoch {
		if r.unverified == nil {
			r.unverified = map[string][]epochCheck{}
			r.shared.router.Send(verify{}) // behind the feeds that are already in the mailbox
		}
		r.unverified[leader.Addr] = append(r.unverified[leader.Addr], epochCheck{feed, epoch})
		return
	}
	feed.leaderEpoch = epoch
	node := leader.ID
	if _, known := view.Brokers[feed.follower]; known && time.Now().Before(feed.followerTill) {
		node = feed.follower
	} else {
		feed.follower = -1
	}
	r.shared.handToFetcher(node, feed)
}

// aheadOf reports whether the feed's position may come from records that a leader of this epoch has never had.
func (feed *Feed) aheadOf(epoch int32) bool {
	if epoch == kafka.NoEpoch || epoch == feed.leaderEpoch {
		return false
	}
	last := feed.position.LeaderEpoch
	return last > epoch || feed.leaderEpoch > epoch && (last == epoch || last == kafka.NoEpoch)
}

// wait keeps a feed until after a refresh, unless its failure is final.
func (r *router) wait(ctx actor.Context, failed route) {
	if !Retriable(failed.err) {
		failed.feed.end(failed.err)
		return
	}
	failed.feed.failures++
	r.waiting = append(r.waiting, failed)
	// A feed's first failure does not wait out the backoff of older ones.
	if r.refreshing == nil && (!r.timer.Armed() || failed.feed.failures == 1) {
		r.timer.Set(ctx, RetryBackoff.Delay(failed.feed.failures), wake{})
	}
}

func (r *router) refresh(ctx actor.Context) {
	r.refreshing, r.waiting = r.waiting, nil
	topics := map[string]bool{}
	var report telemetry.PartitionsUnavailable
	for _, w := range r.refreshing {
		topics[w.feed.Partition.Topic] = true
		if Persistent(w.feed.failures) && !w.feed.closed.Load() {
			report.Partitions, report.Err = append(report.Partitions, w.feed.Partition), w.err
		}
	}
	if report.Err != nil {
		r.shared.cfg.Bus.Emit(report)
	}
	cluster := r.shared.cluster
	supervisor.Go(ctx, func(ctx context.Context) refreshed {
		view, err := cluster.Refresh(ctx, slices.Collect(maps.Keys(topics))...)
		return refreshed{view, err}
	})
}

func (r *router) retry(ctx actor.Context, err error) {
	due := r.refreshing
	r.refreshing = nil
	if len(r.waiting) > 0 {
		r.timer.Set(ctx, RetryBackoff.Delay(r.waiting[0].feed.failures), wake{})
	}
	for _, w := range due {
		if err != nil && !w.feed.closed.Load() {
			r.wait(ctx, route{w.feed, err})
		} else {
			r.place(ctx, w.feed)
		}
	}
}

// verify asks each new leader where the epochs of its feeds' last records end (KIP-320).
func (r *router) verify(ctx actor.Context) {
	for addr, checks := range r.unverified {
		checks = slices.DeleteFunc(checks, func(c epochCheck) bool { return c.feed.closed.Load() })
		byPartition := map[kafka.TopicPartition]epochCheck{}
		for _, check := range checks {
			byPartition[check.feed.Partition] = check
		}
		req := kmsg.NewPtrOffsetForLeaderEpochRequest()
		req.ReplicaID = -1
		for topic, numbers := range ByTopic(maps.Keys(byPartition)) {
			t := kmsg.OffsetForLeaderEpochRequestTopic{Topic: topic}
			for _, number := range numbers {
				check := byPartition[kafka.TopicPartition{Topic: topic, Partition: number}]
				t.Partitions = append(t.Partitions, kmsg.OffsetForLeaderEpochRequestTopicPartition{
					Partition: number, CurrentLeaderEpoch: check.leaderEpoch, LeaderEpoch: check.feed.position.LeaderEpoch,
				})
			}
			req.Topics = append(req.Topics, t)
		}
		leader := r.shared.cluster.At(addr, nil)
		supervisor.Go(ctx, func(ctx context.Context) verified {
			return verified{checks, epochEnds(ctx, leader, req, slices.Collect(maps.Keys(byPartition)))}
		})
	}
	r.unverified = nil
}

func (r *router) checkTruncation(ctx actor.Context, msg verified) {
	for _, check := range msg.checks {
		feed := check.feed
		end := msg.ends[feed.Partition]
		// Before Kafka 2.3 a consumer may not ask. It then fetches, and out_of_range applies.
		cannotAsk := errors.As(end.Err, new(*wire.VersionError)) || errors.Is(end.Err, kafka.ClusterAuthorizationFailed)
		switch {
		case end.Err != nil && !cannotAsk:
			r.wait(ctx, route{feed, end.Err})
		case end.Err == nil && feed.aheadOf(check.leaderEpoch):
			feed.end(ErrRolledBack) // the leader itself has accepted that epoch as its own
		case end.Err == nil && end.Offset >= 0 && end.Offset < feed.position.Offset:
			feed.end(&TruncatedError{At: end.Offset})
		default:
			feed.leaderEpoch = check.leaderEpoch
			r.place(ctx, feed)
		}
	}
}
