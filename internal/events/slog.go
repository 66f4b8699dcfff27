package events

import (
	"context"
	"log/slog"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// SlogLogger returns a logger that writes to handler, with each field as an attribute of the same name and type.
func SlogLogger(handler slog.Handler) *zap.Logger { return zap.New(slogCore{handler: handler}) }

// slogCore calls the handler only in Enabled and Write, which a Log guards against panics.
type slogCore struct {
	handler slog.Handler
	context []zapcore.Field
}

// slogLevel maps the levels from debug to error, which zap numbers from -1 to 2, and slog from -4 to 8.
func slogLevel(level zapcore.Level) slog.Level { return slog.Level(level) * 4 }

func (c slogCore) Enabled(level zapcore.Level) bool {
	return c.handler.Enabled(context.Background(), slogLevel(level))
}

func (c slogCore) With(fields []zapcore.Field) zapcore.Core {
	c.context = append(c.context[:len(c.context):len(c.context)], fields...)
	return c
}

func (c slogCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

func (c slogCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	record, values := slog.NewRecord(entry.Time, slogLevel(entry.Level), entry.Message, 0), zapcore.NewMapObjectEncoder()
	for _, part := range [][]zapcore.Field{c.context, fields} {
		for _, f := range part {
			f.AddTo(values)
			record.AddAttrs(slog.Any(f.Key, values.Fields[f.Key]))
		}
	}
	return c.handler.Handle(context.Background(), record)
}

func (slogCore) Sync() error { return nil }
