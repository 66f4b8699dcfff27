package events

import (
	"os"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/troupe-go/troupe/telemetry"
)

// StderrLogger returns the logger that is used when none is given: warnings and
// errors, one line each, on standard error.
func StderrLogger() *zap.Logger {
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime = zapcore.ISO8601TimeEncoder
	format.EncodeLevel = zapcore.CapitalLevelEncoder
	format.EncodeDuration = zapcore.StringDurationEncoder
	return zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(format), zapcore.Lock(os.Stderr), zap.WarnLevel)).Named("troupe")
}

// Log queues lines for the application's logger. Only the logger's level check runs on the caller's goroutine.
type Log struct {
	logger *zap.Logger
	count  func(name string)
	outlet *outlet[line]
	// unreported counts the lines that were dropped since the log last said so.
	unreported atomic.Int64
}

type line struct {
	event telemetry.Event
	at    time.Time
}

// remark is a line that is not one of telemetry's events.
type remark struct {
	kind          telemetry.Kind
	keysAndValues []any
}

func (r remark) Kind() telemetry.Kind { return r.kind }

func newLog(logger *zap.Logger, count func(name string)) *Log {
	l := &Log{logger: logger, count: count}
	l.outlet = newOutlet(l.write, l.panicked)
	return l
}

// Warn logs a warning, with its fields as alternating keys and values.
func (l *Log) Warn(message string, keysAndValues ...any) {
	l.add(zap.WarnLevel, remark{telemetry.Kind{Level: zap.WarnLevel, Message: message}, keysAndValues})
}

// Error is Warn for an error.
func (l *Log) Error(message string, keysAndValues ...any) {
	l.add(zap.ErrorLevel, remark{telemetry.Kind{Level: zap.ErrorLevel, Message: message}, keysAndValues})
}

func (l *Log) add(level zapcore.Level, e telemetry.Event) {
	if !l.enabled(level) || l.outlet.closed.Load() {
		return
	}
	room := roomFor(level)
	if level >= zap.ErrorLevel {
		room *= 2 // a flood of warnings, one for each failed record, must not hide why the consumer stopped
	}
	if l.outlet.pending.Load() >= room || !l.outlet.offer(line{e, time.Now()}, room) { // a flood need not read the clock
		l.unreported.Add(1)
		l.count("log_lines_dropped")
	}
}

func (l *Log) enabled(level zapcore.Level) bool {
	defer func() {
		if recover() != nil {
			l.panicked()
		}
	}()
	return l.logger.Core().Enabled(level)
}

func (l *Log) panicked() { l.count("logger_panicked") }

func (l *Log) write(queued line) {
	kind := queued.event.Kind()
	if r, ok := queued.event.(remark); ok {
		l.logger.Sugar().Logw(kind.Level, kind.Message, r.keysAndValues...)
	} else if entry := l.logger.Check(kind.Level, kind.Message); entry != nil {
		entry.Time = queued.at
		entry.Write(fields(queued.event)...)
	}
	// The loss is reported once the log has caught up, or after each queue's worth if it never does.
	if dropped := l.unreported.Load(); dropped >= queueLength || dropped > 0 && l.outlet.pending.Load() == 1 {
		l.logger.Warn("the logger is too slow, and has lost lines", zap.Int64("lines", l.unreported.Swap(0)))
	}
}
