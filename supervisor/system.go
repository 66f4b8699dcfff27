package supervisor

import (
	"log/slog"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	cmap "github.com/orcaman/concurrent-map"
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
	config := actor.Configure(
		actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return logger }),
		// A dead letter starts a goroutine that lives this long, even past a stop.
		actor.WithDeadLetterThrottleInterval(10*time.Millisecond),
	)
	system := actor.NewActorSystemWithConfig(config)
	shrinkRegistry(system.ProcessRegistry)
	return system
}

// shrinkRegistry leaves a new system's process registry 32 of its 32,768 maps, which
// would be megabytes for every garbage collection to follow.
func shrinkRegistry(registry *actor.ProcessRegistryValue) {
	small := cmap.New()
	for _, name := range []string{"deadletter", "eventstream"} { // all that a new system has
		process, _ := registry.GetLocal(name)
		small.Set(name, process)
	}
	registry.LocalPIDs = &actor.SliceMap{LocalPIDs: []cmap.ConcurrentMap{small}}
}
