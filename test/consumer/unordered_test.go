package consumer_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

var statelessKinds = map[string]func(*rig.Sink, func(context.Context, troupe.Record) error) troupe.Handler{"each": judged, "batches": allOrNothing}

func TestUnorderedRecordsOfOneKeyUseTheWholeConcurrency(t *testing.T) {
	for kind, handler := range statelessKinds {
		t.Run(kind, func(t *testing.T) {
			virtual(t, 1, 0, func(t *testing.T, r *rig.Rig) {
				feedKeyed(r, 400, 1)
				cfg := r.Config()
				cfg.Concurrency, cfg.Ordering = 8, troupe.Unordered
				var sink rig.Sink
				var mu sync.Mutex
				running, most := 0, 0
				count := func(n int) {
					mu.Lock()
					defer mu.Unlock()
					running += n
					most = max(most, running)
				}
				m := r.Start(cfg, handler(&sink, func(context.Context, troupe.Record) error {
					count(1)
					time.Sleep(time.Millisecond)
					count(-1)
					return nil
				}))
				m.CatchUp()
				m.Close()
				equal(t, "most calls at once", most, 8)
				equal(t, "handled", slices.Sorted(slices.Values(sink.Offsets(0))), rig.Range(0, 400))
			})
		})
	}
}

func TestAnUnorderedRecordThatFailsHoldsBackNoOtherAtOneCallAtATime(t *testing.T) {
	virtual(t, 1, 0, func(t *testing.T, r *rig.Rig) {
		feedKeyed(r, 100, 1)
		cfg := r.Config()
		cfg.Ordering = troupe.Unordered
		var sink rig.Sink
		r.Start(cfg, judged(&sink, failingAt(boom, 13)))
		time.Sleep(5 * time.Second)
		equal(t, "handled", sink.Offsets(0), without(rig.Range(0, 100), 13))
		equal(t, "committed", r.Offsets()[0], 13)
	})
}

func TestOrderingNoneIsRefusedOrReportedWhereItCannotApply(t *testing.T) {
	virtual(t, 1, 1, func(t *testing.T, r *rig.Rig) {
		cfg := r.Config()
		cfg.Ordering = troupe.Unordered
		_, err := troupe.Start(t.Context(), cfg, troupe.Each(nothing).OrderedBy(func(r troupe.Record) []byte { return r.Value }))
		if refusal, ok := errors.AsType[*troupe.ConfigError](err); !ok || refusal.Key != "ordering" {
			t.Fatalf("got the error %v, want one that names ordering", err)
		}
		m := r.Start(cfg, troupe.Actors(func(troupe.Partition) troupe.Actor { return troupe.Actor{Record: nothing} }))
		equal(t, "ignored", rig.Await[telemetry.SettingIgnored](m, 1).Setting, "ordering")
	})
}
