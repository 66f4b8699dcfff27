package observe_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/keyed"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/telemetry/dashboard"
	"github.com/troupe-go/troupe/telemetry/health"
)

// remind gives each of three keys a timer, that of "soon" in a second and the others' in a day.
func (p *process) remind(fire func() error) *rig.Member {
	for _, key := range []string{"soon", "a", "b"} {
		p.Produce(&kgo.Record{Topic: p.Topic, Key: []byte(key)})
	}
	return p.run(keyed.New("reminders", serde.JSON[int](), keyed.Actor[int]{
		Record: func(_ context.Context, k *keyed.Key[int], _ troupe.Record) error {
			k.SetTimer("remind", time.Now().Add(24*time.Hour))
			if string(k.Key) == "soon" {
				k.SetTimer("remind", time.Now().Add(time.Second))
			}
			return nil
		},
		Timer: func(context.Context, *keyed.Key[int], string) error { return fire() },
	}).Handler())
}

func (p *process) verdict() (summary, reason string) {
	report := health.Options{}.Check(p.monitor)
	for _, problem := range report.Consumers[0].Problems {
		reason += problem.Reason
	}
	return fmt.Sprint(report.Status, " ", report.Live, report.Ready), reason
}

const partitionZero = `{client="G",group="G",partition="0",topic="T"} `

func TestAFailingTimerIsSeenEverywhere(t *testing.T) {
	virtual(t, 1, 0, func(t *testing.T, p *process) {
		var mended atomic.Bool
		board := dashboard.Handler(t.Context(), p.monitor, health.Options{})
		m := p.remind(func() error {
			if mended.Load() {
				return nil
			}
			return errBoom
		})
		rig.Await[telemetry.TimerFailed](m, 2)
		contains(t, p.scrape(), "timer_keys"+partitionZero+"3\n", "failing_timers"+partitionZero+"1\n")
		summary, reason := p.verdict()
		rig.Equal(t, "status, live, ready", summary, "failing true true")
		contains(t, reason, "timer", "boom")
		_, page := get[struct{ Rows []telemetry.Partition }](t, board, "/state.json")
		rig.Equal(t, "the dashboard's failure", page.Rows[0].Timers.Failure.Error, `timer "remind": boom`)

		mended.Store(true)
		time.Sleep(10 * time.Minute)
		contains(t, p.scrape(), "timer_keys"+partitionZero+"2\n", "failing_timers"+partitionZero+"0\n")
		summary, _ = p.verdict()
		rig.Equal(t, "status, live, ready", summary, "idle true true")
	})
}

func TestStateThatIsRestoringOrHeldHasNoPositionAndFailsNoProbe(t *testing.T) {
	virtual(t, 1, 0, func(t *testing.T, p *process) {
		m := p.remind(boom)
		m.CatchUp()
		m.Close()
		p.Commit(p.Group, p.Topic, 0, 1, "")
		unblock := p.blockRestore(envelope.StateTopic(p.Group, "reminders"))
		m = p.remind(boom)
		await(t, m, "it restores", restoring)
		time.Sleep(4 * time.Minute)
		unknown := []string{"partition_position", "partition_lag", "partition_stalled", "held_offset", "timer_keys"}
		contains(t, p.scrape(), `state="restoring"`, "restore_remaining_offsets"+partitionZero+"1\n")
		lacks(t, p.scrape(), unknown...)
		summary, reason := p.verdict()
		rig.Equal(t, "status, live, ready", summary, "starting true true")
		contains(t, reason, "has read")

		unblock()
		await(t, m, "it is held", held)
		contains(t, p.scrape(), `state="held"`)
		lacks(t, p.scrape(), append(unknown, "restore_remaining")...)
		summary, reason = p.verdict()
		rig.Equal(t, "status, live, ready", summary, "failing true true")
		contains(t, reason, "troupe state rewind", "troupe state reset")
	})
}
