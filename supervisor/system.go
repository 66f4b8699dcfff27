package supervisor

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"
	"go.uber.org/zap/exp/zapslog"
)

// NewSystem returns an actor system that logs to log, or nowhere if that is
// nil. Where protoactor would print a message or a panic's value, only its type
// appears, and what it logs as information is logged at debug level.
func NewSystem(log *zap.Logger) *actor.ActorSystem {
	if log == nil {
		log = zap.NewNop()
	}
	logger := slog.New(redactor{zapslog.NewHandler(log.Core(), zapslog.WithName(log.Name()))})
	system := actor.NewActorSystem(
		actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return logger }),
		// A dead letter starts a goroutine that lives this long, even past a stop.
		actor.WithDeadLetterThrottleInterval(10*time.Millisecond),
	)
	shrinkRegistry(system.ProcessRegistry)
	return system
}

// shrinkRegistry cuts the process registry from 1,024 buckets of 32 maps to one.
// Even empty, they are megabytes of pointers for every garbage collection to
// follow, and a consumer's collections are frequent.
func shrinkRegistry(registry *actor.ProcessRegistryValue) {
	buckets := registry.LocalPIDs.LocalPIDs
	for _, bucket := range buckets[1:] {
		if !bucket.IsEmpty() {
			bucket.IterCb(buckets[0].Set)
		}
	}
	registry.LocalPIDs.LocalPIDs = slices.Clone(buckets[:1])
}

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
