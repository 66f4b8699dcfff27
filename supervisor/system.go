package supervisor

import (
	"crypto/rand"
	"log/slog"
	"reflect"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/eventstream"
	"github.com/asynkron/protoactor-go/extensions"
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
	if system := new(actor.ActorSystem); assemble(system, config, logger) {
		return system
	}
	return actor.NewActorSystemWithConfig(config)
}

// systemFields is how many fields an ActorSystem has in the protoactor that go.mod names.
const systemFields = 10

// assemble fills in a system whose process registry has 32 maps. protoactor's own
// constructor makes 32,768, which is most of a consumer's start, and megabytes for
// every garbage collection to follow. It reports false if the application has
// chosen a protoactor whose system has other parts.
func assemble(s *actor.ActorSystem, config *actor.Config, logger *slog.Logger) bool {
	fields := reflect.ValueOf(s).Elem()
	if fields.NumField() != systemFields || !setUnexported(fields, "logger", logger) || !setUnexported(fields, "stopper", make(chan struct{})) {
		return false
	}
	s.ID, s.Config, s.EventStream, s.Extensions = rand.Text(), config, eventstream.NewEventStream(), extensions.NewExtensions()
	s.ProcessRegistry = &actor.ProcessRegistryValue{
		ActorSystem: s,
		Address:     "nonhost", // protoactor's name for this process
		LocalPIDs:   &actor.SliceMap{LocalPIDs: []cmap.ConcurrentMap{cmap.New()}},
	}
	s.Root, s.Guardians, s.DeadLetter = actor.NewRootContext(s, actor.EmptyMessageHeader), actor.NewGuardians(s), actor.NewDeadLetter(s)
	s.ProcessRegistry.Add(actor.NewEventStreamProcess(s), "eventstream")
	s.Extensions.Register(actor.NewMetrics(s, nil))
	actor.SubscribeSupervision(s)
	return true
}

func setUnexported[T *slog.Logger | chan struct{}](fields reflect.Value, name string, value T) bool {
	field := fields.FieldByName(name)
	ok := field.IsValid() && field.Type() == reflect.TypeFor[T]()
	if ok {
		*(*T)(field.Addr().UnsafePointer()) = value
	}
	return ok
}
