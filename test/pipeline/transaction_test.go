package pipeline_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

// caughtInTransaction starts a member, and returns once its first transaction with output has stopped at the gate.
func (s *scene) caughtInTransaction(t *testing.T, cfg troupe.Config) (*rig.Member, *gate) {
	g := newGate(t)
	g.inTransaction(&cfg)
	m := s.Start(cfg, inBatches(s.emit))
	select {
	case <-g.reached:
	case <-m.Done():
		t.Fatal("it stopped:", m.Wait())
	}
	return m, g
}

func TestAMemberWhoseTransactionalIDIsTakenStopsAndItsSuccessorRepeatsNothing(t *testing.T) {
	bothProtocols(t, func(t *testing.T, protocol troupe.Protocol) {
		s := newScene(t, testcluster.New(t), 2, 50)
		s.Use(protocol)
		cfg := s.config()
		first, g := s.caughtInTransaction(t, cfg)
		_, _, err := s.Client(kgo.TransactionalID(cfg.Producer.TransactionalID)).ProducerID(t.Context())
		rig.Is(t, err, nil)
		g.open()
		rig.Is(t, first.Result(), troupe.ErrProducerFenced)
		rig.Equal(t, "output of the fenced member", s.values(s.out), nil)
		s.finish(s.Start(cfg, inBatches(s.emit)))
		rig.Equal(t, "output", s.values(s.out), s.inputs(50))
	})
}

func TestARebalanceInsideATransactionThatOutlastsItAbortsItAndRepeatsNothing(t *testing.T) {
	bothProtocols(t, func(t *testing.T, protocol troupe.Protocol) {
		s := newScene(t, testcluster.New(t), 4, 50)
		s.Use(protocol)
		cfg := s.config()
		cfg.Commit = troupe.CommitConfig{Interval: time.Hour, Every: 4 * 50} // so that the transaction has the partitions that move
		cfg.DrainTimeout, cfg.RequestTimeout = 200*time.Millisecond, 2*time.Second
		first, g := s.caughtInTransaction(t, cfg)
		second := s.Start(s.config(), inBatches(s.emit))
		rig.Await[telemetry.Assigned](second, 1)
		second.CatchUp()
		g.open()
		s.finish(first, second)
		rig.Equal(t, "output", s.values(s.out), s.inputs(50))
		rig.Await[telemetry.TransactionAborted](first, 1)
		rig.Equal(t, "losses", rig.Events[telemetry.Lost](first), nil)
	})
}

// A member may keep its epoch when it gives a partition up, and the group checks no more than that.
func TestOffsetsThatTheGroupTakesAfterTheirPartitionsMovedCommitNoOutput(t *testing.T) {
	t.Parallel()
	s := newScene(t, testcluster.Fake(t), 4, 50)
	s.Protocol = troupe.ConsumerProtocol
	cfg := s.config()
	cfg.Commit = troupe.CommitConfig{Interval: time.Hour, Every: 4 * 50}
	cfg.DrainTimeout = 200 * time.Millisecond
	first, g := s.caughtInTransaction(t, cfg)
	var moved atomic.Bool
	var putOff rig.Log[struct{}]
	s.Fake.ControlKey(kmsg.TxnOffsetCommit.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		req, resp := request.(*kmsg.TxnOffsetCommitRequest), request.ResponseKind().(*kmsg.TxnOffsetCommitResponse)
		if req.TransactionalID != cfg.Producer.TransactionalID {
			return nil, nil, false
		}
		var code int16
		if moved.Load() {
			s.Fake.DropControl()
		} else {
			s.Fake.KeepControl()
			putOff.Add(struct{}{})
			code = kerr.CoordinatorLoadInProgress.Code
		}
		for _, topic := range req.Topics {
			answer := kmsg.TxnOffsetCommitResponseTopic{Topic: topic.Topic}
			for _, p := range topic.Partitions {
				answer.Partitions = append(answer.Partitions, kmsg.TxnOffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: code})
			}
			resp.Topics = append(resp.Topics, answer)
		}
		return resp, nil, true
	})
	g.open()
	putOff.WaitLen(t, 1)
	second := s.Start(s.config(), inBatches(s.emit))
	rig.Await[telemetry.Assigned](second, 1)
	second.CatchUp()
	moved.Store(true)
	rig.Await[telemetry.TransactionAborted](first, 1)
	s.finish(first, second)
	rig.Equal(t, "output", s.values(s.out), s.inputs(50))
}

func TestATransactionEndsBeforeItsMemberJoinsAgain(t *testing.T) {
	t.Parallel()
	s := newScene(t, testcluster.New(t), 4, 50)
	first, g := s.caughtInTransaction(t, s.config())
	second := s.Start(s.config(), inBatches(s.emit))
	rig.Await[telemetry.RebalanceStarted](first, 2)
	g.open()
	rig.Await[telemetry.Assigned](second, 1)
	s.finish(first, second)
	rig.Equal(t, "output", s.values(s.out), s.inputs(50))
	rig.Equal(t, "aborts", rig.Events[telemetry.TransactionAborted](first), nil)
}

func TestAnActorThatCrashesInsideATransactionRepeatsNothing(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"committer", "producer", "member/manager"} {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, testcluster.New(t), 2, 50)
			m, g := s.caughtInTransaction(t, s.config())
			rig.Equal(t, "found", m.Kill("consumer/"+path), true)
			rig.Await[telemetry.ActorRestarted](m, 1)
			s.Feed(50)
			g.open()
			s.finish(m)
			rig.Equal(t, "output", s.values(s.out), s.inputs(100))
		})
	}
}

func TestARefusalInsideATransactionLosesAndRepeatsNothing(t *testing.T) {
	for name, fault := range map[string]kfake.Fault{
		"a record":           {Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.TransactionAbortable},
		"the generation":     {Keys: []kmsg.Key{kmsg.TxnOffsetCommit}, Err: kerr.IllegalGeneration},
		"the member":         {Keys: []kmsg.Key{kmsg.TxnOffsetCommit}, Err: kerr.UnknownMemberID},
		"the end, for a bit": {Keys: []kmsg.Key{kmsg.EndTxn}, Err: kerr.CoordinatorNotAvailable, Count: 3},
	} {
		t.Run(name, func(t *testing.T) {
			bothProtocols(t, func(t *testing.T, protocol troupe.Protocol) {
				s := newScene(t, testcluster.Fake(t), 2, 50)
				s.Use(protocol)
				cfg := s.config()
				cfg.Membership.InstanceID = map[troupe.Protocol]string{troupe.ClassicProtocol: "a"}[protocol] // so that no ghost delays the rejoin
				m, g := s.caughtInTransaction(t, cfg)
				refusal := s.Fake.Fault(fault)
				g.open()
				rig.Is(t, refusal.Wait(t.Context(), 1), nil)
				s.finish(m)
				rig.Equal(t, "output", s.values(s.out), s.inputs(50))
			})
		})
	}
}

func TestATransactionWhoseOutcomeIsUnknownIsNotWrittenAgain(t *testing.T) {
	for name, applied := range map[string]bool{"committed": true, "aborted": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				s := newScene(t, testcluster.Virtual(t), 1, 50)
				l, cfg := s.linked(outageSetup{protocol: troupe.ClassicProtocol})
				m := s.startUntilOutage(l, cfg, outageStart{kmsg.EndTxn, applied})
				s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.EndTxn}, Err: kerr.InvalidTxnState})
				l.restore()
				rig.Is(t, rig.Await[telemetry.Lost](m, 1).Err, troupe.ErrOutcomeUnknown)
				s.Feed(50)
				s.finish(m)
				rig.Equal(t, "output", s.values(s.out), s.inputs(150))
				rig.Equal(t, "joins", len(rig.Events[telemetry.RebalanceStarted](m)), 1)
			})
		})
	}
}

func TestASendThatMiddlewareRefusesAbortsTheTransaction(t *testing.T) {
	t.Parallel()
	s := newScene(t, testcluster.New(t), 1, 20)
	var sends atomic.Int64
	cfg := s.config()
	cfg.Producer.Middleware = []troupe.SendMiddleware{func(next troupe.SendFunc) troupe.SendFunc {
		return func(ctx context.Context, to troupe.Target, m troupe.Message) troupe.Future {
			if sends.Add(1) == 5 {
				return troupe.Resolved(troupe.Metadata{}, errBoom)
			}
			return next(ctx, to, m)
		}
	}}
	m := s.Start(cfg, inBatches(s.emit))
	s.finish(m)
	rig.Equal(t, "output", s.values(s.out), s.inputs(20))
	rig.Is(t, rig.Events[telemetry.CommitFailed](m)[0].Err, errBoom)
}

func TestDeadLettersAndRetriesCommitWithTheOutputOrNotAtAll(t *testing.T) {
	t.Parallel()
	s := newScene(t, testcluster.New(t), 1, 20)
	t.Cleanup(func() { s.DeleteTopic(envelope.RetryTopic(s.Group, s.Topic, 1)) })
	cfg := s.config()
	cfg.Failure.Then, cfg.Failure.Attempts, cfg.Failure.RetryDelays = troupe.DeadLetter, 1, []time.Duration{time.Millisecond}
	var retried rig.Log[int64]
	handler := inBatches(func(ctx context.Context, r troupe.Record) error {
		err := s.emit(ctx, r)
		switch p, _ := troupe.PartitionOf(ctx); {
		case r.Offset == 0:
			return troupe.Poison(errBoom)
		case p.Topic != s.Topic:
			retried.Add(r.Offset)
		case r.Offset == 1:
			return errBoom
		}
		return err
	})

	fenced, g := cfg, newGate(t)
	g.inTransaction(&fenced)
	fenced.Commit.Interval = time.Hour
	first := s.Start(fenced, handler)
	first.CatchUp()
	first.Stop()
	<-g.reached
	_, _, err := s.Client(kgo.TransactionalID(cfg.Producer.TransactionalID)).ProducerID(t.Context())
	rig.Is(t, err, nil)
	g.open()
	rig.Is(t, first.Result(), troupe.ErrProducerFenced)
	rig.Equal(t, "dead letters of the aborted transaction", s.deadLetters(), nil)

	second := s.Start(cfg, handler)
	retried.WaitLen(t, 1)
	s.finish(second)
	rig.Equal(t, "retries", retried.All(), []int64{1})
	rig.Equal(t, "dead letters", len(s.deadLetters()), 1)
	rig.Equal(t, "output", slices.Sorted(slices.Values(s.values(s.out))), slices.Sorted(slices.Values(s.inputs(20, 0))))
}

func TestStagedOutputIsBoundedAndBringsTheCommitForward(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, testcluster.Virtual(t), 1, 1000)
		var calls atomic.Int64
		cfg, g := s.config(), newGate(t)
		g.inTransaction(&cfg)
		cfg.Commit.Interval, cfg.Producer.BufferLimit = time.Hour, 128*troupe.KiB
		began := time.Now()
		m := s.Start(cfg, troupe.Each(func(ctx context.Context, r troupe.Record) error {
			calls.Add(1)
			return troupe.Emit(ctx, r, troupe.To(s.out), troupe.Message{Value: make([]byte, troupe.KiB)})
		}))
		<-g.reached
		synctest.Wait()
		if n := calls.Load(); n > 128 || time.Since(began) > time.Minute {
			t.Errorf("%d KiB were staged, and the transaction began after %v", n, time.Since(began))
		}
		g.open()
		m.CatchUp()
		m.Close()
		rig.Equal(t, "output", len(s.ReadAll(s.out)), 1000)
	})
}

func TestOutputIsCommittedWithinATenthOfASecondByDefault(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, testcluster.Virtual(t), 1, 1)
		var handled, committed rig.Log[time.Time]
		cfg := s.config()
		cfg.Commit.Interval = 0
		cfg.Subscribers = []func(telemetry.Event){func(e telemetry.Event) {
			if c, ok := e.(telemetry.Committed); ok && c.Offsets[s.TP(0)] == 1 {
				committed.Add(time.Now())
			}
		}}
		s.Start(cfg, troupe.Each(func(ctx context.Context, r troupe.Record) error {
			handled.Add(time.Now())
			return s.emit(ctx, r)
		}))
		if took := committed.WaitLen(t, 1)[0].Sub(handled.All()[0]); took > 110*time.Millisecond {
			t.Fatalf("it took %v", took)
		}
	})
}

type noStore struct{ troupe.OffsetStore }

func TestSettingsThatContradictExactlyOnceAreRefusedByTheirKey(t *testing.T) {
	for key, edit := range map[string]func(*troupe.Config){
		"commit.store":  func(c *troupe.Config) { c.Commit.Store = noStore{} },
		"commit.manual": func(c *troupe.Config) { c.Commit.Manual = true },
		"isolation":     func(c *troupe.Config) { c.Isolation = troupe.ReadUncommitted },
		"api_versions":  func(c *troupe.Config) { c.APIVersions = map[string]int16{"offset_fetch": 6} },
		"group":         func(c *troupe.Config) { c.Group, c.Topics, c.Assign = "", nil, map[string]troupe.Partitions{"in": nil} },
	} {
		cfg := troupe.Config{Brokers: []string{"localhost:9092"}, Group: "g", Topics: []string{"in"}}
		edit(&cfg)
		rig.Is(t, cfg.Validate(), nil)
		cfg.Producer.TransactionalID = "t"
		rig.Equal(t, "key", rig.ErrorAs[*troupe.ConfigError](t, cfg.Validate(), "remove producer.transactional_id").Key, key)
	}
}

func TestExactlyOnceNeedsKafka25(t *testing.T) {
	t.Parallel()
	old := newScene(t, testcluster.Fake(t, kfake.MaxVersions(kversion.V2_4_0())), 1, 5)
	_ = rig.ErrorAs[*troupe.ConfigError](t, old.Start(old.config(), troupe.Each(old.emit)).Result(), "producer.transactional_id", "Kafka 2.5")

	s := newScene(t, testcluster.Fake(t, kfake.MaxVersions(kversion.V2_5_0())), 1, 5)
	s.finish(s.Start(s.config(), troupe.Each(s.emit)))
	rig.Equal(t, "output", s.values(s.out), s.inputs(5))
}
