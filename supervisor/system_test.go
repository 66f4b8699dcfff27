package supervisor_test

import (
	"log/slog"
	"reflect"
	"testing"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/supervisor"
)

func TestASystemHasEveryPartOfProtoactorsOwnAndASmallRegistry(t *testing.T) {
	system, theirs := supervisor.NewSystem(nil), actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }))
	for field, value := range reflect.ValueOf(system).Elem().Fields() {
		if value.IsZero() {
			t.Errorf("%s is not set", field.Name)
		}
	}
	if buckets := len(system.ProcessRegistry.LocalPIDs.LocalPIDs); buckets != 1 || system.Address() != theirs.Address() {
		t.Errorf("the registry has %d buckets, and the address %q", buckets, system.Address())
	}
	for _, name := range []string{"deadletter", "eventstream"} {
		if _, ok := system.ProcessRegistry.GetLocal(name); !ok {
			t.Errorf("there is no %s process", name)
		}
	}
	if system.Shutdown(); !system.IsStopped() {
		t.Error("it does not shut down")
	}
}
