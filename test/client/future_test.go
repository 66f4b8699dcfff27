package client_test

import (
	"context"
	"runtime"
	"testing"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

func TestBadCallbacksStallNeitherTheProducerNorTheirNeighbours(t *testing.T) {
	s := anywhere(t, 1)
	client := s.connect()
	release, called := make(chan struct{}), make(chan int64, 2)
	defer close(release)
	f := client.Send(s.ctx, s.to, text("a"))
	f.OnDone(func(troupe.Metadata, error) { panic(errBoom) })
	f.OnDone(func(troupe.Metadata, error) { runtime.Goexit() })
	f.OnDone(func(meta troupe.Metadata, _ error) {
		called <- meta.Offset
		<-release
	})
	equal(t, "offset", <-called, 0)

	f = client.Send(s.ctx, s.to, text("b"))
	<-f.Done()
	f.OnDone(func(meta troupe.Metadata, _ error) { called <- meta.Offset })
	equal(t, "offset for a callback attached late", <-called, 1)
	await[telemetry.CallbackPanicked](s)
}

func TestThenChainsOnSuccessAndPassesFailuresOn(t *testing.T) {
	s := anywhere(t, 1)
	client := s.connect()
	next := func(meta troupe.Metadata) troupe.Future {
		return client.Send(s.ctx, s.to, numbered(int(meta.Offset), 1))
	}
	meta, err := client.Send(s.ctx, s.to, text("first")).Then(next).Then(next).Wait(s.ctx)
	is(t, err, nil)
	equal(t, "last offset", meta.Offset, 2)
	is(t, s.failure(client.Send(s.ctx, troupe.To(""), text("")).Then(next)), kafka.InvalidTopicException)
	is(t, s.failure(troupe.Resolved(meta, nil).Then(func(troupe.Metadata) troupe.Future { panic(errBoom) }).Then(next)), errBoom)
	equal(t, "log", s.values(), []string{"first", "0", "1"})
}

func TestGivingUpAWaitDoesNotCancelTheSend(t *testing.T) {
	virtually(t, func(t *testing.T, s *stage) {
		client := s.connect()
		s.write(client, s.to, "a")
		ctx, cancel := context.WithCancel(s.ctx)
		f := client.Send(ctx, s.to, text("b"))
		cancel()
		_, err := f.Wait(ctx)
		is(t, err, context.Canceled)
		is(t, s.failure(f), nil)
	})
}

func TestAResultReachesAnActorAsAMessage(t *testing.T) {
	s := anywhere(t, 1)
	system, received := supervisor.NewSystem(nil), make(chan troupe.Sent, 1)
	pid := system.Root.Spawn(actor.PropsFromFunc(func(ctx actor.Context) {
		if sent, ok := ctx.Message().(troupe.Sent); ok {
			received <- sent
		}
	}))
	defer system.Root.Stop(pid)
	s.connect().Send(s.ctx, s.to, text("a")).PipeTo(system, pid)
	equal(t, "message", <-received, troupe.Sent{Metadata: troupe.Metadata{Topic: s.Topic}})
}
