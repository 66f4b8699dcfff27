package consumer_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

func TestStopFinishesTheCallUnderWayAndNothingPrefetched(t *testing.T) {
	r := fed(t, 1, 100)
	var sink rig.Sink
	g := newGate(t)
	m := r.Start(r.Config(), judged(&sink, func(ctx context.Context, rec troupe.Record) error {
		if rec.Offset == 9 {
			g.pass()
		}
		return ctx.Err()
	}))
	g.entered.WaitLen(t, 1)
	m.Stop()
	awaitState(t, m, 0, telemetry.Draining)
	g.open()
	is(t, m.Result(), nil)
	sink.Exactly(t, 1, 10)
	equal(t, "committed", r.Offsets()[0], 10)
}

func TestStopInterruptsABackoff(t *testing.T) {
	r := fed(t, 1, 10)
	m := r.Start(r.Config(), troupe.Each(failingAt(func() error { return troupe.RetryAfter(time.Hour, errBoom) }, 4)))
	rig.Await[telemetry.HandlerFailed](m, 1)
	m.Close()
	equal(t, "committed", r.Offsets()[0], 4)
}

// draining waits for the partition that a rebalance takes from m.
func draining(t *testing.T, m *rig.Member) (partition int32) {
	rig.Eventually(t, "a partition is draining", func() bool {
		partition = int32(slices.IndexFunc(m.Snapshot().Partitions, func(p telemetry.Partition) bool { return p.State == telemetry.Draining }))
		return partition >= 0
	})
	return partition
}

func TestARevokeWaitsForTheCallAndRepeatsNothing(t *testing.T) {
	for _, protocol := range []troupe.Protocol{troupe.ClassicProtocol, troupe.ConsumerProtocol} {
		t.Run(string(protocol), func(t *testing.T) {
			r := fed(t, 2, 50)
			r.Use(protocol)
			var sink, second rig.Sink
			g := newGate(t)
			m := r.Start(r.Config(), judged(&sink, func(ctx context.Context, rec troupe.Record) error {
				if rec.Offset == 9 {
					g.pass()
				}
				return ctx.Err()
			}))
			g.entered.WaitLen(t, 2)
			r.Start(r.Config(), judged(&sink, second.Handle))
			moved := draining(t, m)
			g.open()
			sink.Exactly(t, 2, 50)
			equal(t, "handled by the new owner", second.Offsets(moved), rig.Range(10, 50))
		})
	}
}

func TestACallThatOutlastsARevokeIsFencedAndItsSuccessCountsForNothing(t *testing.T) {
	r := fed(t, 2, 50)
	cfg := r.Config()
	cfg.DrainTimeout = 200 * time.Millisecond
	var causes rig.Log[error]
	var waiting rig.Log[int32]
	r.Start(cfg, troupe.Each(func(ctx context.Context, rec troupe.Record) error {
		if rec.Offset == 9 {
			waiting.Add(rec.Partition)
			<-ctx.Done()
			causes.Add(context.Cause(ctx))
		}
		return nil
	}))
	waiting.WaitLen(t, 2)
	var sink rig.Sink
	r.Start(r.Config(), sink.Handler())
	is(t, causes.WaitLen(t, 1)[0], troupe.ErrFenced)
	equal(t, "the new owner's start", sink.WaitLen(t, 1)[0].Offset, 9)
}

func TestAHungHandlerStopsOnlyItsPartitionAndStopStillReturns(t *testing.T) {
	for _, where := range []string{"init", "record", "terminate"} {
		t.Run(where, func(t *testing.T) {
			virtual(t, 2, 20, func(t *testing.T, r *rig.Rig) {
				g := newGate(t)
				m := r.Start(r.Config(), troupe.Actors(func(p troupe.Partition) troupe.Actor {
					hang := func(here string) {
						if p.Partition == 0 && here == where {
							g.pass()
						}
					}
					return troupe.Actor{
						Init:      func(context.Context) error { hang("init"); return nil },
						Record:    func(context.Context, troupe.Record) error { hang("record"); return nil },
						Terminate: func(context.Context, troupe.Reason) { hang("terminate") },
					}
				}))
				awaitCommit(t, m, 1, 20)
				began := time.Now()
				m.Stop()
				is(t, m.Result(), troupe.ErrDrainTimeout)
				if took := time.Since(began); took > 22*time.Second {
					t.Fatalf("the stop took %v", took)
				}
				if e := rig.Await[telemetry.HandlerAbandoned](m, 1); e.Partition != 0 || !strings.Contains(e.Stack, "(*gate).pass") {
					t.Fatalf("the report does not show the hung call: %+v", e)
				}
				equal(t, "committed", r.Offsets()[0], map[string]int64{"terminate": 20}[where])
			})
		})
	}
}
