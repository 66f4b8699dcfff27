package observe_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
)

func TestAFailingRecordsKeyIsLoggedOnlyUnderShowKeys(t *testing.T) {
	const key = "tenant-7"
	failing := func(fail func(context.Context) error) troupe.Handler {
		return troupe.Each(func(ctx context.Context, r troupe.Record) error {
			if string(r.Key) == key {
				return fail(ctx)
			}
			return nil
		})
	}
	errs := failing(func(context.Context) error { return errBoom })
	sealed := troupe.FailureConfig{
		Then: troupe.DeadLetter, RetryDelays: []time.Duration{time.Second}, DeadLetterKeyID: "k",
		DeadLetterKeys: map[string]troupe.Secret{"k": troupe.NewSecret(base64.StdEncoding.EncodeToString(make([]byte, 32)))},
	}
	skip := troupe.FailureConfig{Then: troupe.Skip}
	for name, c := range map[string]struct {
		failure troupe.FailureConfig
		handler troupe.Handler
		events  string
	}{
		"held":      {troupe.FailureConfig{}, errs, "handler_failed partition_held"},
		"sealed":    {sealed, errs, "dead_lettered handler_failed retry_scheduled"},
		"panics":    {skip, failing(func(context.Context) error { panic(errBoom) }), "handler_failed record_skipped"},
		"times out": {skip, failing(func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }), "handler_failed record_skipped"},
		"in a batch": {skip, troupe.Batches(func(_ context.Context, b troupe.Batch) error {
			if b.FirstOffset() <= 1 && b.LastOffset() >= 1 {
				return troupe.FailedAt(1, errBoom)
			}
			return nil
		}), "handler_failed record_skipped"},
	} {
		for _, show := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " ", show), func(t *testing.T) {
				virtual(t, 1, 0, func(t *testing.T, p *process) {
					for _, k := range []string{"before", key, "after"} {
						p.Produce(&kgo.Record{Topic: p.Topic, Key: []byte(k)})
					}
					core, lines := observer.New(zap.DebugLevel)
					p.cfg.Logger, p.cfg.ShowKeys, p.cfg.Failure, p.cfg.HandlerTimeout = zap.New(core), show, c.failure, time.Second
					m := p.run(c.handler)
					time.Sleep(2 * time.Minute)
					m.Close()
					seen := map[string]bool{}
					for _, line := range lines.All() {
						fields := line.ContextMap()
						event := fmt.Sprint(fields["event"])
						wanted := slices.Contains(strings.Fields(c.events), event)
						if wanted {
							seen[event] = true
						}
						if strings.Contains(fmt.Sprint(fields), key) != (show && wanted) {
							t.Errorf("%s has %v", event, fields)
						}
					}
					rig.Equal(t, "events", slices.Sorted(maps.Keys(seen)), strings.Fields(c.events))
				})
			})
		}
	}
}
