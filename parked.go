package troupe

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe-go/troupe/internal/check"
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/parking"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/telemetry"
)

// Parked lists the parked keys of the partitions that the consumer owns, each partition's oldest first. Unlike a
// snapshot it has all of them, and always their keys.
func (c *Consumer) Parked() (keys []telemetry.ParkedKey) {
	for _, p := range c.member.Started() {
		keys = append(keys, p.Parked.List()...)
	}
	return keys
}

// TryParked has a parked key's oldest record tried now, and does not wait for that. The key is named by that
// record's partition and offset, as in [telemetry.ParkedKey]. If there is none, the error is [ErrNotParked].
func (c *Consumer) TryParked(ctx context.Context, tp TopicPartition, offset int64) error {
	return c.orderParked(ctx, tp, offset, parking.Try, false)
}

// ReleaseParked sets aside all the records that a parked key has now, with Skip or DeadLetter, and waits until that
// is committed. The key is named as for TryParked. Release does the same for the oldest record alone.
func (c *Consumer) ReleaseParked(ctx context.Context, tp TopicPartition, offset int64, action Action) error {
	return c.releaseParked(ctx, tp, offset, action, true)
}

func (c *Consumer) releaseParked(ctx context.Context, tp TopicPartition, offset int64, action Action, all bool) error {
	if action != Skip && action != DeadLetter {
		return fmt.Errorf("a parked record cannot be released by %q; use skip or dead_letter", action)
	}
	return c.orderParked(ctx, tp, offset, parking.Action(action), all)
}

func (c *Consumer) orderParked(ctx context.Context, tp TopicPartition, offset int64, action parking.Action, all bool) error {
	p, err := c.member.Partition(ctx, tp)
	if err != nil {
		return err
	}
	if err := p.Parked.Order(ctx, offset, action, all); err != nil {
		return fmt.Errorf("%v at offset %d: %w", tp, offset, err)
	}
	return nil
}

func (f *FailureConfig) parks() bool { return f.Then == Park || f.OnDecode == Park }

// noParking returns why the consumer cannot have parked records, or nil.
func (s *settings) noParking() error {
	switch {
	case s.Group == "":
		return errors.New("parking needs group, which names the parked topic")
	case s.shares():
		return errors.New("parking needs a partition to have one owner, and membership.protocol is share")
	case s.Commit.Store != nil:
		return errors.New("parking commits offsets in Kafka transactions, which commit.store cannot join")
	case s.Commit.Manual:
		return errors.New("parked records are written with each commit, so commit.manual would keep them in memory")
	case !s.readCommitted():
		return errors.New("parking needs isolation to be read_committed")
	}
	return nil
}

func (s *settings) checkParking(p *schema.Problems) {
	key := "failure.then"
	if s.Failure.Then != Park {
		key = "failure.on_decode"
	}
	if !s.Failure.parks() || s.shares() { // checkShare has refused it
		return
	}
	if err := s.noParking(); err != nil {
		p.Add(key, err.Error()+"; choose another action, or change that")
	}
	p.Check(len(s.Failure.RetryDelays) == 0, "failure.retry_delays", "gives up the order that park keeps; remove it, since a parked record is tried again anyway")
	check.PinsAllow(p, s.dial.Pins, "parking", key, committer.TransactionVersions)
}
