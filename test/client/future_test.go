package client_test

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/twmb/franz-go/pkg/kmsg"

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

func TestRecoverRunsOnlyAfterAFailure(t *testing.T) {
	s := anywhere(t, 1)
	client := s.connect()
	fallBack := func(err error) troupe.Future {
		return client.Send(s.ctx, s.to, text(strconv.FormatBool(errors.Is(err, kafka.InvalidTopicException))))
	}
	sent := client.Send(s.ctx, s.to, text("first"))
	want, _ := sent.Wait(s.ctx)
	meta, err := sent.Recover(fallBack).Wait(s.ctx)
	is(t, err, nil)
	equal(t, "the result of a success", meta, want)

	failed := client.Send(s.ctx, troupe.To(""), text(""))
	meta, err = failed.Then(func(troupe.Metadata) troupe.Future { panic("not run") }).Recover(fallBack).Wait(s.ctx)
	is(t, err, nil)
	equal(t, "the result of the fallback", []int{int(meta.Offset), meta.ValueSize}, []int{1, 4})
	is(t, s.failure(failed.Recover(func(error) troupe.Future { panic(errBoom) })), errBoom)
	equal(t, "log", s.values(), []string{"first", "true"})
}

func TestAResultHasTheTimestampAndSizesThatAreInTheLog(t *testing.T) {
	s := anywhere(t, 1)
	client := s.connect()
	messages := []troupe.Message{{Key: []byte("key")}, {Value: []byte{}, Timestamp: time.Now().Add(-time.Hour)}, numbered(0, 5000)}
	for round := range 2 { // before the topic is known, and after
		metas, err := client.SendSync(s.ctx, s.to, messages...)
		is(t, err, nil)
		for i, r := range s.ReadAll(s.Topic)[3*round:] {
			equal(t, "timestamp", metas[i].Timestamp.UnixMilli(), r.Timestamp.UnixMilli())
			equal(t, "sizes", [2]int{metas[i].KeySize, metas[i].ValueSize}, [][2]int{{3, -1}, {-1, 0}, {-1, 5000}}[i])
		}
	}
}

func TestAResultHasTheBrokersTimestampUnderLogAppendTime(t *testing.T) {
	s := anywhere(t, 1)
	topic, want := s.Cluster.Topic(1, "message.timestamp.type=LogAppendTime"), time.Now().Add(time.Minute)
	if s.Fake != nil { // which ignores the setting
		s.answerProduce(func(answer *kmsg.ProduceResponseTopicPartition) { answer.LogAppendTime = want.UnixMilli() })
	}
	metas, err := s.connect().SendSync(s.ctx, troupe.To(topic), troupe.Message{Timestamp: time.Now().Add(-time.Hour)})
	is(t, err, nil)
	if s.Fake == nil {
		want = s.ReadAll(topic)[0].Timestamp
	}
	equal(t, "timestamp", metas[0].Timestamp.UnixMilli(), want.UnixMilli())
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
	at := time.UnixMilli(time.Now().UnixMilli())
	s.connect().Send(s.ctx, s.to, troupe.Message{Key: []byte{}, Value: []byte("a"), Timestamp: at}).PipeTo(system, pid)
	equal(t, "message", <-received, troupe.Sent{Metadata: troupe.Metadata{Topic: s.Topic, Timestamp: at, ValueSize: 1}})
}
