package application_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

// loggerWith returns a logger of every level that calls after once it has kept each line.
func loggerWith(after func()) (*zap.Logger, *observer.ObservedLogs) {
	core, lines := observer.New(zap.DebugLevel)
	return zap.New(core, zap.Hooks(func(zapcore.Entry) error {
		after()
		return nil
	})), lines
}

func TestALoggerThatBlocksStopsNeitherRecordsNorHeartbeatsNorTheStop(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		cfg := r.Config()
		cfg.Logger, _ = loggerWith(hang(t))
		m := r.Start(cfg, accept)
		m.CatchUp()
		time.Sleep(2 * time.Minute) // longer than the session
		r.Feed(10)
		finishes(t, r, m)
		rig.Equal(t, "joins and losses", []int{len(rig.Events[telemetry.Joined](m)), len(rig.Events[telemetry.Lost](m))}, []int{1, 0})
	})
}

func TestALoggerThatPanicsGetsEveryLaterLine(t *testing.T) {
	withEach(t, slices.Concat(panics, goexit), func(t *testing.T, r *rig.Rig, f fault) {
		cfg := r.Config()
		logger, lines := loggerWith(func() { _ = f.commit() })
		cfg.Logger = logger
		m := r.Start(cfg, accept)
		finishes(t, r, m)
		rig.Equal(t, "panics counted", m.Snapshot().Counts["logger_panicked"], int64(lines.Len()))
		rig.Equal(t, "lines about the stop", lines.FilterField(zap.String("event", "consumer_stopped")).Len(), 1)
	})
}

func TestASlowLoggerLosesWarningsButNotTheErrorThatStoppedTheConsumer(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		const records = 5000
		r.Fill(r.Topic, 1, records)
		cfg, resume := r.Config(), make(chan struct{})
		logger, lines := loggerWith(func() { <-resume })
		cfg.Logger, cfg.Failure.Then = logger, troupe.Skip
		m := r.Start(cfg, troupe.Each(func(_ context.Context, record troupe.Record) error {
			if record.Offset == records {
				return troupe.Terminal(errors.New("the last straw"))
			}
			return troupe.Poison(errors.New("bad"))
		}))
		for m.Snapshot().Counts["consumer_failed"] == 0 {
			time.Sleep(100 * time.Millisecond)
		}
		close(resume) // within the stop's grace
		_ = m.Result()

		reported := int64(0)
		for _, line := range lines.FilterMessageSnippet("lost lines").All() {
			reported += line.ContextMap()["lines"].(int64)
		}
		if dropped := m.Snapshot().Counts["log_lines_dropped"]; dropped == 0 || reported != dropped {
			t.Errorf("%d lines were dropped, and the log tells of %d", dropped, reported)
		}
		rig.Equal(t, "lines about the failure", lines.FilterField(zap.String("event", "consumer_failed")).Len(), 1)
	})
}

// slogHandler calls handle with each record of the info level or above.
type slogHandler struct {
	slog.Handler
	handle func(slog.Record)
}

func (slogHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

func (h slogHandler) Handle(_ context.Context, r slog.Record) error {
	h.handle(r)
	return nil
}

func TestASlogHandlerGetsTheLinesWithTheirLevelsAndTypesAndMayPanic(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		var lines rig.Log[slog.Record]
		cfg := r.Config()
		cfg.Failure.Then = troupe.Skip
		cfg.LogHandler = slogHandler{handle: func(line slog.Record) { lines.Add(line); panic("after each line") }}
		if err := cfg.Validate(); err == nil {
			t.Error("a Logger beside a LogHandler was accepted")
		}
		cfg.Logger = nil
		finishes(t, r, r.Start(cfg, troupe.Each(func(_ context.Context, record troupe.Record) error {
			if record.Partition == 1 && record.Offset == 4 {
				return troupe.Poison(errors.New("bad"))
			}
			return nil
		})))
		skipped := map[string]slog.Value{}
		for _, line := range lines.All() {
			if line.Level < slog.LevelInfo {
				t.Errorf("%q is below the handler's level", line.Message)
			}
			if kind := (telemetry.RecordSkipped{}).Kind(); line.Message == kind.Message {
				rig.Equal(t, "the level", line.Level.String(), kind.Level.CapitalString())
				line.Attrs(func(a slog.Attr) bool { skipped[a.Key] = a.Value; return true })
			}
		}
		for key, want := range map[string]slog.Value{
			"group": slog.StringValue(r.Group), "partition": slog.IntValue(1), "offset": slog.IntValue(4), "error": slog.StringValue("bad"),
		} {
			if !skipped[key].Equal(want) {
				t.Errorf("%s: got %v, want %v", key, skipped[key], want)
			}
		}
	})
}
