//go:build unix

package parking_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/conformance/internal/fleet"
	"github.com/troupe-go/troupe/telemetry"
)

type memberSpec struct {
	Brokers                         []string
	Group, In, Out, TransactionalID string
	// The records of a broken key fail from the number on that is the size of BrokenFile, if that exists.
	// A try of a parked record that passes takes TryTime.
	BrokenFile string
	TryTime    time.Duration
}

const (
	parked   fleet.News = "parked"
	draining fleet.News = "draining"
	resumed  fleet.News = "resumed"
)

func TestMain(m *testing.M) { fleet.Main(m, runMember) }

// runMember copies records.
func runMember(ctx context.Context, spec memberSpec) error {
	cfg := troupe.Config{Brokers: spec.Brokers, Group: spec.Group, Topics: []string{spec.In}, Concurrency: 8}
	cfg.Membership = troupe.MembershipConfig{SessionTimeout: 2 * time.Second, HeartbeatInterval: 200 * time.Millisecond}
	cfg.Failure = troupe.FailureConfig{Then: troupe.Park, Backoff: troupe.Backoff{Min: 10 * time.Millisecond, Max: 500 * time.Millisecond}}
	cfg.Producer = troupe.ProducerConfig{TransactionalID: spec.TransactionalID, TransactionTimeout: 3 * time.Second}
	cfg.Commit.Interval = 200 * time.Millisecond
	cfg.Subscribers = append(cfg.Subscribers, func(e telemetry.Event) {
		switch e.(type) {
		case telemetry.Assigned:
			fmt.Println(fleet.Assigned)
		case telemetry.KeyParked:
			fmt.Println(parked)
		case telemetry.KeyResumed:
			fmt.Println(resumed)
		}
	})
	return troupe.Run(ctx, cfg, troupe.Each(func(ctx context.Context, r troupe.Record) error {
		if number(r.Key) < brokenKeys {
			if file, err := os.Stat(spec.BrokenFile); err == nil && int64(number(r.Value)) >= file.Size() {
				return errors.New("the key is broken")
			}
		}
		if _, _, isTry := troupe.Requeued(ctx); isTry {
			fmt.Println(draining)
			time.Sleep(spec.TryTime)
		}
		return troupe.Emit(ctx, r, troupe.To(spec.Out).Partition(r.Partition), troupe.Message{Key: r.Key, Value: r.Value})
	}))
}
