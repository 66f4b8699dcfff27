package consumer_test

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

func TestSubscribersThatPanicOrStallDoNotHurtTheConsumer(t *testing.T) {
	const n = 2500 // two events each, which is more than a subscriber's queue holds
	r := fed(t, 1, n)
	cfg := r.Config()
	g := newGate(t)
	cfg.Logger, cfg.Failure.Then = zap.NewNop(), troupe.Skip
	cfg.Subscribers = []func(telemetry.Event){
		func(telemetry.Event) { panic(errBoom) },
		func(telemetry.Event) { runtime.Goexit() },
		func(telemetry.Event) { g.pass() },
	}
	m := r.Start(cfg, troupe.Each(func(context.Context, troupe.Record) error { return troupe.Poison(errBoom) }))
	m.CatchUp()
	m.Close()
	counts := m.Snapshot().Counts
	equal(t, "skipped", counts["record_skipped"], n)
	equal(t, "panics and losses were counted", counts["subscriber_panicked"] > 0 && counts["events_dropped"] > 0, true)
	equal(t, "committed", r.Offsets()[0], n)
}

func TestNoRecordContentReachesTheLog(t *testing.T) {
	for _, concurrency := range []int{1, 4} {
		t.Run(fmt.Sprint(concurrency), func(t *testing.T) {
			virtual(t, 1, 0, func(t *testing.T, r *rig.Rig) {
				secret := []byte("top-secret-42")
				for range 5 {
					r.Produce(&kgo.Record{Topic: r.Topic, Key: secret, Value: secret, Headers: []kgo.RecordHeader{{Key: string(secret), Value: secret}}})
				}
				core, lines := observer.New(zap.DebugLevel)
				cfg := r.Config()
				cfg.Logger, cfg.Concurrency, cfg.Failure.Then = zap.New(core), concurrency, troupe.Skip
				cfg.SlowHandlerAfter, cfg.HandlerTimeout = time.Second, 2*time.Second
				g := newGate(t)
				m := r.Start(cfg, troupe.Each(func(_ context.Context, rec troupe.Record) error {
					switch rec.Offset {
					case 0:
						panic(rec)
					case 1:
						panic(rec.Value)
					case 2:
						g.pass()
					case 3:
						return errBoom
					}
					return troupe.Terminal(errBoom)
				}))
				stoppedAt(t, m, 4, errBoom)
				text := fmt.Sprintf("%v %+v %+v", m.Wait(), m.Snapshot(), m.Events.All())
				for _, line := range lines.All() {
					text += fmt.Sprintln(line.Message, line.ContextMap())
				}
				equal(t, "every kind of report was logged", lines.FilterFieldKey("stack").Len() >= 12, true)
				for _, form := range []string{string(secret), hex.EncodeToString(secret), base64.RawStdEncoding.EncodeToString(secret[:12]), strings.Trim(fmt.Sprintf("%d", secret), "[]")} {
					if strings.Contains(text, form) {
						t.Fatalf("%q is in:\n%s", form, text)
					}
				}
			})
		})
	}
}
