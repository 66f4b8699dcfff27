package supervisor

import (
	"context"
	"fmt"
	"log/slog"
)

// redactor keeps payloads out of protoactor's log.
type redactor struct{ next slog.Handler }

func demoted(level slog.Level) slog.Level {
	if level == slog.LevelInfo {
		return slog.LevelDebug
	}
	return level
}

// Enabled implements slog.Handler.
func (r redactor) Enabled(ctx context.Context, level slog.Level) bool {
	return r.next.Enabled(ctx, demoted(level))
}

// Handle implements slog.Handler.
func (r redactor) Handle(ctx context.Context, record slog.Record) error {
	clean := slog.NewRecord(record.Time, demoted(record.Level), record.Message, record.PC)
	for attr := range record.Attrs {
		switch attr.Key {
		case "message", "reason", "exception":
			attr = slog.String(attr.Key+"_type", fmt.Sprintf("%T", attr.Value.Any()))
		}
		clean.AddAttrs(attr)
	}
	return r.next.Handle(ctx, clean)
}

// WithAttrs implements slog.Handler.
func (r redactor) WithAttrs(attrs []slog.Attr) slog.Handler { return redactor{r.next.WithAttrs(attrs)} }

// WithGroup implements slog.Handler.
func (r redactor) WithGroup(name string) slog.Handler { return redactor{r.next.WithGroup(name)} }
