//go:build unix

package queue_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/conformance/internal/fleet"
	"github.com/troupe-go/troupe/telemetry"
)

type memberSpec struct {
	Brokers        []string
	Group, In, Out string
}

const (
	// A member says that it is busy each time that it has begun busyEvery calls.
	busy      fleet.News = "busy"
	busyEvery            = 100
	locksLost fleet.News = "locks lost"
)

// One record in poisonEvery fails in every call.
const poisonEvery = 2500

var errPoison = errors.New("the record is poison")

func poison(offset int64) bool { return offset%poisonEvery == poisonEvery/5 }

func TestMain(m *testing.M) { fleet.Main(m, runMember) }

// runMember writes the offset of each record that it handles to the same partition of the output.
func runMember(ctx context.Context, spec memberSpec) error {
	cfg := troupe.Config{Brokers: spec.Brokers, Group: spec.Group, Topics: []string{spec.In}, Concurrency: 8}
	cfg.Membership.Protocol = troupe.ShareProtocol
	// Each call of a poison record would be a warning.
	cfg.LogHandler = slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})
	cfg.Failure.Backoff = troupe.Backoff{Min: 10 * time.Millisecond, Max: 100 * time.Millisecond}
	cfg.Subscribers = append(cfg.Subscribers, func(e telemetry.Event) {
		if _, lost := e.(telemetry.LocksLost); lost {
			fmt.Println(locksLost)
		}
	})
	var calls atomic.Int64
	return troupe.Run(ctx, cfg, troupe.Each(func(ctx context.Context, r troupe.Record) error {
		if calls.Add(1)%busyEvery == 0 {
			fmt.Println(busy)
		}
		if poison(r.Offset) {
			return errPoison
		}
		return troupe.Emit(ctx, r, troupe.To(spec.Out).Partition(r.Partition), troupe.Message{Value: binary.AppendVarint(nil, r.Offset)})
	}))
}
