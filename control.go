package troupe

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/check"
	"github.com/troupe-go/troupe/internal/partitionworker"
	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/telemetry"
)

// Pause stops delivering the partitions' records, or with none given, all
// records, and frees what was fetched for them. Calls under way finish. A pause
// holds until Resume, also for a partition that is revoked and comes back.
func (c *Consumer) Pause(partitions ...TopicPartition) { c.setPaused(true, partitions) }

// Resume undoes Pause for the partitions, or with none given, for all. It lifts no pause that was ordered for the whole
// group, under group_control.
func (c *Consumer) Resume(partitions ...TopicPartition) { c.setPaused(false, partitions) }

func (c *Consumer) setPaused(paused bool, partitions []TopicPartition) {
	c.member.SetPaused(paused, partitions)
	c.bus.Emit(telemetry.PauseChanged{Paused: paused, Partitions: slices.Clone(partitions)})
}

// Seek makes each offset the next one to be delivered from its partition. Calls
// under way finish, but no longer count. If a partition is not owned, none moves.
func (c *Consumer) Seek(ctx context.Context, offsets map[TopicPartition]int64) error {
	owned := make(map[*partitionworker.Partition]int64, len(offsets))
	for tp, offset := range offsets {
		p, err := c.member.Partition(ctx, tp)
		if err != nil {
			return err
		}
		owned[p] = offset
		if offset < 0 {
			return fmt.Errorf("%v: offset %d is negative; SeekTo goes to a log's ends", tp, offset)
		}
	}
	var errs []error
	for p, offset := range owned {
		errs = append(errs, p.SeekTo(offset))
	}
	return errors.Join(errs...)
}

// SeekTo moves the partitions, or with none given all that are owned but for
// those of retry and replay topics, to Earliest, Latest or a time.
func (c *Consumer) SeekTo(ctx context.Context, to Origin, partitions ...TopicPartition) error {
	timestamp, err := to.timestamp()
	if err != nil {
		return err
	}
	if len(partitions) == 0 {
		queued := func(tp TopicPartition) bool { _, ok := c.aside.queues.Lookup(tp.Topic); return ok }
		partitions = slices.DeleteFunc(c.member.Owned(), queued)
		if len(partitions) == 0 {
			return fmt.Errorf("nothing to seek: %w", ErrNotOwned)
		}
	}
	for _, tp := range partitions {
		if _, err := c.member.Partition(ctx, tp); err != nil {
			return err
		}
	}
	offsets, err := c.settings.offsetsAt(ctx, c.cluster, timestamp, partitions)
	if err != nil {
		return err
	}
	return c.Seek(ctx, offsets)
}

func (s *settings) offsetsAt(ctx context.Context, cluster *actors.Cluster, timestamp int64, partitions []TopicPartition) (map[TopicPartition]int64, error) {
	times := make(map[TopicPartition]int64, len(partitions))
	for _, tp := range partitions {
		times[tp] = timestamp
	}
	return cluster.Offsets(ctx, times, s.readCommitted())
}

// Commit stores the progress of every owned partition, and waits until that is
// done. A call that is under way, such as the one that asks, is not finished
// yet; [Partition]'s CommitAfter includes it.
func (c *Consumer) Commit(ctx context.Context) error {
	select {
	case <-c.member.Stopped():
		return ErrStopped
	default:
	}
	for _, p := range c.member.Started() {
		p.UpdateProgress()
	}
	if c.shares != nil {
		return c.shares.Flush(ctx)
	}
	return c.ledger.Commit(ctx, c.member.Owned()...)
}

// Release gives up on the record that stops a partition or a key, so that later records go on. action is Skip,
// DeadLetter or DeadLetterAndStop. Take the offset from the Snapshot, or from a PartitionHeld or HandlerSlow event.
//
// If a batch is held there, it is split, and only the records that also fail alone are set aside. A call that is
// running gets one more second, and is then cancelled as by handler_timeout. If the record is a parked key's oldest,
// action must be Skip or DeadLetter, and Release waits until the outcome is committed.
func (c *Consumer) Release(ctx context.Context, tp TopicPartition, offset int64, action Action) error {
	p, err := c.member.Partition(ctx, tp)
	if err != nil {
		return err
	}
	err = p.Release(offset, core.Action(action))
	if errors.Is(err, ErrNotHeld) && p.Parked != nil {
		if parkedErr := c.releaseParked(ctx, tp, offset, action, false); !errors.Is(parkedErr, ErrNotParked) {
			return parkedErr
		}
	}
	return err
}

// Call gives msg to the Call function of a partition's Actor, between records,
// and returns its answer. It waits for request_timeout at most.
func (c *Consumer) Call(ctx context.Context, tp TopicPartition, msg any) (any, error) {
	p, err := c.withActor(ctx, tp)
	if err != nil {
		return nil, err
	}
	return p.Call(ctx, msg)
}

// Cast queues msg for the Cast function of a partition's Actor, and does not wait for it.
func (c *Consumer) Cast(ctx context.Context, tp TopicPartition, msg any) error {
	p, err := c.withActor(ctx, tp)
	if err != nil {
		return err
	}
	return p.Cast(msg)
}

// withActor returns an owned partition, or for one of a retry or replay topic its source.
func (c *Consumer) withActor(ctx context.Context, tp TopicPartition) (*partitionworker.Partition, error) {
	p, err := c.member.Partition(ctx, tp)
	if err != nil {
		return nil, err
	}
	return p.Source(ctx)
}

// Subscription is what a consumer reads. Its fields are those of Config.
type Subscription struct {
	Topics       []string
	TopicPattern string
	Assign       map[string]Partitions
}

// Subscribe replaces what the consumer reads, and returns before the rebalance
// that follows. A manual assignment can be replaced only by another.
func (c *Consumer) Subscribe(s Subscription) error {
	var problems schema.Problems
	problems.Check(c.tables == nil, "topics", "those of a keyed actor cannot change while it runs")
	sub := check.Subscription(&problems, s.Topics, s.TopicPattern, s.Assign)
	if err := errors.Join(problems...); err != nil {
		return err
	}
	return c.member.Subscribe(sub)
}

var caughtUpPoll = Backoff{Min: time.Millisecond, Max: 50 * time.Millisecond}

// WaitCaughtUp waits for the consumer's assignment, and then until every record
// that those partitions had at that moment has been handled. For a keyed actor
// it also commits, so that Get shows the result.
func (c *Consumer) WaitCaughtUp(ctx context.Context) error {
	ends := map[TopicPartition]int64{}
	for attempt := 1; ; attempt++ {
		owned, err := c.member.Settled(ctx)
		if err != nil {
			return err
		}
		unknown := slices.DeleteFunc(slices.Collect(maps.Keys(owned)), func(tp TopicPartition) bool { _, ok := ends[tp]; return ok })
		if len(unknown) > 0 {
			found, err := c.settings.offsetsAt(ctx, c.cluster, actors.LatestTimestamp, unknown)
			if err != nil {
				return err
			}
			maps.Copy(ends, found)
		}
		c.member.RefreshShares(ctx)
		maps.DeleteFunc(owned, func(tp TopicPartition, p *partitionworker.Partition) bool { return p.Reached(ends[tp]) })
		if len(owned) == 0 && c.tables != nil {
			return c.Commit(ctx)
		} else if len(owned) == 0 {
			return nil
		}
		if err := caughtUpPoll.Wait(ctx, attempt); err != nil {
			return err
		}
	}
}
